package shard

import (
	"cmp"
	"net/netip"
	"slices"
	"sort"

	"github.com/weirflow/weir/schemas"
)

// Rule is a step of route selection.
type Rule uint8

// The steps, in their order.
const (
	RuleRIB Rule = iota + 1
	RuleLocalPref
	RulePathLength
	RuleOrigin
	RuleMED
	RuleExternal
	RuleIdentity
)

var ribRank = [...]int8{schemas.LocRIB: 0, schemas.AdjInPost: 1, schemas.AdjInPre: 2}

// A rank holds the steps that mean the same on every router, first step highest.
const (
	rankPathLength = 2 // below it lies the origin
	rankLocalPref  = rankPathLength + 16
	rankRIB        = rankLocalPref + 32
	// RankBits is how many of a rank's bits are in use.
	RankBits = rankRIB + 2
)

// Rank returns a number that is lower for a better route, on any router.
func (v *View) Rank(r Route) uint64 {
	a := (*[attrHeader]uint32)(v.attrs[r.attrs:])
	return uint64(ribRank[v.tableOf(r).rib])<<rankRIB | uint64(^a[attrLocalPref])<<rankLocalPref | uint64(a[attrRank]>>14)
}

// Prefer compares two routes by rank, and names the step that decides. The
// result is negative if a is better, and 0 for a tie.
func Prefer(av *View, a Route, bv *View, b Route) (int, Rule) {
	x, y, rule := av.Rank(a), bv.Rank(b), RuleOrigin
	switch differ := x ^ y; {
	case differ>>rankRIB != 0:
		rule = RuleRIB
	case differ>>rankLocalPref != 0:
		rule = RuleLocalPref
	case differ>>rankPathLength != 0:
		rule = RulePathLength
	}
	return cmp.Compare(x, y), rule
}

// order sorts a version. It leaves MED out, because that compares only routes
// from one neighbouring AS and so gives no total order. Ties end on what the
// router said, never on the order of arrival.
func (v *View) order(a, b Route) int {
	av, bv := &v.vias[a.via], &v.vias[b.via]
	if av.vrf != bv.vrf {
		return cmp.Compare(av.vrf, bv.vrf)
	}
	return v.orderInVRF(a, b)
}

func (v *View) orderInVRF(a, b Route) int {
	av, bv := &v.vias[a.via], &v.vias[b.via]
	if c, _ := Prefer(v, a, v, b); c != 0 {
		return c
	}
	x, y := &v.tables[av.table], &v.tables[bv.table]
	if x.external != y.external {
		if x.external {
			return -1
		}
		return 1
	}
	if c := x.id.BGPID.Compare(y.id.BGPID); c != 0 {
		return c
	}
	return cmp.Or(x.id.Addr.Compare(y.id.Addr), cmp.Compare(x.id.Type, y.id.Type), cmp.Compare(x.id.RD, y.id.RD),
		cmp.Compare(x.family, y.family), cmp.Compare(av.rd, bv.rd), cmp.Compare(a.PathID, b.PathID))
}

// tied reports whether selection between two routes reaches MED.
func (v *View) tied(a, b Route) bool {
	return v.VRF(a) == v.VRF(b) && v.Rank(a) == v.Rank(b)
}

// lowerMED reports whether a rules out b, given that they are tied.
func (v *View) lowerMED(a, b Route) bool {
	x, y := v.attrsOf(a), v.attrsOf(b)
	return x[attrMED] < y[attrMED] && x.neighbourAS() == y.neighbourAS()
}

// Deciding names the step at which a route lost to the winner of its list.
func (v *View) Deciding(winner, loser Route) Rule {
	switch c, rule := Prefer(v, winner, v, loser); {
	case c != 0:
		return rule
	case v.lowerMED(winner, loser) || v.orderInVRF(loser, winner) < 0:
		return RuleMED
	case v.tableOf(winner).external != v.tableOf(loser).external:
		return RuleExternal
	}
	return RuleIdentity
}

// Pick returns the best route that a prefix had in a VRF at a moment, or the
// zero Route. Routes with the given next hop, if there are any, shut out the rest.
func (v *View) Pick(head uint32, m Moment, vrf schemas.RD, hop netip.Addr) Route {
	list := v.before(head, m.limit)
	i, best := 0, -1
	if vrf != 0 {
		i = sort.Search(list.len(), func(i int) bool { return v.vias[list.via(i)].vrf >= vrf })
	}
	for n, width := list.len(), list.width(); i < n; i++ {
		via := &v.vias[list[versionHeader+i*width]]
		if via.vrf != vrf {
			break
		}
		wanted := !hop.IsValid() || via.hop == hop
		if (wanted || best < 0) && v.tables[via.table].serves(m.time) {
			if best = i; wanted {
				break
			}
		}
	}
	if best < 0 {
		return Route{}
	}
	if list.hasMED() {
		return v.byMED(list, best, m, hop)
	}
	return list.route(best)
}

// byMED returns the first route, of those tied with the one at first, that no
// other rules out (RFC 4271, 9.1.2.2 c).
func (v *View) byMED(list version, first int, m Moment, hop netip.Addr) Route {
	best := list.route(first)
	end := first + 1
	for end < list.len() && v.tied(best, list.route(end)) {
		end++
	}
	byHop := hop.IsValid() && v.NextHop(best) == hop
	eligible := func(r Route) bool { return v.tableOf(r).serves(m.time) && (!byHop || v.NextHop(r) == hop) }
	for i := first; i < end; i++ {
		r := list.route(i)
		stands := eligible(r)
		for j := first; stands && j < end; j++ {
			stands = !v.lowerMED(list.route(j), r) || !eligible(list.route(j))
		}
		if stands {
			return r
		}
	}
	return best // not reached: no route rules out the one with the lowest MED
}

// Best is Pick for routes of several tables, which a VRF has imported. There
// must be one at least.
func (v *View) Best(routes []Route, hop netip.Addr) (best Route) {
	if len(routes) == 1 {
		return routes[0]
	}
	byHop := hop.IsValid() && slices.ContainsFunc(routes, func(r Route) bool { return v.NextHop(r) == hop })
	eligible := func(r Route) bool { return !byHop || v.NextHop(r) == hop }
	for _, r := range routes {
		if !eligible(r) || best.IsValid() && v.orderInVRF(best, r) <= 0 {
			continue
		}
		if !slices.ContainsFunc(routes, func(o Route) bool { return v.lowerMED(o, r) && eligible(o) && v.Rank(o) == v.Rank(r) }) {
			best = r
		}
	}
	return best
}
