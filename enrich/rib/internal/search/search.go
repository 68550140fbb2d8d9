// Package search chooses a route for each address of a batch, among all routers.
//
// A lookup in a full table waits on memory, not on arithmetic. So each step
// runs over the whole batch before the next, and the cache misses overlap.
package search

import (
	"net/netip"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// Size is the most lookups in a batch: enough to keep the memory busy, and few
// enough that what one step loads is still in cache for the next.
const Size = 128

// Routers is every router at one moment. It never changes.
type Routers struct {
	Views     []*shard.View // in the order that breaks ties
	Index     *index.Index  // the one that most views are on
	Migrating bool          // some view is on another
	HasVRFs   bool
	HasScopes bool                         // some VRF has targets or a Loc-RIB
	Outdated  bool                         // some view lacks route targets
	Imports   map[schemas.RD]shard.Targets // as configured, by VRF
}

// Table says how much a flow tells of its table.
type Table uint8

// The kinds of table. Only a flow that names no VRF takes a global route.
const (
	ByRD        Table = iota // Lookup.VRF, which is 0 if the flow names none
	LocalVRF                 // Lookup.VRF, on the exporter's router alone
	NumberedVRF              // a VRF that is known only by the exporter's id
	UnknownVRF               // a VRF with a name that the router has not given
)

// Basis says how a route's table was chosen.
type Basis uint8

// The bases.
const (
	ByTable  Basis = iota // the flow's VRF, or the global table
	ByLabel               // a VPN route with the flow's next hop and label
	ByGuess               // the only VPN route that fits
	ByTarget              // a VPN route that the flow's VRF imports
	ByDoubt               // one that it may import, and that alone has the flow's next hop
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
	Table  Table

	Hit Hit
	// DefaultHop is the next hop of the own router's default route, where that
	// yielded to another router's more specific one.
	DefaultHop netip.Addr
	rank       uint64 // of Hit, if offer set that
}

// Batch is a reusable set of lookups.
type Batch struct {
	Len     int
	Lookups [Size]Lookup // zero from Len on
	walks   [Size]index.Walk
	probes  probes
	related shard.RelatedRoutes

	routers *Routers
	trie    *index.Trie
}

// Start empties the batch, for lookups in the given routers.
func (b *Batch) Start(routers *Routers) {
	clear(b.Lookups[:b.Len])
	b.Len, b.routers, b.trie = 0, routers, routers.Index.Load()
}

// Add starts a lookup, whose inputs are zero until the caller sets them.
func (b *Batch) Add(addr netip.Addr) *Lookup {
	i := b.Len
	if !addr.Is4() {
		addr = addr.Unmap()
	}
	b.walks[i].Key = index.KeyOf(addr)
	b.Len++
	if b.Len%index.Group == 0 {
		b.trie.Prefetch(b.walks[:b.Len])
	}
	return &b.Lookups[i]
}

// Clear drops the batch's pointers, so that an idle reader does not keep an
// old generation alive.
func (b *Batch) Clear() {
	clear(b.Lookups[:b.Len])
	clear(b.probes.runs[:b.probes.used])
	b.Len, b.probes.used, b.routers, b.trie = 0, 0, nil, nil
}

// Run sets each lookup's Hit.
func (b *Batch) Run() {
	b.trie.LongestEach(b.walks[:b.Len])
	if !b.routers.HasVRFs {
		b.byTable()
		return
	}
	for i := range b.Lookups[:b.Len] {
		if b.Lookups[i].VRF == 0 {
			b.byLabel(i, false)
		}
	}
	b.byTable()
	for i := range b.Lookups[:b.Len] {
		switch l := &b.Lookups[i]; {
		case l.VRF != 0:
			b.byImports(i)
		case l.Hit.View != nil:
		case l.Table == ByRD || l.Table == NumberedVRF && !l.Source:
			b.byGuess(i)
		case l.Source:
			b.byDestination(i)
		}
	}
}

// byTable searches each lookup's own table: on its own router, then, if that
// has no route or only a default, on the others.
func (b *Batch) byTable() {
	var list [Size]uint8
	open := list[:0]
	for i := range b.Lookups[:b.Len] {
		if l := &b.Lookups[i]; l.Table == ByRD && (!b.routers.HasVRFs || l.Hit.View == nil && !b.inUnnamedVPN(i)) {
			open = append(open, uint8(i))
		}
	}
	b.probe(open, nil)

	rest := list[:0]
	for _, i := range open {
		if b.Lookups[i].Hit.Bits == 0 && b.mayBeElsewhere(int(i)) { // no route, or a default
			rest = append(rest, i)
		}
	}
	if len(rest) > 0 {
		for _, v := range b.routers.Views {
			b.probe(rest, v)
		}
	}
}

// mayBeElsewhere spares an address that no router knows, such as a private
// one, a visit to each of them.
func (b *Batch) mayBeElsewhere(i int) bool {
	return b.routers.Migrating || b.walks[i].Ref.Bits() >= b.Lookups[i].floor()
}

// start returns a view's trie and the longest prefix in it for a lookup.
func (b *Batch) start(i int, v *shard.View) (*index.Trie, index.Ref) {
	if v.Index == b.routers.Index {
		return b.trie, b.walks[i].Ref
	}
	return b.startInOld(i, v)
}

// startInOld is start for a router that has yet to move to the new index.
func (b *Batch) startInOld(i int, v *shard.View) (*index.Trie, index.Ref) {
	trie := v.Index.Load()
	return trie, trie.Longest(b.walks[i].Key, 128)
}

// offer lets another router's route replace the best so far. If that is the own
// router's, the offer is more specific.
func (l *Lookup) offer(h *Hit) {
	rank := l.rankOf(h)
	switch l.Hit.View {
	case nil:
	case l.Own:
		if l.Hit.Bits == 0 {
			l.DefaultHop = l.Own.NextHop(l.Hit.Route)
		}
	default:
		if rank >= l.rank {
			return
		}
	}
	l.Hit, l.rank = *h, rank
}

// rankOf is lower for a longer prefix, then for the flow's next hop, then for
// the better route.
func (l *Lookup) rankOf(h *Hit) uint64 {
	first := uint64(128-h.Bits) << 1
	if !l.HasHop(*h) {
		first++
	}
	return first<<shard.RankBits | h.View.Rank(h.Route)
}

// HasHop reports whether a route has the flow's next hop.
func (l *Lookup) HasHop(h Hit) bool {
	return l.Hop.IsValid() && h.View != nil && h.View.NextHop(h.Route) == l.Hop
}

// PrefixOf returns the prefix of some length that holds a lookup's address.
func (b *Batch) PrefixOf(i, bits int) netip.Prefix { return b.walks[i].Key.Prefix(bits) }

// PrefixID returns that prefix's number in the routers' index, or 0 if it has none.
func (b *Batch) PrefixID(i, bits int) uint32 {
	ref := b.walks[i%Size].Ref
	for ref.Bits() > bits {
		ref = b.trie.Parent(ref)
	}
	if ref.Bits() != bits {
		return 0
	}
	return ref.ID()
}
