package search

import (
	"net/netip"

	"github.com/weirflow/weir/enrich/rib/internal/shard"
)

// Scope returns what a lookup in a VRF may take of a router's routes, and whether
// that goes by targets. It needs Run to have begun.
func (b *Batch) Scope(i int) (s shard.Scope, imports bool) {
	l := &b.Lookups[i]
	s.RD = l.VRF
	if l.Own != nil {
		s.Exports, s.LocRIB = l.Own.Exports(l.VRF, l.Time), l.Own.HasLocRIB(l.VRF, b.walks[i].Key.V6, l.Time)
	}
	if l.Table != LocalVRF {
		s.Imports = b.routers.Imports[l.VRF.Canonical()]
		for _, v := range b.routers.Views { // a route reflector has the VRF's routes too
			if s.Exports.Any != "" {
				break
			}
			if v.HasVPN && v != l.Own {
				s.Exports = v.Exports(l.VRF, l.Time)
			}
		}
	}
	return s, s.Prepare()
}

// byImports goes on from what byTable found for a lookup in a VRF.
func (b *Batch) byImports(i int) {
	l := &b.Lookups[i]
	if !b.routers.HasScopes && l.Table == ByRD {
		b.byLabel(i, false)
		return
	}
	scope, imports := b.Scope(i)
	if l.Own != nil && l.Hit.View == l.Own && l.Hit.Bits > 0 && l.Own.Relation(l.Hit.Route, &scope) == shard.InTable {
		// A source came from the VRF's own site, whatever else leads there.
		longest := l.Hit.Bits == b.walks[i].Ref.Bits() && !b.routers.Migrating
		if (scope.LocRIB || longest) && (l.HasHop(l.Hit) || l.Source) || scope.LocRIB && !l.Hop.IsValid() {
			return
		}
	}
	if imports || scope.LocRIB || l.Table == LocalVRF || b.routers.Outdated {
		b.inScope(i, scope)
	}
	b.byLabel(i, scope.LocRIB)
}

// inScope searches the own router, and then the others if that has no more than
// a default route, or does not report its VPN routes.
func (b *Batch) inScope(i int, scope shard.Scope) {
	l := &b.Lookups[i]
	l.Hit, l.DefaultHop = Hit{}, netip.Addr{}
	unknown := -1
	if l.Own != nil && l.Own.HasVRFs {
		l.Hit, unknown = b.inRouter(i, l.Own, &scope, 0)
	}
	own := l.Hit
	if l.Table == LocalVRF {
		scope.RD = 0
	}
	if own.Bits == 0 || !l.Own.HasVPN && !scope.LocRIB {
		for _, v := range b.routers.Views {
			if v == l.Own || !v.HasVRFs {
				continue
			}
			h, hidden := b.inRouter(i, v, &scope, l.floor())
			unknown = max(unknown, hidden)
			// An import is inferred, so it does not overrule the flow's next hop.
			unconfirmed := h.Basis != ByTable && !l.HasHop(h) && l.HasHop(own)
			if h.View != nil && !unconfirmed && (own.View == nil || h.Bits > own.Bits) {
				l.offer(&h)
			}
		}
	}
	if l.Hit.View == nil || unknown > l.Hit.Bits && !l.HasHop(l.Hit) {
		l.Hit, l.DefaultHop = Hit{}, netip.Addr{}
	}
}

// inRouter returns a router's best route in a VRF, of at least some length. It
// also returns the longest that might be better if its targets were known, or -1.
func (b *Batch) inRouter(i int, v *shard.View, scope *shard.Scope, floor int) (sure Hit, unknown int) {
	l, found, moment := &b.Lookups[i], &b.related, v.At(b.Lookups[i].Time)
	var doubtful Hit
	unknown = -1
	trie, ref := b.start(i, v)
	for ; ref.Bits() >= floor; ref = trie.Parent(ref) {
		if !v.Gather(v.Head(ref.ID()), moment, scope, found) {
			continue
		}
		best := func(routes []shard.Route, basis Basis) Hit {
			if len(routes) == 0 {
				return Hit{}
			}
			return Hit{v, v.Best(routes, l.Hop), ref.Bits(), basis}
		}
		if h := best(found[shard.Unknown], ByDoubt); h.View != nil && (!l.Hop.IsValid() || l.HasHop(h)) {
			unknown = max(unknown, h.Bits)
		}
		if h := best(found[shard.Doubtful], ByDoubt); sure.View == nil && doubtful.View == nil && l.fitsHopAndLabel(h) {
			doubtful = h
		}
		last := len(found[shard.InTable]) > 0
		if !last || !l.Source {
			found[shard.InTable] = append(found[shard.InTable], found[shard.Imported]...)
		}
		if h := best(found[shard.InTable], ByTable); l.confirms(h, sure) {
			if sure = h; v.VRF(h.Route) != scope.RD {
				sure.Basis = ByTarget
			}
		}
		// Past an import, look on for a route that has the flow's next hop.
		if last || sure.View != nil && (!l.Hop.IsValid() || l.HasHop(sure)) {
			break
		}
	}
	if l.confirms(doubtful, sure) {
		return doubtful, unknown
	}
	return sure, unknown
}

// fitsHopAndLabel reports whether the flow has a route's next hop, and no label against it.
func (l *Lookup) fitsHopAndLabel(h Hit) bool {
	return l.HasHop(h) && (l.Label == 0 || l.Label == h.Route.Label)
}

// confirms reports whether a route is the first, or the first with the flow's next hop.
func (l *Lookup) confirms(h, earlier Hit) bool {
	return h.View != nil && (earlier.View == nil || l.HasHop(h) && !l.HasHop(earlier))
}
