// Package origin validates the origins of the routes that lookups have found.
//
// Searching the VRPs takes a dozen cache misses, one after another. So the state
// is kept by the prefix's number in the index, where one load finds it and can be
// started early. Invariants of a cache:
//
//   - It is for one value of the VRPs, one choice of their sources and one index.
//   - An entry holds for its origin from its time on. Flows from before that, as
//     in a backlog, search the VRPs.
//   - New VRPs get a copy, less the prefixes that they change. A reader that still
//     writes to the old one so does no harm.
package origin

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/internal/hugepage"
	"github.com/weirflow/weir/schemas"
)

// VRPs repeats rib.VRPs, which documents its methods.
type VRPs interface {
	Start() schemas.Timestamp
	InForce(at schemas.Timestamp) uint64
	Validate(sources uint64, prefix netip.Prefix, origin uint32, at schemas.Timestamp) (schemas.RPKIState, schemas.Timestamp)
	ChangedSince(earlier any) func(netip.Prefix) bool
}

// An entry is the origin, then a Unix time in 32 bits, whose last two hold the state.
const stateMask = 3

func newEntry(origin uint32, since schemas.Timestamp, state schemas.RPKIState) uint64 {
	return uint64(origin)<<32 | uint64(seconds(since)+stateMask)&^stateMask | uint64(state)
}

func seconds(t schemas.Timestamp) uint32 {
	return uint32(min(max(int64(t)/int64(time.Second), 0), 1<<32-2*(stateMask+1)))
}

type cache struct {
	vrps    VRPs
	sources uint64
	index   *index.Index
	made    schemas.Timestamp // the time of the flow that first needed these sources
	entries []uint64          // by prefix id; atomic
}

// Shared is what all the readers of a RIB have in common. Its zero value has no VRPs.
type Shared struct {
	vrps  atomic.Pointer[VRPs]
	cache atomic.Pointer[cache]
	renew sync.Mutex // no reader waits for it
}

// Set replaces the VRPs.
func (s *Shared) Set(v VRPs) { s.vrps.Store(&v) }

// entries returns the cache's entries, renewed if need be, or nil if it cannot serve.
func (s *Shared) entries(vrps VRPs, sources uint64, x *index.Index, at schemas.Timestamp) []uint64 {
	old := s.cache.Load()
	fits := old != nil && old.vrps == vrps && old.sources == sources && old.index == x
	if fits && x.Len() < len(old.entries) {
		return old.entries
	}
	// Partitions on both sides of a source's expiry must not take turns to empty it.
	if old != nil && old.sources != sources && at <= old.made || *s.vrps.Load() != vrps || !s.renew.TryLock() {
		return nil
	}
	defer s.renew.Unlock()
	next := &cache{vrps: vrps, sources: sources, index: x, made: at}
	if old == nil || old.sources != sources || old.index != x {
		next.entries = newEntries(x)
	} else {
		next.made, next.entries = old.made, old.carryOver(vrps.ChangedSince(old.vrps))
	}
	s.cache.Store(next)
	return next.entries
}

func newEntries(x *index.Index) []uint64 {
	size := x.Len() + x.Len()/8 + 1024
	return hugepage.Make[uint64](size, size)
}

// carryOver returns the entries of the prefixes that have not changed, with room for all of the index.
func (c *cache) carryOver(changed func(netip.Prefix) bool) []uint64 {
	if changed == nil && c.index.Len() < len(c.entries) {
		return c.entries
	}
	entries, known := newEntries(c.index), c.index.Len()
	trie := c.index.Load() // after Len, so that it has that many
	for id := range min(len(c.entries), len(entries), known+1) {
		e := atomic.LoadUint64(&c.entries[id])
		if e != 0 && changed != nil {
			if key, bits := trie.Prefix(uint32(id)); changed(key.Prefix(bits)) {
				continue
			}
		}
		entries[id] = e
	}
	return entries
}
