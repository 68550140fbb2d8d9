package search

import "github.com/weirflow/weir/enrich/rib/internal/shard"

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

// byLabel finds VPN routes by next hop and label, which together name one VRF
// of one provider edge, whatever its distinguisher. It serves either the
// lookups that name their VRF or those that do not.
func (b *Batch) byLabel(named bool) {
	for i := range b.Lookups[:b.Len] {
		l := &b.Lookups[i]
		if l.Label == 0 || !l.Hop.IsValid() || l.Hit.View != nil || named != (l.VRF != 0) {
			continue
		}
		if l.Own != nil && l.Own.HasVRFs {
			if l.Hit = b.labelled(i, l.Own); l.Hit.View != nil {
				continue
			}
		}
		for _, v := range b.routers.Views {
			if v != l.Own && v.HasVRFs {
				if h := b.labelled(i, v); h.View != nil {
					l.offer(&h)
				}
			}
		}
	}
}

func (b *Batch) labelled(i int, v *shard.View) (found Hit) {
	l := &b.Lookups[i]
	b.Each(i, v, func(h Hit) bool {
		if h.Route.Label == l.Label && v.VRF(h.Route) != 0 && l.HasHop(h) {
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

// byGuess serves lookups that name no VRF and have no global route, since many
// exporters never say which VRF a flow is in.
func (b *Batch) byGuess() {
	for i := range b.Lookups[:b.Len] {
		l := &b.Lookups[i]
		if l.VRF != 0 || l.Hit.View != nil {
			continue
		}
		// A guess must hold over all the routes in sight, or each router
		// would offer its own customer.
		if own := [...]*shard.View{l.Own}; l.Own != nil && l.Own.HasVRFs {
			l.Hit = b.guess(i, own[:])
		} else {
			l.Hit = b.guess(i, b.routers.Views)
		}
	}
}

// guess returns the VPN route that best fits the flow's label and next hop,
// unless a different route in another VRF fits as well. Default routes are no
// rivals, since most VRFs have one.
func (b *Batch) guess(i int, views []*shard.View) Hit {
	l := &b.Lookups[i]
	best, bestFit := Hit{}, -1
	each := func(f func(h Hit, fit int) bool) {
		for _, v := range views {
			if v.HasVRFs {
				b.Each(i, v, func(h Hit) bool { return v.VRF(h.Route) == 0 || f(h, l.fit(h)) })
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
