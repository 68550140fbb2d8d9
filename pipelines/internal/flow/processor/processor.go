// Package processor turns flow records into enriched flows. It does no I/O, so
// the worker, a replay, `weir decode` and the benchmarks all run this one path.
package processor

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/flow/resample"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

// chunk is how many flows are enriched together: enough for the lookups' cache
// misses to overlap, and few enough to stay in the cache themselves.
const chunk = 112

// Sources is where flows get their context.
type Sources struct {
	RIB      *rib.RIB
	Metadata *metadata.Service
	// AwaitRoutes, if set, is called before each lookup. It returns when the
	// RIB has reached the flows' time.
	AwaitRoutes func(context.Context, []schemas.Flow)
}

// Factory makes the Processors of one process, which share its metrics.
type Factory struct {
	live    *config.Live
	sources Sources
	metrics *metrics
}

// NewFactory registers the metrics, so call it once in a process.
func NewFactory(t *telemetry.Telemetry, live *config.Live, sources Sources) *Factory {
	return &Factory{live: live, sources: sources, metrics: newMetrics(t)}
}

// Processor handles one partition's records, in order, on one goroutine. Which
// rows it yields, and their order, depend only on those records and the settings,
// and where a rule rejects flows, on the names that the rule reads.
type Processor struct {
	// OnNAT takes NAT events as the sink takes flows, in each Flush that has any.
	// Set it before the first record. The rows are the same with it or without.
	OnNAT func([]schemas.NATEvent)
	// OnCounters and OnReceipt, if set, take what the decoder gives them, also from records that are skipped.
	OnCounters func(*schemas.CounterReport)
	OnReceipt  func(_ *schemas.Receipt, offset int64)
	// OnRejected, if set, takes each flow that a classifier rejects.
	OnRejected func(*schemas.Flow)

	*Factory
	// AwaitMetadata, if set, is called before flows get their exporters' and interfaces' names.
	AwaitMetadata func(context.Context, []schemas.Flow)
	// FindRoutes is like rib.Reader's Enrich, which it starts as.
	FindRoutes func(context.Context, []schemas.Flow) (tooOld int)

	sink     func([]schemas.Flow)
	settings *config.Config
	decoder  *ingest.Decoder
	seen     positions
	maxSeen  int
	series   series
	enricher *enrich.Enricher
	limiter  resample.Limiter

	datagram schemas.Datagram
	receipt  *schemas.Receipt // of the datagram, once the decoder has given one
	pending  []schemas.Flow
	events   []schemas.NATEvent // pending too
	skipping bool
}

// New returns a Processor that hands flows to sink, about a hundred at a time.
// They are valid only during that call.
func (f *Factory) New(sink func([]schemas.Flow)) *Processor {
	routes := f.sources.RIB.NewReader()
	p := &Processor{
		FindRoutes: func(_ context.Context, flows []schemas.Flow) int { return routes.Enrich(flows) },
		Factory:    f,
		sink:       sink,
		settings:   f.live.Current(),
		seen:       positions{},
		enricher:   f.sources.Metadata.NewEnricher(),
	}
	conf := metadata.DecoderConfig(p.settings)
	conf.OnProblem = func(problem ingest.Problem) {
		if !p.skipping {
			f.metrics.problem(problem)
		}
	}
	conf.OnNAT = func(e *schemas.NATEvent) {
		if !p.skipping {
			p.events = append(p.events, *e)
		}
	}
	conf.OnCounters = func(r *schemas.CounterReport) {
		if p.OnCounters != nil {
			p.OnCounters(r)
		}
	}
	conf.OnReceipt = func(r *schemas.Receipt) { p.receipt = r }
	p.limiter.SetLimits(rateLimits(&p.settings.Enrich))
	conf.AwaitRates = true
	p.decoder = ingest.NewDecoder(conf)
	p.DivideMemory(1)
	return p
}

// DivideMemory limits the Processor to its part of decode.memory, given how many
// partitions the flow topic has. What it forgets then follows from the log alone,
// not from which other partitions its worker has.
func (p *Processor) DivideMemory(partitions int32) {
	part := int(p.settings.Decode.Memory) / int(partitions)
	p.maxSeen = min(max(part/16/positionBytes, 2), maxPositions)
	p.decoder.SetMemory(max(part-part/16, 1))
}

// Record takes a record of the flow topic. Its value must not change until the
// next Flush.
func (p *Processor) Record(ctx context.Context, r *kgo.Record) {
	switch err := p.datagram.ParseRecord(r.Value); {
	case err != nil:
		p.metrics.unreadable(r, err)
	case !p.seen.advance(&p.datagram, p.maxSeen):
		p.metrics.repeated.Inc()
	default:
		p.decode(ctx, &p.datagram, r.Partition, r.Offset)
	}
}

// Datagram is like Record, for a datagram that did not come from Kafka.
func (p *Processor) Datagram(ctx context.Context, d *schemas.Datagram) { p.decode(ctx, d, 0, 0) }

// Skip learns from a record whose flows are stored already. It yields and
// counts nothing. No flow may be pending.
func (p *Processor) Skip(r *kgo.Record) {
	if p.datagram.ParseRecord(r.Value) == nil && p.seen.advance(&p.datagram, p.maxSeen) {
		p.skipping = true
		p.take(&p.datagram, r.Offset)
		p.pending, p.skipping = p.pending[:0], false
	}
}

// take adds a datagram's flows to the pending ones, within their exporter's rate limit.
func (p *Processor) take(d *schemas.Datagram, offset int64) {
	first := len(p.pending)
	p.receipt = nil
	p.pending = p.decoder.Decode(p.pending, d)
	if p.resample(first); p.receipt != nil && p.OnReceipt != nil {
		p.OnReceipt(p.receipt, offset)
	}
}

func (p *Processor) decode(ctx context.Context, d *schemas.Datagram, partition int32, offset int64) {
	if now := p.live.Current(); now != p.settings {
		p.settings = now
		p.decoder.SetExporters(metadata.DecoderConfig(now).Exporters)
		p.limiter.SetLimits(rateLimits(&now.Enrich))
	}
	first, firstEvent := len(p.pending), len(p.events)
	p.take(d, offset)
	for i := first; i < len(p.pending); i++ {
		p.pending[i].KafkaPartition, p.pending[i].KafkaOffset = partition, offset
	}
	for i := firstEvent; i < len(p.events); i++ {
		p.events[i].KafkaPartition, p.events[i].KafkaOffset = partition, offset
	}
	if len(p.pending)+len(p.events) >= chunk {
		p.Flush(ctx)
	}
}

// Pending returns how many flows are decoded but not yet handed to the sink.
func (p *Processor) Pending() int { return len(p.pending) }

// End is Flush for the end of a file. It also releases the flows that wait for a sampling rate.
func (p *Processor) End(ctx context.Context) {
	first := len(p.pending)
	p.pending, p.receipt = p.decoder.Flush(p.pending), nil
	p.resample(first)
	p.Flush(ctx)
}

// Flush enriches the pending flows and hands them to the sink.
func (p *Processor) Flush(ctx context.Context) {
	p.flushEvents()
	flows := p.pending
	if len(flows) == 0 {
		return
	}
	if p.AwaitMetadata != nil {
		p.AwaitMetadata(ctx, flows)
	}
	if flows = p.enricher.Reject(flows, p.rejected); len(flows) > 0 {
		p.enrich(ctx, flows)
	}
	p.pending = flows[:0]
	if cap(flows) > 64*chunk { // a template released much held data
		p.pending = nil
	}
}

func (p *Processor) rejected(f *schemas.Flow) {
	if p.metrics.rejected.Add(1); p.OnRejected != nil {
		p.OnRejected(f)
	}
}

func (p *Processor) enrich(ctx context.Context, flows []schemas.Flow) {
	p.enricher.Before(flows)
	if p.sources.AwaitRoutes != nil {
		p.sources.AwaitRoutes(ctx, flows)
	}
	tooOld := p.FindRoutes(ctx, flows)
	p.enricher.After(flows)
	p.metrics.enriched(len(flows), tooOld)
	p.sink(flows)
}

func (p *Processor) flushEvents() {
	if len(p.events) == 0 {
		return
	}
	if p.metrics.natEvents.Add(float64(len(p.events))); p.OnNAT != nil {
		p.OnNAT(p.events)
	}
	if p.events = p.events[:0]; cap(p.events) > 64*chunk {
		p.events = nil
	}
}

// OldestHeld returns the receive time of the oldest data that waits for its
// template or its rate, or zero if none does.
func (p *Processor) OldestHeld() schemas.Timestamp { return p.decoder.OldestHeld() }

// Overdue reports whether flows wait for a rate that a schemas.Tick would give up on.
func (p *Processor) Overdue(now schemas.Timestamp) bool { return p.decoder.Overdue(now) }

// DiscardHeld forgets the held data from before a time, and returns how many sets that was.
func (p *Processor) DiscardHeld(before schemas.Timestamp) int { return p.decoder.DiscardHeld(before) }

// Exporters describes the exporters seen so far.
func (p *Processor) Exporters() []status.Exporter {
	var exporters []status.Exporter
	for _, e := range p.decoder.Exporters() {
		c := p.enricher.Census(schemas.ExporterID{Site: e.Site, Addr: e.Addr})
		exporters = append(exporters, status.Exporter{
			Site: e.Site, Addr: e.Addr, Name: e.Name, Protocol: e.Type.String(), LastSeen: e.LastSeen.Time(),
			Datagrams: e.Datagrams, Flows: e.Flows, Malformed: e.Malformed, Held: e.Held, Templates: e.Templates,
			SamplingRate: e.SamplingRate, SamplingSource: e.SamplingSource.String(),
			Missed: e.Missed, ClockSkew: e.ClockSkew, Imported: e.Imported,
			AwaitingRate: e.AwaitingRate, Implausible: e.Implausible, DroppedSamples: e.DroppedSamples,
			Naming: status.Naming{
				Interfaces: c.Interfaces, Unnamed: c.Unnamed, Unclassified: c.Unclassified,
				FirstUnnamed: c.FirstUnnamed, FirstUnclassified: c.Example.Name, Description: c.Example.Description,
			},
		})
	}
	return exporters
}
