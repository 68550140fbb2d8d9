package up

import (
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// Four partitions and a spare batch get 10 rows each. No batch gets old or reaches
// worker.batch_rows, so only that share can make the worker store one.
func TestPartitionsShareMaxRows(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=4", "worker.max_rows=50", "worker.batch_interval=1h")
	site.Start("up", "--stages", "collect,enrich").AwaitMetric(4, "weir_worker_partitions")
	conn := weirtest.Dial(t, "udp", router, site.Flows)
	for _, n := range []int{5, 5, 9, 2, 9} {
		weirtest.Send(t, conn, encode(schemas.NetFlow5, n)...)
	}
	site.Await("SELECT count() FROM flows", "21")
}

func TestWorkerDecodesOneBatchAheadOfARefusedInsert(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=1", "worker.batch_rows=10", "worker.batch_interval=1h")
	up := site.Start("up", "--stages", "collect,enrich")
	conn := weirtest.Dial(t, "udp", router, site.Flows)
	weirtest.Send(t, conn, encode(schemas.NetFlow5, 10)...)
	site.Await("SELECT count() FROM flows", "10")

	site.Run("query", "ALTER TABLE flows ADD CONSTRAINT no_rows CHECK packets = 0 AND packets = 1")
	for range 5 {
		weirtest.Send(t, conn, encode(schemas.NetFlow5, 10)...)
	}
	up.AwaitMetric(1, "weir_worker_partition_stalled")
	if decoded := up.Metric("weir_enrich_flows_total"); decoded != 30 {
		t.Fatalf("%v flows are decoded, want the stored batch, the refused one and the next", decoded)
	}
	site.Run("query", "ALTER TABLE flows DROP CONSTRAINT no_rows")
	site.Await("SELECT count(), uniqExact(kafka_offset) FROM flows", "60\t6")
}
