package up

import (
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// Four partitions get 10 rows each. No batch gets old or reaches
// worker.batch_rows, so only that share can make the worker store one.
func TestPartitionsShareMaxRows(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=4", "worker.max_rows=40", "worker.batch_interval=1h")
	site.Start("up", "--stages", "collect,enrich").AwaitMetric(4, "weir_worker_partitions")
	conn := weirtest.Dial(t, "udp", router, site.Flows)
	for _, n := range []int{5, 5, 9, 2, 9} {
		weirtest.Send(t, conn, encode(schemas.NetFlow5, n)...)
	}
	site.Await("SELECT count() FROM flows", "21")
}
