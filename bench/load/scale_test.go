package load

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

const (
	// The small backlog fills two batches in each partition. With less, it is over
	// before ClickHouse merges anything, and its cost swings by half.
	baseExporters, basePartitions, baseBacklog = 40, 4, 800_000
	// maxRows is the default. The large backlog is eight times that.
	maxRows = 1_000_000
	// What docs/guide/sizing.md allows a worker for its flows.
	bytesPerRow, bytesPerPartition = 900, 10 << 20
)

var longestBacklog = flag.Int("backlog", 0, "the most flows in a backlog of BenchmarkTenTimes")

// backlog is flows that wait in Kafka for a worker that has its routes and no partitions.
type backlog struct {
	site                         *weirtest.Site
	worker                       *weirtest.Process
	kafka                        *broker
	exporters, partitions, flows int
	bytes                        uint64
}

func newBacklog(b *testing.B, n *network, scale int, gogc string) *backlog {
	l := &backlog{kafka: newBroker(b), exporters: scale * baseExporters, partitions: scale * basePartitions}
	l.site = weirtest.NewSite(b, "kafka.brokers="+l.kafka.Address, "worker.batch_interval=1s",
		"kafka.partitions="+strconv.Itoa(l.partitions), "worker.max_rows="+strconv.Itoa(maxRows))
	collector := l.site.Start("collect")
	b.Setenv("GOGC", gogc)
	l.worker = l.site.Start("up", "--stages", "enrich,registry", "--config", n.config)
	l.site.Run("nodes", "drain", "up-0")
	n.sendTables(b, l.site.BMP)
	l.worker.AwaitMetric(n.routes()+isp.Routers, "weir_route_changes_stored_total") // with each Peer Up
	l.worker.AwaitMetric(n.routes(), "weir_rib_routes")
	sender := isp.NewSender(b, l.site.Flows, l.exporters, n.datagrams)
	flows := scale * baseBacklog
	if *longestBacklog > 0 {
		flows = min(flows, *longestBacklog)
	} else if testing.Short() {
		flows /= 8
	}
	sender.Fill(b, collector, flows)
	l.flows, l.bytes = sender.Sent.Flows, sender.Sent.Bytes
	return l
}

// store gives the worker all the partitions, and calls watch until it has stored them.
// It asks Kafka how far that is, since a scrape costs the worker more for each exporter.
func (l *backlog) store(b *testing.B, watch func()) time.Duration {
	admin, end := kadm.NewClient(l.kafka.client), int64(l.kafka.records(schemas.TopicFlows))
	l.site.Run("nodes", "undrain", "up-0")
	began, moved := time.Now(), time.Now()
	for stored := int64(0); stored < end; time.Sleep(200 * time.Millisecond) {
		watch()
		offsets, err := admin.FetchOffsets(b.Context(), config.Default().Worker.Group)
		isp.Must(b, err)
		var now int64
		for _, offset := range offsets[schemas.TopicFlows] {
			now += max(offset.At, 0)
		}
		if now > stored {
			stored, moved = now, time.Now()
		} else if time.Since(moved) > weirtest.Timeout {
			b.Fatalf("the worker has stopped at %d of %d records", stored, end)
		}
	}
	return moved.Sub(began)
}

func (l *backlog) verify() {
	l.site.Await("SELECT countIf(route_source = 'router' AND in_if_provider != ''), sum(bytes), uniqExact(exporter) FROM flows",
		fmt.Sprint(l.flows, "\t", l.bytes, "\t", l.exporters))
}

// cost is the microseconds that storing a flow took: on the clock, and of two processes' CPU.
type cost struct{ wall, worker, engine float64 }

func measureTime(b *testing.B, n *network, scale int) cost {
	l := newBacklog(b, n, scale, "100") // Go's default
	result.AwaitIdle(b, l.worker.PID())
	spent := func() (own, engine float64) {
		own = l.worker.Metric("process_cpu_seconds_total")
		return own, result.TreeCPU(b, l.worker.PID()) - own // ClickHouse is its child
	}
	ownBefore, engineBefore := spent()
	wall := l.store(b, func() {})
	own, engine := spent()
	l.verify()
	perFlow := 1e6 / float64(l.flows)
	return cost{wall.Seconds() * perFlow, (own - ownBefore) * perFlow, (engine - engineBefore) * perFlow}
}

// measureHeap is a run of its own, since an eager collector and the scrapes would double its CPU.
func measureHeap(b *testing.B, n *network, scale int) {
	l := newBacklog(b, n, scale, result.EagerGC)
	idle, heap := liveHeap(l.worker), 0.0
	l.store(b, func() { heap = max(heap, result.LiveHeap(l.worker)-idle) })
	l.verify()
	allowed := float64(min(l.flows, maxRows)*bytesPerRow + l.partitions*bytesPerPartition)
	result.AtMost(b, fmt.Sprintf("scale: a worker's heap for its flows at %d partitions / what its config allows", l.partitions), heap/allowed, 1,
		"%.0f of %.0f MB, above the %.0f MB of its routes and context; %.0f MB resident in all",
		heap/1e6, allowed/1e6, idle/1e6, l.worker.Metric("process_resident_memory_bytes")/1e6)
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
	b.Run("heap once", func(b *testing.B) { measureHeap(b, n, 1) })
	b.Run("heap tenfold", func(b *testing.B) { measureHeap(b, n, 10) })
	var small, large cost
	b.Run("time once", func(b *testing.B) { small = measureTime(b, n, 1) })
	b.Run("time tenfold", func(b *testing.B) { large = measureTime(b, n, 10) })
	if small.wall == 0 || large.wall == 0 {
		return // one has failed, or was not chosen
	}
	const linear = 1.25
	result.AtMost(b, "scale: time a flow at ten times the exporters, partitions and backlog", large.wall/small.wall, linear,
		"%.1f and %.1f µs", large.wall, small.wall)
	result.AtMost(b, "scale: the worker's CPU a flow, likewise", large.worker/small.worker, linear,
		"%.2f and %.2f µs; in ClickHouse %.1f and %.1f µs", large.worker, small.worker, large.engine, small.engine)
}
