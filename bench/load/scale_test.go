package load

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

const (
	// The small backlog fills two batches in each partition. With less, it is over
	// before ClickHouse merges anything, and its cost swings by half.
	baseExporters, basePartitions, baseBacklog = 40, 4, 800_000
	// maxRows is the default. The large backlog is eight times that.
	maxRows = 1_000_000
	// What docs/sizing.md allows a worker for its flows.
	bytesPerRow, bytesPerPartition = 400, 10 << 20
)

// drained is what it took a worker to store a backlog.
type drained struct {
	flows, partitions int
	wall              float64 // seconds
	worker, engine    float64 // processor seconds
	heap              float64 // the most live bytes, above those of the loaded worker with no partitions
}

func (d drained) perFlow(seconds float64) float64 { return seconds * 1e6 / float64(d.flows) }

func (d drained) allowed() float64 {
	return float64(min(d.flows, maxRows)*bytesPerRow + d.partitions*bytesPerPartition)
}

// drain lets a backlog build up while a loaded worker has no partitions, and then gives it all of them.
func drain(b *testing.B, n *network, scale int) drained {
	d := drained{partitions: scale * basePartitions}
	site := weirtest.NewSite(b, "kafka.brokers="+weirtest.Broker(b).Address, "worker.batch_interval=1s",
		"kafka.partitions="+strconv.Itoa(d.partitions), "worker.max_rows="+strconv.Itoa(maxRows))
	collector := site.Start("collect")
	b.Setenv("GOGC", result.EagerGC)
	worker := site.Start("up", "--stages", "enrich,registry", "--config", n.config)
	site.Run("nodes", "drain", "up-0")
	n.sendTables(b, site.BMP)
	worker.AwaitMetric(n.routes()+isp.Routers, "weir_route_changes_stored_total") // with each Peer Up
	worker.AwaitMetric(n.routes(), "weir_rib_routes")
	sender := isp.NewSender(b, site.Flows, scale*baseExporters, n.datagrams)
	backlog := scale * baseBacklog
	if testing.Short() {
		backlog /= 8
	}
	sender.Fill(b, collector, backlog)
	d.flows = sender.Sent.Flows
	idle := liveHeap(worker)
	result.AwaitIdle(b, worker.PID())

	spent := func() (own, engine float64) {
		own = worker.Metric("process_cpu_seconds_total")
		return own, result.TreeCPU(b, worker.PID()) - own // ClickHouse is its child
	}
	own, engine := spent()
	site.Run("nodes", "undrain", "up-0")
	began, moved := time.Now(), time.Now()
	for stored := 0.0; stored < float64(d.flows); time.Sleep(200 * time.Millisecond) {
		d.heap = max(d.heap, result.LiveHeap(worker)-idle)
		if now := worker.Metric("weir_worker_stored_flows_total"); now > stored {
			stored, moved = now, time.Now()
		} else if time.Since(moved) > weirtest.Timeout {
			b.Fatalf("the worker has stopped at %.0f of %d flows", stored, d.flows)
		}
	}
	d.wall = moved.Sub(began).Seconds()
	d.worker, d.engine = spent()
	d.worker, d.engine = d.worker-own, d.engine-engine
	site.Await("SELECT countIf(route_source = 'router' AND in_if_provider != ''), sum(bytes), uniqExact(exporter) FROM flows",
		fmt.Sprint(d.flows, "\t", sender.Sent.Bytes, "\t", scale*baseExporters))
	result.AtMost(b, fmt.Sprintf("scale: a worker's heap for its flows at %d partitions / what its config allows", d.partitions), d.heap/d.allowed(), 1,
		"%.0f of %.0f MB, above the %.0f MB of its routes and context; %.0f MB resident in all",
		d.heap/1e6, d.allowed()/1e6, idle/1e6, worker.Metric("process_resident_memory_bytes")/1e6)
	return d
}

// liveHeap returns the live heap once pools are empty, which takes two
// garbage collections. In an idle process, the scrapes' own garbage brings them on.
func liveHeap(p *weirtest.Process) float64 {
	const collections = "go_gc_duration_seconds_count"
	for until := p.Metric(collections) + 2; p.Metric(collections) < until; {
		time.Sleep(time.Millisecond)
	}
	return result.LiveHeap(p)
}

func BenchmarkTenTimes(b *testing.B) {
	n := wholeNetwork(b)
	var small, large drained
	b.Run("once", func(b *testing.B) { small = drain(b, n, 1) })
	b.Run("tenfold", func(b *testing.B) { large = drain(b, n, 10) })
	if small.flows == 0 || large.flows == 0 {
		return // one has failed, or was not chosen
	}
	const linear = 1.25
	result.AtMost(b, "scale: time a flow at ten times the exporters, partitions and backlog", large.perFlow(large.wall)/small.perFlow(small.wall), linear,
		"%d flows in %.1f s, and %d in %.1f s", large.flows, large.wall, small.flows, small.wall)
	result.AtMost(b, "scale: the worker's CPU a flow, likewise", large.perFlow(large.worker)/small.perFlow(small.worker), linear,
		"%.1f and %.1f µs; in ClickHouse %.1f and %.1f µs",
		large.perFlow(large.worker), small.perFlow(small.worker), large.perFlow(large.engine), small.perFlow(small.engine))
}
