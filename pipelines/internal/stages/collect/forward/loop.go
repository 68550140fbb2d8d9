package forward

import (
	"encoding/binary"
	"net/netip"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// loopTime is longer than a copy takes to come back.
	loopTime = 10 * time.Second
	// generationSize is several times what a target's queue holds.
	generationSize = 4 * queueLength
	// maxTemplateRepeats is how often a router may send the same templates again.
	maxTemplateRepeats = 3
)

// isLoop notes a datagram, and reports whether it is a copy that has come back.
//
// A copy is unchanged, so it can carry no mark, and it may come back from any
// address. But a datagram with records has a sequence number and a time, so the
// same bytes are the same flows, whoever sends them. Only templates are alike by
// chance. They hold nothing that could count twice, and each router needs its own.
func (f *Forwarder) isLoop(source netip.AddrPort, payload []byte, now time.Time) bool {
	hash := xxhash.Sum64(payload)
	repeated := f.recent.add(hash, source.Port(), now).repeats > 0
	if !hasOnlyTemplates(payload) || repeated && f.isTarget(source.Addr()) {
		return repeated
	}
	address := source.Addr().As16()
	own := f.recent.add(hash^xxhash.Sum64(address[:]), source.Port(), now)
	return own.port != source.Port() || own.repeats > maxTemplateRepeats
}

// hasOnlyTemplates reports whether b is NetFlow v9 or IPFIX with no data set.
func hasOnlyTemplates(b []byte) bool {
	const lastTemplateSet = 3
	be := binary.BigEndian
	switch {
	case len(b) >= 20 && be.Uint16(b) == 9:
		b = b[20:]
	case len(b) >= 16 && be.Uint16(b) == 10:
		b = b[16:]
	default:
		return false
	}
	for len(b) >= 4 {
		if be.Uint16(b) > lastTemplateSet {
			return false
		}
		b = b[min(max(int(be.Uint16(b[2:])), 4), len(b)):] // padding has the length 0
	}
	return true
}

// recent remembers the hashes of at least the last generationSize datagrams.
type recent struct {
	mu                sync.Mutex
	current, previous map[uint64]sighting
}

type sighting struct {
	at      int64  // when it first came, in Unix nanoseconds
	port    uint16 // that it first came from
	repeats uint32
}

func newRecent() *recent {
	return &recent{current: map[uint64]sighting{}, previous: map[uint64]sighting{}}
}

// add counts a hash, and returns how often it has come within loopTime.
func (r *recent) add(hash uint64, port uint16, now time.Time) sighting {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, found := r.current[hash]
	if !found {
		s, found = r.previous[hash]
	}
	if s.repeats++; !found || time.Duration(now.UnixNano()-s.at).Abs() > loopTime {
		s = sighting{at: now.UnixNano(), port: port}
	}
	if len(r.current) == generationSize {
		clear(r.previous)
		r.current, r.previous = r.previous, r.current
	}
	r.current[hash] = s
	return s
}
