package detect

import (
	"strconv"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

const costRate, costLength = 200_000, 15 * time.Second

// BenchmarkCost runs a collector, a worker and a detector as processes of their own.
// Half of all addresses are protected, so a flow has one protected end on average,
// and there are about a million targets.
func BenchmarkCost(b *testing.B) {
	table := isp.Table(b)
	broker := weirtest.Broker(b)
	site := weirtest.NewSite(b, "kafka.brokers="+broker.Address, "worker.batch_interval=5s", "registry.listen=",
		"detect.networks=0.0.0.0/1,2000::/6", "detect.prefix.pps=100G", "detect.prefix.bps=1000T")
	config := isp.SaveContext(b, b.TempDir(), table)
	collector, worker := site.Start("collect"), site.Start("up", "--stages", "enrich", "--config", config)
	detector := site.Start("detect", "--config", config)
	for r, stream := range isp.Streams(table) {
		weirtest.Send(b, weirtest.Dial(b, "tcp", isp.Router(r).Addr().String(), site.BMP), stream)
	}
	worker.AwaitMetric(float64(isp.Routers*(len(table.Prefixes)+1)), "weir_route_changes_stored_total") // with each Peer Up
	sender := isp.NewSender(b, site.Flows, 40, isp.Datagrams(table.Prefixes, 1_000_000))
	detector.AwaitMetric(1, "weir_detect_active")

	const cpu = "process_cpu_seconds_total"
	spent := func() (own, weir, all float64) {
		return detector.Metric(cpu), collector.Metric(cpu) + worker.Metric(cpu), result.TreeCPU(b, collector.PID(), worker.PID(), broker.PID())
	}
	ownBefore, weirBefore, allBefore := spent()
	took, err := sender.Pace(costRate, costLength)
	isp.Must(b, err)
	result.AwaitIdle(b, worker.PID())
	result.AwaitIdle(b, detector.PID())
	own, weir, all := spent()
	own, weir, all = own-ownBefore, weir-weirBefore, all-allBefore

	flows, err := strconv.ParseFloat(site.Query("SELECT count() FROM flows"), 64)
	isp.Must(b, err)
	judged := detector.Metric("weir_detect_flows_total")
	if judged < flows/2 {
		b.Fatalf("the detector judged %v of %v flows", judged, flows)
	}
	result.AtMost(b, "the detector's CPU, to the rest with Kafka and ClickHouse", own/all, 0.2,
		"%.2f and %.2f µs a flow; %.0f flows a second, %.0f%% of them with a protected end; %v attacks",
		1e6*own/flows, 1e6*all/flows, flows/took.Seconds(), 100*judged/flows, detector.Metric("weir_attacks_total"))
	result.AtMost(b, "the detector's CPU, to the collector's and the worker's alone", own/weir, 0.2, "%.2f and %.2f µs a flow", 1e6*own/flows, 1e6*weir/flows)
	peak, _ := result.Resident(b, detector)
	result.AtMost(b, "the detector's peak resident MB", peak/1e6, 256, "%v targets tracked", detector.Metric("weir_detect_targets"))
}
