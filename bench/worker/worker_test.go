package worker

import (
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"
	"time"

	protoproducer "github.com/netsampler/goflow2/v2/producer/proto"
	"github.com/netsampler/goflow2/v2/utils"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
	"github.com/weirflow/weir/schemas"
)

// worker does what a partition's goroutine does, short of talking to Kafka and ClickHouse.
type worker struct {
	processor *processor.Processor
	batch     *batch.Flows
	batchRows int
	inspect   func([]schemas.Flow) // nil while timed
}

func newWorker(b *testing.B, source config.Source, routes *rib.RIB) *worker {
	env, err := isp.Env(source)
	isp.Must(b, err)
	base, err := metadata.Offline(env.Live)
	isp.Must(b, err)
	columns, err := schemas.FlowColumns(nil, nil)
	isp.Must(b, err)
	w := &worker{batch: batch.NewFlows(columns), batchRows: env.Config.Worker.BatchRows}
	w.processor = processor.NewFactory(env.Telemetry, env.Live, processor.Sources{RIB: routes, Metadata: base}).New(func(flows []schemas.Flow) {
		if w.batch.Append(flows); w.inspect != nil {
			w.inspect(flows)
		}
	})
	return w
}

func (w *worker) run(b *testing.B, records []*kgo.Record) {
	ctx := b.Context()
	for i, record := range records {
		w.processor.Record(ctx, record)
		if w.batch.Len() >= w.batchRows || i == len(records)-1 {
			w.processor.Flush(ctx)
			w.batch.Block()
			w.batch.Reset()
		}
	}
}

// verify runs the records once, and checks that every flow gets what is being timed.
func (w *worker) verify(b *testing.B, records []*kgo.Record, enriched func(*schemas.Flow) bool) (addresses int) {
	seen, good := map[netip.Addr]bool{}, 0
	w.inspect = func(flows []schemas.Flow) {
		for i := range flows {
			f := &flows[i]
			if seen[f.SrcAddr], seen[f.DstAddr] = true, true; f.RouteSource == schemas.RouteRouter && f.SrcPrefix.IsValid() && enriched(f) {
				good++
			}
		}
	}
	w.run(b, records)
	if w.inspect = nil; good != flowCount {
		b.Fatalf("%d of %d flows were enriched", good, flowCount)
	}
	return len(seen)
}

// goflow2 returns a run of its decoder and producer, with no formatting or transport.
func goflow2(b *testing.B, records []*kgo.Record) func() {
	settings, err := (*protoproducer.ProducerConfig)(nil).Compile()
	isp.Must(b, err)
	producer, err := protoproducer.CreateProtoProducer(settings, protoproducer.CreateSamplingSystem)
	isp.Must(b, err)
	pipe := utils.NewNetFlowPipe(&utils.PipeConfig{Producer: producer})
	messages := make([]utils.Message, len(records))
	for i, record := range records {
		var d schemas.Datagram
		isp.Must(b, d.ParseRecord(record.Value))
		messages[i] = utils.Message{Src: d.Source, Payload: d.Payload, Received: d.Time.Time()}
	}
	return func() {
		for i := range messages {
			if err := pipe.DecodeFlow(&messages[i]); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkWorker(b *testing.B) {
	now := time.Now()
	table := routegen.New(routegen.Config{Seed: 1, Prefixes: routegen.Prefixes(1, isp.TableSize)})
	source := config.Source{File: isp.SaveContext(b, b.TempDir(), table)}
	routes, records := fullTables(b, table, now.Add(-time.Minute)), flowRecords(table.Prefixes, now)
	plain, full := newWorker(b, config.Source{}, routes), newWorker(b, source, routes)

	plain.verify(b, records, func(f *schemas.Flow) bool { return f.DstPlace == nil })
	named := 0
	addresses := full.verify(b, records, func(f *schemas.Flow) bool {
		if f.DstNetwork != nil {
			named++
		}
		return f.SrcPlace != nil && f.DstPlace != nil && f.ExporterInfo.Role == "edge" && f.InInterface.Provider != "" && f.OutInterface.Provider != ""
	})
	if addresses < 1_000_000 || named < flowCount/10 {
		b.Fatalf("%d distinct addresses, and %d flows to a named network", addresses, named)
	}

	perFlow := func(rounds int, first, second func()) (float64, float64) {
		times := result.Compare(rounds, first, second)
		return times[0].Seconds() * 1e9 / flowCount, times[1].Seconds() * 1e9 / flowCount
	}
	routesOnly, all := perFlow(11, func() { plain.run(b, records) }, func() { full.run(b, records) })
	result.AtMost(b, "worker: time with all enrichment / with routes only", all/routesOnly, 1.5,
		"%.0f and %.0f ns a flow, over %d distinct addresses", all, routesOnly, addresses)
	all, peer := perFlow(7, func() { full.run(b, records) }, goflow2(b, records))
	result.AtMost(b, "worker: CPU with all enrichment / goflow2's to decode", all/peer, 1.0/3, "%.0f and %.0f ns a flow", all, peer)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	full.run(b, records)
	runtime.ReadMemStats(&after)
	allocations := after.Mallocs - before.Mallocs
	result.AtMost(b, "worker: allocations per flow", float64(allocations)/flowCount, 0.01,
		"%d for %d flows; each insert block takes a few hundred", allocations, flowCount)
}

func BenchmarkLoadNetworks(b *testing.B) {
	load := func(count int) func() {
		prefixes := routegen.Prefixes(1, count)
		rand.New(rand.NewPCG(3, 3)).Shuffle(count, func(i, j int) { prefixes[i], prefixes[j] = prefixes[j], prefixes[i] })
		file := isp.NetworksCSV(prefixes, 1, count)
		return func() {
			entries, _, err := netlist.Networks("networks.csv", file)
			if isp.Must(b, err); len(entries) != count {
				b.Fatalf("read %d of %d networks", len(entries), count)
			}
			enrich.NewNetworks(entries)
		}
	}
	times := result.Compare(3, load(100_000), load(1_000_000))
	result.AtMost(b, "networks: time per row to load 1,000,000 / 100,000", times[1].Seconds()/times[0].Seconds()/10, 1.5,
		"%.2f and %.2f s", times[1].Seconds(), times[0].Seconds())
}
