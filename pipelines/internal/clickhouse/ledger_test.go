package clickhouse_test

import (
	"context"
	"net/netip"
	"slices"
	"testing"
	"time"

	clickhousego "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/schemas"
)

// highestOffset returns the highest offset that any table has of a partition, or -1.
func highestOffset(t *testing.T, s *clickhouse.Store, id [16]byte, partition int32) int64 {
	t.Helper()
	logs, err := s.FlowLedger().Logs(t.Context(), partition)
	must(t, err)
	for _, l := range logs {
		if l.ID == id {
			return slices.Max(l.Ends) - 1
		}
	}
	return -1
}

func TestLedgerSeesRowsThatOnlyRollupsHave(t *testing.T) {
	s, id, sender := clickhousetest.Open(t), [16]byte{7}, netip.MustParseAddr("192.0.2.1")
	hour := time.Now().Truncate(time.Hour).Add(-time.Hour)
	times := []time.Time{hour.Add(-time.Second), hour.Add(1500 * time.Microsecond), hour.Add(time.Minute)}
	for i, at := range times {
		b, offset := s.NewBatch(), int64(10+i)
		b.Append([]schemas.Flow{{Time: schemas.At(at), Site: "ams", Exporter: sender, Sender: sender, KafkaPartition: 2, KafkaOffset: offset}})
		must(t, s.Insert(t.Context(), b, clickhouse.Range{TopicID: id, Partition: 2, From: offset, To: offset + 1}))
	}
	must(t, s.Conn().Exec(t.Context(), "DELETE FROM flows WHERE kafka_offset = 12"))
	ledger := s.FlowLedger()
	for offset, want := range map[int64]bool{12: true, 13: false} {
		if got, err := ledger.Beyond(t.Context(), id, 2, offset, times[2]); got != want || err != nil {
			t.Errorf("rows from offset %d on: %v, %v", offset, got, err)
		}
	}
	newest := exactlyonce.StoredRecord{
		Fingerprint: exactlyonce.Fingerprint{Time: schemas.At(hour.Add(time.Millisecond)), Site: "ams", Sender: sender}, Log: id, Partition: 2, Offset: 11,
	}
	logs, err := ledger.Logs(t.Context(), 2)
	must(t, err)
	if len(logs) != 1 || logs[0].Start != 10 || !slices.Equal(logs[0].Ends, []int64{11, 12, 13}) || !logs[0].Ragged || !logs[0].Comparable || logs[0].Newest != newest {
		t.Errorf("the logs are %+v", logs)
	}
	if found, err := ledger.Find(t.Context(), times[1:]); !slices.Equal(found, []exactlyonce.StoredRecord{newest}) {
		t.Errorf("it finds %+v, %v", found, err)
	}
}

func TestLedgerWaitsForInsertThatNoCommitDeclares(t *testing.T) {
	s := clickhousetest.Open(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	id := s.Database() + ".flows:" + clickhouse.TopicText([16]byte{}) + ":2:10:20"
	rows, err := s.Conn().Query(clickhousego.Context(ctx, clickhousego.WithQueryID(id)), "SELECT sleepEachRow(0.1) FROM numbers(600) SETTINGS max_block_size = 1")
	must(t, err)
	defer rows.Close()
	defer cancel()
	for _, tc := range []struct {
		partition int32
		until     int64
		waits     bool
	}{{2, 10, true}, {2, 20, false}, {1, 10, false}} {
		if _, err := s.FlowLedger().Beyond(t.Context(), [16]byte{}, tc.partition, tc.until, time.Now()); (err != nil) != tc.waits {
			t.Errorf("%+v: %v", tc, err)
		}
	}
}
