package forward

import (
	"net/netip"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

// loopTime is longer than a copy takes to come back.
const loopTime = 2 * time.Second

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
}

// check notes a datagram. Two routers can send the same bytes, as in templates, and so
// can one router twice. But a copy comes back from a target, or from its router's
// address with another port, or else from one stranger again and again.
func (r *recent) check(source netip.AddrPort, payload []byte, now time.Time, isTarget func(netip.Addr) bool) verdict {
	hash := xxhash.Sum64(payload)
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.slots[hash%uint64(len(r.slots))]
	switch {
	case s.hash != hash || time.Duration(now.UnixNano()-s.at).Abs() > loopTime || source == s.first:
		*s = sighting{hash: hash, at: now.UnixNano(), first: source}
	case source == s.other:
		return suspect
	case source.Addr() == s.first.Addr(), source.Addr() == s.other.Addr(), isTarget(source.Addr()):
		return returned
	default:
		s.other = source
	}
	return fresh
}
