package search

import (
	"net/netip"

	"github.com/weirflow/weir/enrich/rib/internal/shard"
)

// Each calls f with every route of a view that covers a lookup's address,
// longest prefix first, until f returns false. It needs Run to have begun.
func (b *Batch) Each(i int, v *shard.View, f func(Hit) bool) {
	trie, ref := b.start(i, v)
	moment, more := v.At(b.Lookups[i].Time), true
	for ; ref != 0 && more; ref = trie.Parent(ref) {
		v.Each(v.Head(ref.ID()), moment, func(r shard.Route) bool {
			more = f(Hit{View: v, Route: r, Bits: ref.Bits()})
			return more
		})
	}
}

// serves reports whether any flow may take a route that Each gave.
func (b *Batch) serves(i int, h Hit) bool { return !h.View.Superseded(h.Route, b.Lookups[i].Time) }

// byLabel finds a VPN route by next hop and label, which together name one VRF
// of one provider edge, whatever its distinguisher and targets. That says where
// the flow went, so it yields only to a route of the flow's own table that is
// more specific, or as specific and has the same next hop.
func (b *Batch) byLabel(i int, acceptedOnly bool) {
	l := &b.Lookups[i]
	if l.Label == 0 || !l.Hop.IsValid() {
		return
	}
	earlier, defaultHop, floor := l.Hit, l.DefaultHop, 0
	if earlier.View != nil && (earlier.Basis == ByTable || l.HasHop(earlier) && earlier.Route.Label == l.Label) {
		if floor = earlier.Bits; l.HasHop(earlier) {
			floor++
		}
	}
	if floor > b.walks[i].Ref.Bits() && !b.routers.Migrating {
		return
	}
	l.Hit, l.DefaultHop = b.labelled(i, l.Own, floor, acceptedOnly), netip.Addr{}
	if l.Hit.View == nil && (earlier.View != l.Own || earlier.Bits == 0 || !l.HasHop(earlier)) {
		for _, v := range b.routers.Views {
			if v == l.Own {
				continue
			}
			if h := b.labelled(i, v, floor, acceptedOnly); h.View != nil {
				l.offer(&h)
			}
		}
	}
	if l.Hit.View == nil {
		l.Hit, l.DefaultHop = earlier, defaultHop
	}
}

func (b *Batch) labelled(i int, v *shard.View, floor int, acceptedOnly bool) (found Hit) {
	if v == nil || !v.HasVRFs {
		return found
	}
	l := &b.Lookups[i]
	b.Each(i, v, func(h Hit) bool {
		if h.Bits < floor {
			return false
		}
		if h.Route.Label == l.Label && v.VRF(h.Route) != 0 && l.HasHop(h) && b.serves(i, h) && (!acceptedOnly || !v.PrePolicy(h.Route)) {
			found, found.Basis = h, ByLabel
		}
		return found.View == nil
	})
	return found
}

// inUnnamedVPN reports whether a source belongs to a flow that only its label
// places in a VPN. The global table says nothing of such an address.
func (b *Batch) inUnnamedVPN(i int) bool {
	return b.Lookups[i].Source && b.Lookups[i].VRF == 0 && b.Lookups[i-1].Hit.Basis == ByLabel
}

// byDestination looks up the source of a flow whose VRF is not known. It is in the
// VPN that the destination turned out to be in.
func (b *Batch) byDestination(i int) {
	l, dst := &b.Lookups[i], &b.Lookups[i-1]
	if dst.Hit.View != nil && dst.VRF == 0 {
		l.VRF = dst.Hit.View.VRF(dst.Hit.Route)
		scope, _ := b.Scope(i)
		b.inScope(i, scope)
	}
}

// byGuess is for a lookup that has no route and does not say which VRF it is in,
// as many exporters never do.
func (b *Batch) byGuess(i int) {
	// A guess must hold over all the routes in sight, or each router would offer
	// its own customer.
	l := &b.Lookups[i]
	if own := [...]*shard.View{l.Own}; l.Own != nil && l.Own.HasVRFs {
		l.Hit = b.guess(i, own[:])
	} else {
		l.Hit = b.guess(i, b.routers.Views)
	}
	// A flow that is known to be in some VRF takes no route merely for being the only one.
	if l.Table == NumberedVRF && l.Hit.View != nil && l.fit(l.Hit) == 0 {
		l.Hit = Hit{}
	}
}

// guess returns the VPN route that best fits the flow's label and next hop,
// unless a different route in another VRF fits as well. Default routes do not
// count as such, since most VRFs have one.
func (b *Batch) guess(i int, views []*shard.View) Hit {
	l := &b.Lookups[i]
	best, bestFit := Hit{}, -1
	each := func(f func(h Hit, fit int) bool) {
		for _, v := range views {
			if v.HasVRFs {
				b.Each(i, v, func(h Hit) bool { return v.VRF(h.Route) == 0 || !b.serves(i, h) || f(h, l.fit(h)) })
			}
		}
	}
	each(func(h Hit, fit int) bool {
		if fit > bestFit || fit == bestFit && l.rankOf(&h) < l.rankOf(&best) {
			best, bestFit = h, fit
		}
		return true
	})
	if best.View == nil {
		return best
	}
	rival := false
	each(func(h Hit, fit int) bool {
		rival = rival || fit == bestFit && (h.Bits > 0 || best.Bits == 0) &&
			h.View.VRF(h.Route) != best.View.VRF(best.Route) &&
			(h.Bits != best.Bits || !shard.SameAttributes(h.View, h.Route, best.View, best.Route))
		return !rival
	})
	if rival {
		return Hit{}
	}
	best.Basis = ByGuess
	return best
}

func (l *Lookup) fit(h Hit) (fit int) {
	if l.Label != 0 && h.Route.Label == l.Label {
		fit += 2
	}
	if l.HasHop(h) {
		fit++
	}
	return fit
}
