package demo

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/counters"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// pastCounters is the history's counters and health, by the start of each five minutes.
type pastCounters struct {
	*history
	counts map[int64]portCounts
	health map[pastSample]*counters.Health
}

type pastSample struct {
	schemas.ExporterID
	start int64
}

func newPastCounters(h *history) *pastCounters {
	return &pastCounters{h, map[int64]portCounts{}, map[pastSample]*counters.Health{}}
}

// count takes the flows of the minute that starts at t, and returns them with the core router's.
func (p *pastCounters) count(t time.Time, flows []schemas.Flow) []schemas.Flow {
	flows = append(flows, p.atCoreRouter(flows)...)
	start := t.Truncate(counters.SampleSeconds * time.Second).Unix()
	if p.counts[start] == nil {
		p.counts[start] = portCounts{}
	}
	for i := range flows {
		f := &flows[i]
		p.counts[start].add(f, f.FrameBytes*SamplingRate, f.Packets*SamplingRate)
		key := pastSample{schemas.ExporterID{Site: f.Site, Addr: f.Exporter}, start}
		h := p.health[key]
		if h == nil { // as of an import, with an offset that no live row has
			h = &counters.Health{Start: start, FirstOffset: -2, Receipt: schemas.Receipt{
				Exporter: key.ExporterID, Type: f.Type, Imported: true, SamplingRate: f.SamplingRate, SamplingSource: f.SamplingSource,
			}}
			p.health[key] = h
		}
		h.Time, h.Datagrams, h.Flows = f.Time, h.Datagrams+1, h.Flows+1
	}
	return flows
}

// save stores what has been counted, and starts afresh.
func (p *pastCounters) save(ctx context.Context, store *clickhouse.Store) error {
	var rows []counters.Row
	links := map[uint32]*Link{}
	for start, counts := range p.counts {
		first, last := uint16(max(p.start.Unix()-start, 0)), uint16(min(p.end.Unix()-start, counters.SampleSeconds))
		for _, r := range p.exporters() {
			source := map[bool]schemas.CounterSource{true: schemas.CountersSNMP, false: schemas.CountersSFlow}[r.isPolled()]
			for _, l := range r.Links {
				links[l.Index], rows = l, append(rows, counters.Row{
					Key:    counters.Key{Exporter: schemas.ExporterID{Site: p.site, Addr: r.Addr}, Source: source, Index: l.Index},
					Sample: counters.Sample{Time: start, Seconds: last - first, First: first, Last: last, In: counts[l.Index][0], Out: counts[l.Index][1]},
					Type:   ethernetType,
				})
			}
		}
	}
	health := slices.Collect(maps.Values(p.health))
	clear(p.counts)
	clear(p.health)
	if err := store.SaveHealth(ctx, 0, health); err != nil {
		return err
	}
	return store.SaveCounters(ctx, 0, rows, func(r *counters.Row) (string, schemas.Interface) {
		return links[r.Index].Router.Name, *links[r.Index].described()
	})
}
