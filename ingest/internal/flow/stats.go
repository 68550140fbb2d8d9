package flow

import (
	"cmp"
	"slices"
	"time"
)

const (
	maxStreams = 1024 // whose sequence numbers are followed, for each exporter

	// A jump beyond these is a restart, not loss or reordering.
	maxGap       = 1 << 24
	maxReordered = 64 // datagrams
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

// sequences finds the gaps in an exporter's sequence numbers.
type sequences struct {
	streams map[sequenceKey]*sequence
	missed  int64
}

type sequenceKey struct {
	stream
	agent [16]byte // sFlow only
}

type sequence struct {
	number, count uint32
	known         bool // count is
}

// observe notes a datagram that uses up count numbers, if that is known. A late
// datagram steps back and the next one forward again, so reordering sums to zero.
func (d *Decoder) observe(e *exporter, key sequenceKey, number, count uint32, known bool) {
	s := &e.sequences
	last := s.streams[key]
	if last == nil {
		if len(s.streams) >= maxStreams {
			clear(s.streams)
		}
		if d.streams++; d.streams > d.budgets.streams {
			for _, other := range d.exporters {
				other.sequences.streams = nil
			}
			d.streams = 1
		}
		last = &sequence{}
		put(&s.streams, key, last)
	}
	gap, size := int64(int32(number-last.number-last.count)), int64(max(count, last.count, 1))
	// Some IPFIX exporters number a message by its last record, not its first.
	countsAhead := number-count == last.number
	if last.known && known && !countsAhead && gap < maxGap && gap > -maxReordered*size {
		s.missed = max(s.missed+gap, -size)
	}
	*last = sequence{number, count, known}
}
