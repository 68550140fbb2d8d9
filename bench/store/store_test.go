package store

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

const (
	batchRows = 100_000
	chunkRows = 256 // what a worker appends at a time
)

func TestMain(m *testing.M) { clickhousetest.Main(m) }

func number(b *testing.B, s *clickhouse.Store, sql string) float64 {
	b.Helper()
	n, err := strconv.ParseFloat(clickhousetest.Query(b, s, sql), 64)
	isp.Must(b, err)
	return n
}

func lastHour() time.Time { return time.Now().Truncate(time.Hour).Add(-time.Hour) }

// inChunks passes flows through a small buffer. A worker has just written its
// chunk, so the flows are in the processor's cache.
func inChunks(flows []schemas.Flow, f func([]schemas.Flow)) {
	buffer := make([]schemas.Flow, chunkRows)
	for chunk := range slices.Chunk(flows, chunkRows) {
		f(buffer[:copy(buffer, chunk)])
	}
}

// BenchmarkBatch measures making the insert block, less the cost of fetching the flows.
func BenchmarkBatch(b *testing.B) {
	columns, _ := schemas.FlowColumns(nil, nil)
	flows, rows := newMix(lastHour()).flows(batchRows), batch.NewFlows(columns)
	encode := func() {
		rows.Reset()
		inChunks(flows, rows.Append)
		rows.Block()
	}
	encode()
	times := result.Compare(21, encode, func() { inChunks(flows, func([]schemas.Flow) {}) })
	perFlow := float64(times[0]-times[1]) / float64(len(flows))
	result.Report(b, "column batch: ns a flow", perFlow,
		"%.0f allocations a batch of %d", testing.AllocsPerRun(3, encode), len(flows))
}

// BenchmarkSums measures making the rollups' blocks of a batch.
func BenchmarkSums(b *testing.B) {
	columns, _ := schemas.FlowColumns(nil, nil)
	flows, scattered := newMix(lastHour()).flows(batchRows), newScatter()
	for _, name := range []string{"demo", "scattered"} {
		for i := 0; name == "scattered" && i < len(flows); i++ {
			scattered.move(&flows[i])
		}
		rows := batch.NewFlows(columns)
		rows.Append(flows)
		times := result.Compare(11, func() {
			sums := rows.Sum()
			for _, t := range schemas.Rollups() {
				sums.Rollup(t)
			}
		})
		result.Report(b, "summing for the rollups: ns a flow, "+name, float64(times[0])/float64(len(flows)), "in batches of %d", len(flows))
	}
}

// BenchmarkInsert compares the client's processor time with that of
// clickhouse-go's own batch. The server is another process, and discards the rows.
func BenchmarkInsert(b *testing.B) {
	s := clickhousetest.Open(b)
	for _, sql := range []string{
		"DROP VIEW rollup_feed_view", "RENAME TABLE flows TO model",
		"CREATE TABLE flows AS model ENGINE = Null SETTINGS allow_suspicious_low_cardinality_types = 1",
	} {
		isp.Must(b, s.Conn().Exec(b.Context(), sql))
	}
	flows, rows := newMix(lastHour()).flows(batchRows), s.NewBatch()
	names, values := driverColumns(s.Columns(), flows)
	times := result.Compare(5, func() {
		rows.Reset()
		inChunks(flows, rows.Append)
		isp.Must(b, s.Entry().Send(b.Context(), clickhouse.InsertQuery("flows", rows, clickhouse.Range{}, nil)))
	}, func() {
		theirs, err := s.Conn().PrepareBatch(b.Context(), "INSERT INTO flows ("+strings.Join(names, ", ")+")")
		isp.Must(b, err)
		for i, column := range values {
			isp.Must(b, theirs.Column(i).Append(column))
		}
		isp.Must(b, theirs.Send())
	})
	result.AtLeast(b, "insert: client speed, over clickhouse-go's batch", float64(times[1])/float64(times[0]), 1.5,
		"%d ns a flow with the socket, against %d", int(times[0])/len(flows), int(times[1])/len(flows))
}

// driverColumns turns flows into the slices that clickhouse-go takes. That work is not counted against it.
func driverColumns(columns schemas.Columns, flows []schemas.Flow) (names []string, values []any) {
	for _, c := range columns {
		if c.Kind == schemas.KindPrefix || slices.Contains([]string{"ip_bytes", "frame_bytes", "packet_size"}, c.Name) { // aliases
			continue
		}
		var column reflect.Value
		for i := range flows {
			v := reflect.ValueOf(driverValue(reflect.ValueOf(c.Field(&flows[i])).Elem().Interface()))
			if i == 0 {
				column = reflect.MakeSlice(reflect.SliceOf(v.Type()), 0, len(flows))
			}
			column = reflect.Append(column, v)
		}
		names, values = append(names, c.Name), append(values, column.Interface())
	}
	return names, values
}

func driverValue(v any) any {
	switch v := v.(type) {
	case schemas.Timestamp:
		return v.Time()
	case netip.Addr:
		return netip.AddrFrom16(v.As16())
	case int32:
		return uint32(v)
	case int64:
		return uint64(v)
	case []schemas.Community, []schemas.LargeCommunity:
		return strings.Fields(strings.Trim(fmt.Sprint(v), "[]"))
	case fmt.Stringer:
		return v.String()
	}
	return v
}
