package flow

const (
	maxStreams = 1024 // whose sequence numbers are followed, for each exporter

	// A jump beyond these is a restart, not loss or reordering.
	maxGap       = 1 << 24
	maxReordered = 64 // datagrams
)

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
	known         bool // whether count is known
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
		if d.streams++; d.streams > uint64(d.budgets.streams) {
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
