// Package search chooses a route for each address of a batch, among all routers.
//
// A lookup in a full table waits on memory, not on arithmetic. So each step
// runs over the whole batch before the next, and the cache misses overlap.
package search

import (
	"net/netip"
	"sync/atomic"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/enrich/rib/internal/prefetch"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// Size is the most lookups in a batch: enough to keep the memory busy, and few
// enough to stay in the first-level cache.
const Size = 64

// Routers is every router at one moment. It never changes.
type Routers struct {
	Views   []*shard.View // in the order that breaks ties
	Index   *index.Index  // the one that most views are on
	HasVRFs bool
}

// Basis says how a route's table was chosen.
type Basis uint8

// The bases.
const (
	ByTable Basis = iota // the flow's VRF, or the global table
	ByLabel              // a VPN route with the flow's next hop and label
	ByGuess              // the only VPN route that fits
)

// Hit is a chosen route.
type Hit struct {
	View  *shard.View // nil if there is none
	Route shard.Route
	Bits  int
	Basis Basis
}

// Lookup is one address of a flow.
type Lookup struct {
	Time  schemas.Timestamp
	Own   *shard.View // the exporter's router, or nil
	VRF   schemas.RD
	Hop   netip.Addr
	Label uint32
	// Source marks a flow's source, when the lookup before is its destination.
	Source bool

	Hit Hit
	// DefaultHop is the next hop of the own router's default route, where that
	// yielded to another router's more specific one.
	DefaultHop netip.Addr
}

// probe is one lookup's progress through one router.
type probe struct {
	view   *shard.View
	trie   *index.Trie
	moment shard.Moment
	ref    index.Ref
	floor  int32 // shorter prefixes cannot win
	lookup int32
}

// Batch is a reusable set of lookups.
type Batch struct {
	Len     int
	Lookups [Size]Lookup
	walks   [Size]index.Walk
	probes  [Size]probe
	offers  [Size]offer
	used    int // the most lookups since Clear

	routers *Routers
	trie    *index.Trie
}

// Start empties the batch, for lookups in the given routers.
func (b *Batch) Start(routers *Routers) { b.Len, b.routers, b.trie = 0, routers, routers.Index.Load() }

// Add starts a lookup. The caller sets all of its inputs.
func (b *Batch) Add(addr netip.Addr) *Lookup {
	l := &b.Lookups[b.Len]
	b.walks[b.Len].Key.Set(addr.Unmap())
	b.trie.Prefetch(&b.walks[b.Len].Key)
	l.Hit, l.DefaultHop = Hit{}, netip.Addr{}
	b.Len++
	return l
}

// Prefix returns the prefix of a lookup's hit.
func (b *Batch) Prefix(i int) netip.Prefix { return b.walks[i].Key.Prefix(b.Lookups[i].Hit.Bits) }

// Clear drops the batch's pointers, so that an idle reader does not keep an
// old generation alive.
func (b *Batch) Clear() {
	clear(b.Lookups[:b.used])
	clear(b.probes[:b.used])
	b.Len, b.used, b.routers, b.trie = 0, 0, nil, nil
}

// Run sets each lookup's Hit.
func (b *Batch) Run() {
	b.used = max(b.used, b.Len)
	b.trie.LongestEach(b.walks[:b.Len])
	if b.routers.HasVRFs {
		b.byLabel(false)
	}
	b.byTable()
	if b.routers.HasVRFs {
		b.byLabel(true)
		b.byGuess()
	}
}

// byTable searches each lookup's own table: on its own router, then, if that
// has no route or only a default, on the others.
func (b *Batch) byTable() {
	var list [Size]uint8
	open, probes := list[:0], b.probes[:0]
	for i := range b.Lookups[:b.Len] {
		if l := &b.Lookups[i]; l.Hit.View == nil && !b.inUnnamedVPN(i) {
			open = append(open, uint8(i))
			if l.Own != nil {
				probes = b.addProbe(probes, i, l.Own, 0)
			}
		}
	}
	b.descend(probes)

	rest := list[:0]
	for _, i := range open {
		if b.Lookups[i].Hit.Bits == 0 { // no route, or a default
			rest = append(rest, i)
		}
	}
	if len(rest) == 0 {
		return
	}
	for _, v := range b.routers.Views {
		probes = b.probes[:0]
		for _, i := range rest {
			l := &b.Lookups[i]
			floor := l.Hit.Bits
			if l.Hit.View != nil && l.Hit.View == l.Own {
				floor = 1
			}
			if v != l.Own {
				probes = b.addProbe(probes, int(i), v, floor)
			}
		}
		b.descend(probes)
	}
}

// start returns a view's trie and the longest prefix in it for a lookup.
func (b *Batch) start(i int, v *shard.View) (*index.Trie, index.Ref) {
	if v.Index == b.routers.Index {
		return b.trie, b.walks[i].Ref
	}
	trie := v.Index.Load() // the router has yet to move to the new index
	return trie, trie.Longest(b.walks[i].Key, 128)
}

func (b *Batch) addProbe(probes []probe, i int, v *shard.View, floor int) []probe {
	trie, ref := b.start(i, v)
	if ref.Bits() < floor {
		return probes
	}
	n := len(probes)
	probes = probes[:n+1]
	p := &probes[n]
	// The flows of one datagram share their router and their time.
	if t := b.Lookups[i].Time; n > 0 && probes[n-1].view == v && b.Lookups[probes[n-1].lookup].Time == t {
		p.moment = probes[n-1].moment
	} else {
		p.moment = v.At(t)
	}
	p.view, p.trie, p.ref, p.floor, p.lookup = v, trie, ref, int32(floor), int32(i)
	return probes
}

// descend tries ever shorter prefixes until each probe has a route or none.
func (b *Batch) descend(probes []probe) {
	var heads [Size]uint32
	var places [Size]*uint32
	for len(probes) > 0 {
		for i := range probes {
			places[i] = probes[i].view.HeadAt(probes[i].ref.ID())
			prefetch.Word(places[i])
		}
		for i := range probes {
			heads[i] = atomic.LoadUint32(places[i])
			probes[i].view.PrefetchVersion(heads[i])
		}
		for i := range probes {
			probes[i].view.PrefetchRoutes(heads[i])
		}
		missed := b.pick(probes, heads[:len(probes)])
		for i := range missed {
			missed[i].ref = missed[i].trie.Parent(missed[i].ref)
		}
		probes = probes[:0]
		for i := range missed {
			if p := &missed[i]; p.ref.Bits() >= int(p.floor) {
				probes = append(probes, *p)
			}
		}
	}
}

// pick gives each lookup its probe's route, and returns the probes with none.
func (b *Batch) pick(probes []probe, heads []uint32) []probe {
	missed, offers := probes[:0], b.offers[:0]
	for i := range probes {
		p := &probes[i]
		l := &b.Lookups[p.lookup]
		r, ok := p.view.Pick(heads[i], p.moment, l.VRF, l.Hop)
		if !ok {
			missed = append(missed, *p)
			continue
		}
		p.view.PrefetchAttributes(r)
		if l.Hit.View == nil {
			l.Hit.View, l.Hit.Route, l.Hit.Bits = p.view, r, p.ref.Bits()
		} else {
			offers = append(offers, offer{l, Hit{View: p.view, Route: r, Bits: p.ref.Bits()}})
		}
	}
	// These wait until here so that the attributes they compare have arrived.
	for i := range offers {
		offers[i].to.offer(offers[i].hit)
	}
	clear(offers)
	return missed
}

// offer is a route for a lookup that has one already.
type offer struct {
	to  *Lookup
	hit Hit
}

// offer lets another router's route replace the best so far.
func (l *Lookup) offer(h Hit) {
	if l.Hit.View != nil && !l.beats(h, l.Hit) {
		return
	}
	if l.Own != nil && l.Hit.View == l.Own {
		l.DefaultHop = l.Own.NextHop(l.Hit.Route)
	}
	l.Hit = h
}

func (l *Lookup) beats(a, b Hit) bool {
	if a.Bits != b.Bits {
		return a.Bits > b.Bits
	}
	if x, y := l.HasHop(a), l.HasHop(b); x != y {
		return x
	}
	c, _ := shard.Prefer(a.View, a.Route, b.View, b.Route)
	return c < 0
}

// HasHop reports whether a route has the flow's next hop.
func (l *Lookup) HasHop(h Hit) bool { return l.Hop.IsValid() && h.View.NextHop(h.Route) == l.Hop }
