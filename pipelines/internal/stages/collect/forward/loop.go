package forward

import (
	"net/netip"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// loopTime is longer than a copy takes to come back.
	loopTime = 2 * time.Second
	// mostRepeats is how often a router may send the same bytes again, as some do with templates.
	mostRepeats = 3
)

type verdict int

const (
	fresh    verdict = iota
	returned         // a copy of Weir's own
	suspect          // it may be one, so it is stored and goes no further
)

// recent remembers the latest datagrams, since a copy is unchanged and can carry no mark.
type recent struct {
	mu    sync.Mutex
	slots [1 << 16]sighting
}

type sighting struct {
	hash         uint64
	at           int64
	first, other netip.AddrPort
	repeats      int // from first
}

// check notes a datagram. Two routers can send the same bytes, as in templates, and so
// can one router twice. But a copy comes back from a target, or from its router's
// address with another port, or else from one stranger again and again. If routers
// still send to a target that repeats to Weir, the first and its copy come from one socket.
func (r *recent) check(source netip.AddrPort, payload []byte, now time.Time, isTarget func(netip.Addr) bool) verdict {
	hash := xxhash.Sum64(payload)
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.slots[hash%uint64(len(r.slots))]
	switch {
	case s.hash != hash || time.Duration(now.UnixNano()-s.at).Abs() > loopTime:
		*s = sighting{hash: hash, at: now.UnixNano(), first: source}
	case source == s.first && isTarget(source.Addr()):
		if source.Addr().IsLoopback() { // any program on this host has that address, such as one that replays a capture
			return suspect
		}
		return returned
	case source == s.first:
		if s.repeats++; s.repeats > mostRepeats {
			return suspect
		}
	case source == s.other:
		return suspect
	case source.Addr() == s.first.Addr(), source.Addr() == s.other.Addr(), isTarget(source.Addr()):
		return returned
	default:
		s.other = source
	}
	return fresh
}
