package flow

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Stats lists the exporters that have been seen, by site and address.
func (d *Decoder) Stats() []Stats {
	var list []Stats
	for _, e := range d.exporters {
		if e.stats.Datagrams == 0 && e.stats.Flows == 0 {
			continue // restored and silent since, or only a sender for others
		}
		if live := d.exporters[exporterKey{e.site, e.addr, false}]; e.imported && live != nil && live.stats.Datagrams > 0 {
			continue
		}
		s, sender := e.stats, cmp.Or(e.via, e)
		s.Site, s.Addr, s.LastSeen, s.Imported = e.site, e.addr, e.seen, e.imported
		s.Templates = len(sender.templates)
		for _, q := range sender.queues {
			if q.awaitsRate() {
				s.AwaitingRate += len(q.sets)
			} else {
				s.Held += len(q.sets)
			}
		}
		s.Missed = uint64(max(e.sequences.missed, 0))
		if e.info != nil {
			s.Name = e.info.Name
		}
		list = append(list, s)
	}
	slices.SortFunc(list, func(a, b Stats) int { return cmp.Or(cmp.Compare(a.Site, b.Site), a.Addr.Compare(b.Addr)) })
	return list
}

func (e *exporter) count(m *message) {
	e.via = m.sender
	e.stats.Datagrams++
	e.stats.Type = m.kind
	if m.exported != 0 { // headers give whole seconds
		e.stats.ClockSkew = m.exported.Sub(m.time).Truncate(time.Second)
	}
}

// Stats is what has been seen of one exporter.
type Stats struct {
	Site           string
	Addr           netip.Addr
	Name           string
	Type           schemas.FlowType
	LastSeen       schemas.Timestamp
	Datagrams      uint64
	Flows          uint64
	Malformed      uint64
	Held           int
	Templates      int
	SamplingRate   uint32
	SamplingSource schemas.SamplingSource
	Missed         uint64
	ClockSkew      time.Duration
	AwaitingRate   int
	Implausible    uint64
	DroppedSamples uint64
	Imported       bool
}
