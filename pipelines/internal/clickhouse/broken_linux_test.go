package clickhouse_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

// The test breaks a merged part as a full disk would, and /dev/full gives the failed write.
func TestFailedWriteFailsItsInsertAndUndoesABrokenMerge(t *testing.T) {
	t.Parallel()
	address := weirtest.FreeAddress(t)
	runEngine(t, t.TempDir(), address)
	s := clickhousetest.Open(t, "clickhouse.addresses="+address)
	clickhousetest.Query(t, s, "SYSTEM STOP MERGES flows")
	for _, r := range []clickhouse.Range{{To: 10}, {From: 10, To: 20}} {
		must(t, s.Insert(t.Context(), inFirstHour(s, r, 1), r))
	}
	clickhousetest.Query(t, s, "SYSTEM START MERGES flows")
	clickhousetest.Query(t, s, "OPTIMIZE TABLE flows FINAL")
	merged := clickhousetest.Query(t, s, "SELECT path FROM system.parts WHERE table = 'flows' AND active")
	must(t, os.Truncate(filepath.Join(merged, "data.bin"), 100))

	server := s.ShardOf(0).Replicas[0]
	expectError(t, server.Send(t.Context(), ch.Query{
		Body:  "INSERT INTO FUNCTION file('/dev/full', TSV, 'n UInt8') VALUES",
		Input: proto.Input{{Name: "n", Data: proto.ColUInt8{1}}},
	}), "could not write a file")

	weirtest.Eventually(t, func() error {
		_, err := clickhouse.Values[string](t.Context(), server, "SELECT toString(tuple(*)) FROM "+s.Qualified("flows"))
		return err
	})
	expect(t, s, "SELECT count(), uniqExact(kafka_offset) FROM flows", "20\t20")
}
