package routing

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

var measuredFlows = flag.Int("flows", 2_500_000, "how many flows each of BenchmarkThroughput's four runs sends")

// throughput is what it took a `weir up` to store some flows, and to merge them.
type throughput struct {
	rate, storedRate float64 // flows a second, until ClickHouse rests and until it has the last
	weir, engine     float64 // µs of CPU a flow
}

func (t throughput) String() string {
	return fmt.Sprintf("%.0f a second (%.0f until stored), with %.1f µs a flow in weir and its Kafka and %.1f in ClickHouse", t.rate, t.storedRate, t.weir, t.engine)
}

// BenchmarkThroughput sends flows to a `weir up` that has four full tables, as fast
// as it takes them. The first release runs beside this checkout, and they take turns.
func BenchmarkThroughput(b *testing.B) {
	table := isp.Table(b)
	streams, datagrams := isp.Streams(table), isp.Datagrams(table.Prefixes, 1_000_000)
	routes := float64(isp.Routers * len(table.Prefixes))
	var ups [2]*loadedUp
	for i, binary := range []string{result.Release(b), weirtest.Binary(b)} {
		site := weirtest.NewSite(b, "worker.batch_interval=2s")
		site.Binary = binary
		ups[i] = &loadedUp{site: site, process: site.Start("up")}
		for r, stream := range streams {
			sendTable(b, site.BMP, r, stream)
		}
		ups[i].process.AwaitMetric(routes, "weir_rib_routes")
		ups[i].process.AwaitMetric(routes+isp.Routers, "weir_route_changes_stored_total") // with each Peer Up
	}
	for _, run := range []struct {
		from      string
		exporters int
	}{{"four exporters", isp.Routers}, {"one exporter, in one partition", 1}} {
		for _, up := range ups {
			result.AwaitIdle(b, up.process.PID())
		}
		release, now := ups[0].measure(b, run.exporters, datagrams), ups[1].measure(b, run.exporters, datagrams)
		result.AtLeast(b, "end to end: flows a second from "+run.from+" / the first release's", now.rate/release.rate, 3,
			"%v; the release %v", now, release)
	}
}

type loadedUp struct {
	site    *weirtest.Site
	process *weirtest.Process
	sent    isp.Totals
}

func (u *loadedUp) measure(b *testing.B, exporters int, datagrams []isp.Datagram) throughput {
	sender := isp.NewSender(b, u.site.Flows, exporters, datagrams)
	sender.Sent.Datagrams, sender.Sent.Flows, sender.Sent.Bytes = sender.Sent.Datagrams+u.sent.Datagrams, u.sent.Flows, u.sent.Bytes
	weirBefore, engineBefore := spentCPU(b, u.process)
	began := time.Now()
	sender.Fill(b, u.process, *measuredFlows)
	u.process.AwaitMetric(float64(sender.Sent.Flows), "weir_worker_stored_flows_total")
	stored := time.Since(began)
	rested := result.AwaitIdle(b, u.process.PID()).Sub(began)
	weir, engine := spentCPU(b, u.process)

	flows := float64(sender.Sent.Flows - u.sent.Flows)
	u.sent = sender.Sent
	u.site.Await("SELECT count(), countIf(route_source = 'router'), sum(bytes) FROM flows", fmt.Sprint(u.sent.Flows, "\t", u.sent.Flows, "\t", u.sent.Bytes))
	return throughput{flows / rested.Seconds(), flows / stored.Seconds(), (weir - weirBefore) * 1e6 / flows, (engine - engineBefore) * 1e6 / flows}
}
