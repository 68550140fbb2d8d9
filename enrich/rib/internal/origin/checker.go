package origin

import (
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/enrich/rib/internal/search"
	"github.com/weirflow/weir/internal/prefetch"
	"github.com/weirflow/weir/schemas"
)

// Checker validates the routes of one reader's batches.
type Checker struct {
	shared *Shared
	vrps   VRPs
	batch  *search.Batch
	index  *index.Index
	ids    [search.Size]uint32 // of the hits' prefixes

	at      schemas.Timestamp
	second  uint32
	sources uint64
	entries []uint64
}

// Start takes a batch that has run. It returns false if there are no VRPs.
func (c *Checker) Start(s *Shared, b *search.Batch, x *index.Index) bool {
	vrps := s.vrps.Load()
	if vrps == nil || *vrps == nil {
		c.entries = nil
		return false
	}
	if c.vrps != *vrps || c.index != x || x.Len() >= len(c.entries) {
		c.at = 0 // so that SetTime looks again
	}
	c.shared, c.vrps, c.batch, c.index = s, *vrps, b, x
	ids := c.ids[:b.Len]
	for i := range ids {
		ids[i] = b.PrefixID(i, b.Lookups[i].Hit.Bits)
	}
	return true
}

// Group is how many lookups Prefetch takes.
const Group = 8

// Prefetch starts loading the states of a Group of lookups. Asking for all at once
// would stall the core, so the caller spreads this over other work.
func (c *Checker) Prefetch(first int) {
	if len(c.entries) > 0 {
		prefetch.Each(c.entries, c.ids[first:min(first+Group, len(c.ids))], 0)
	}
}

// NotBeforeStart moves a time that is at most some lead before the first set to its start.
func (c *Checker) NotBeforeStart(at schemas.Timestamp, lead time.Duration) schemas.Timestamp {
	if start := c.vrps.Start(); at < start && start.Sub(at) <= lead {
		return start
	}
	return at
}

// SetTime sets the time of the next routes' flows. Sets change only at whole seconds.
func (c *Checker) SetTime(at schemas.Timestamp) {
	if c.at != 0 && seconds(at) == c.second {
		return
	}
	c.at, c.second, c.sources, c.entries = at, seconds(at), c.vrps.InForce(at), nil
	if c.sources != 0 {
		c.entries = c.shared.entries(c.vrps, c.sources, c.index, at)
	}
}

// State returns the state of a lookup's hit, which is never invalid_covered.
func (c *Checker) State(i int, h *search.Hit) schemas.RPKIState {
	return c.state(i, c.ids[i%search.Size], h)
}

// StateOfOther is State for any route that covers a lookup's address.
func (c *Checker) StateOfOther(i int, h *search.Hit) schemas.RPKIState {
	return c.state(i, c.batch.PrefixID(i, h.Bits), h)
}

func (c *Checker) state(i int, id uint32, h *search.Hit) schemas.RPKIState {
	origin, endsInSet := h.View.Origin(h.Route)
	if origin != 0 && int(id) < len(c.entries) {
		if e := atomic.LoadUint64(&c.entries[id]); uint32(e>>32) == origin && uint32(e)&^stateMask <= c.second {
			return schemas.RPKIState(e & stateMask)
		}
	}
	if c.sources == 0 {
		return 0
	}
	state, since := c.vrps.Validate(c.sources, c.batch.PrefixOf(i, h.Bits), origin, c.at)
	switch {
	case origin == 0 && !endsInSet && state == schemas.RPKIInvalid:
		return 0 // the router's own route, and it has not told its AS
	case origin != 0 && id != 0 && int(id) < len(c.entries) && since <= c.at:
		atomic.StoreUint64(&c.entries[id], newEntry(origin, since, state))
	}
	return state
}
