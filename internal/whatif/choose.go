package whatif

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/schemas"
)

// lookup is the routes that cover one destination.
type lookup struct {
	way    int
	router int // at which the traffic left
	inVRF  bool
	ipv6   bool
	covers []cover // the longest prefix first
	routes []*Route
}

type cover struct {
	prefix netip.Prefix
	routes []*Route
}

// find fills in the routes that cover a prefix in the table of the lookup's way.
func (n *Network) find(q *lookup, p netip.Prefix) {
	q.covers, q.routes, q.ipv6 = q.covers[:0], q.routes[:0], p.Addr().Is6()
	for prefix, first := range n.routes.index.Supernets(p) {
		start := len(q.routes)
		for r := range n.routes.from(first) {
			if n.holds(n.ways[q.way].table, r.Source) {
				q.routes = append(q.routes, r)
			}
		}
		if len(q.routes) > start {
			q.covers = append(q.covers, cover{prefix, q.routes[start:]})
		}
	}
}

func (q *lookup) viewOf(r *router) view { return r.views[bit(q.inVRF)][bit(q.ipv6)] }

// known returns the covers from the longest that a router, or the one at which the
// traffic left, has a route for. A longer prefix on another router did not reach
// them before the failure, and will not after it.
func (n *Network) known(q *lookup, router int) []cover {
	for i, c := range q.covers {
		for _, r := range c.routes {
			if v := &n.vias[r.Source]; v.holder == router || v.holder == q.router || v.original && v.home == q.router {
				return q.covers[i:]
			}
		}
	}
	return q.covers
}

// candidate is a route as one router would see it.
type candidate struct {
	*Route
	via  *via
	home int
}

// reach says whose routes a router chooses among.
type reach uint8

const (
	ownOriginals reach = iota // those that leave at the router itself
	ownRoutes                 // all that it has reported
	allRouters                // also those that other routers would pass on
)

// isCopy reports whether iBGP may have made one route of another, which leaves it the same path.
func (n *Network) isCopy(r, of *Route) bool {
	v, o := &n.vias[r.Source], &n.vias[of.Source]
	return o.original && (o.home == v.home || v.home == nowhere && o.home != v.holder) &&
		o.NeighbourAS == v.NeighbourAS && of.PathLength == r.PathLength && of.OriginAS == r.OriginAS &&
		(!v.byHop || o.NextHop == v.NextHop)
}

// follow returns the router that a copy still leads to. A copy goes with its original.
func (s *scenario) follow(c cover, r *Route) (home int, alive bool) {
	v := &s.vias[r.Source]
	var matched, rivals, rivalLeft bool
	for _, o := range c.routes {
		if ov := &s.vias[o.Source]; s.isCopy(r, o) {
			if matched = true; !s.gone(c.prefix, o) {
				return ov.home, s.Gone == nil || !s.Gone(c.prefix, r, v.Source)
			}
		} else if ov.original && ov.home == v.home {
			rivals, rivalLeft = true, rivalLeft || !s.gone(c.prefix, o)
		}
	}
	// Policy may have changed the path on the way. Then it lasts while that router has any route.
	return v.home, !matched && rivals == rivalLeft && !s.gone(c.prefix, r)
}

// gather appends the routes to one prefix that a router has left.
func (s *scenario) gather(list []candidate, c cover, router int, within reach) []candidate {
	at := &s.routers[router]
	hasCopy := func(of *Route) bool {
		return slices.ContainsFunc(c.routes, func(r *Route) bool {
			v := &s.vias[r.Source]
			return !v.original && v.holder == router && s.isCopy(r, of)
		})
	}
	for _, r := range c.routes {
		v := &s.vias[r.Source]
		switch {
		case v.original:
			reported := v.home == router || within >= ownRoutes && v.holder == router
			if (reported || within == allRouters && sameAS(at, &s.routers[v.home]) && !hasCopy(r)) && !s.gone(c.prefix, r) {
				list = append(list, candidate{r, v, v.home})
			}
		case within == ownOriginals || v.holder != router && (at.speaks || v.home != nowhere):
		case r.PathLength == 0 && c.prefix.Bits() == 0 && v.home != nowhere:
			// A default route of our own only leads to that router's routes, which count anyway.
		default:
			if home, alive := s.follow(c, r); alive {
				list = append(list, candidate{r, v, home})
			}
		}
	}
	return list
}

func sameAS(a, b *router) bool { return a.as == b.as || a.as == 0 || b.as == 0 }

// best returns the equally good routes of the longest prefix that has any left, and its length.
func (s *scenario) best(list []candidate, covers []cover, router int, within reach) ([]candidate, int) {
	for _, c := range covers {
		if list = s.gather(list[:0], c, router, within); len(list) > 0 {
			s.unranked = s.unranked || len(list) > 1 && slices.ContainsFunc(list, func(c candidate) bool { return c.via.NoLocalPref })
			return prefer(list), c.prefix.Bits()
		}
	}
	return list[:0], -1
}

// prefer keeps the routes that win by the steps of RFC 4271, 9.1.2, up to the MED.
func prefer(list []candidate) []candidate {
	if len(list) == 1 {
		return list
	}
	compare := func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.LocalPref, a.LocalPref), cmp.Compare(a.PathLength, b.PathLength), cmp.Compare(a.Origin, b.Origin))
	}
	winner := slices.MinFunc(list, compare)
	list = slices.DeleteFunc(list, func(c candidate) bool { return compare(c, winner) != 0 })
	// A route that is ruled out rules out no other that the lowest MED does not, so one pass will do.
	for i := len(list) - 1; i >= 0; i-- {
		c := list[i]
		if slices.ContainsFunc(list, func(o candidate) bool { return o.via.NeighbourAS == c.via.NeighbourAS && o.MED < c.MED }) {
			list = slices.Delete(list, i, i+1)
		}
	}
	return list
}

// share is a part of a destination's traffic.
type share struct {
	target int
	router int // at which it leaves, or nowhere
	part   float64
	cause  Cause
}

// decide returns the best routes that a router has left, on whichever router they leave.
func (s *scenario) decide(q *lookup, router int) (winners []candidate, bits int, cause Cause) {
	at := &s.routers[router]
	view, covers, within := q.viewOf(at), s.known(q, router), ownRoutes
	if at.meshed || view <= bestOnly || s.routerDown[router] {
		within = allRouters
	}
	if winners, bits = s.best(s.candidates, covers, router, within); len(winners) == 0 {
		if winners, bits = s.best(winners, q.covers, router, allRouters); len(winners) > 0 && within == ownRoutes {
			cause = IGP // nothing shows that it can reach the other router
		}
		within = allRouters
	}
	s.candidates = winners
	if !s.routerDown[router] {
		cause = cause.or([...]Cause{noRoutes: NoRoutes, bestOnly: BestOnly, allAccepted: Certain}[view])
	}
	for i := range s.routers {
		if r := &s.routers[i]; within == allRouters && q.viewOf(r) == bestOnly && len(r.edge) > 0 && !s.routerDown[i] {
			cause = cause.or(BestOnly)
		}
	}
	return winners, bits, cause
}

// forward appends the shares of traffic that a router decides on. With
// entryUnknown, the traffic came from another router, which may decide otherwise.
func (s *scenario) forward(shares []share, q *lookup, router int, part float64, entryUnknown bool) []share {
	s.unranked = false
	winners, bits, cause := s.decide(q, router)
	if len(winners) == 0 {
		target, blind := s.unreachable(), q.viewOf(&s.routers[router]) <= bestOnly
		if blind && (!s.routerDown[router] || cause == BestOnly || len(q.covers) == 0) {
			target, cause = s.unknown(), cause.or(BestOnly)
		}
		if target == s.unknown() && q.viewOf(&s.routers[router]) == noRoutes {
			cause = NoRoutes
		}
		return append(shares, share{target, nowhere, part, cause})
	}
	var buffer [8]int
	homes := buffer[:0]
	for _, c := range winners {
		homes = listset.Add(homes, c.home)
	}
	local := slices.Contains(homes, router)
	if len(homes) > 1 && (entryUnknown || !local) {
		cause = cause.or(IGP)
	}
	if local { // eBGP before iBGP
		homes = append(homes[:0], router)
	}
	for _, home := range homes {
		exits, exitBits := s.second[:0], -1
		if home != router && home != nowhere { // that router looks the address up for itself
			exits, exitBits = s.best(exits, q.covers, home, ownOriginals)
		}
		if exitBits < bits {
			exits = slices.DeleteFunc(append(exits[:0], winners...), func(c candidate) bool { return c.home != home })
		}
		s.second = exits
		covering := max(bits, exitBits) < s.known(q, router)[0].prefix.Bits()
		shares = s.spread(shares, exits, covering, part/float64(len(homes)), cause)
	}
	return shares
}

// spread shares traffic among one router's equal routes, and among the links of each.
// Covering says that they are for a shorter prefix than the traffic had.
func (s *scenario) spread(shares []share, exits []candidate, covering bool, part float64, cause Cause) []share {
	if len(exits) > 1 {
		exits = s.equalPaths(exits)
	}
	if len(exits) > 1 && s.multipath == MultipathAssumed {
		cause = cause.or(EqualPaths)
	}
	if s.unranked {
		cause = cause.or(LocalPref)
	}
	part /= float64(len(exits))
	for _, c := range exits {
		cause, links := cause, s.state(c.Source).links
		if c.via.RIB == schemas.AdjInPre {
			cause = cause.or(PrePolicy)
		}
		switch {
		case len(links) == 0 && c.PathLength == 0 && covering: // our own aggregate, which discards
			shares = append(shares, share{s.unreachable(), nowhere, part, cause})
		case len(links) == 0:
			shares = append(shares, share{cmp.Or(c.via.target, s.unknown()), c.home, part, cause.or(Interface)})
		case c.via.guessed:
			cause = cause.or(Interface)
		}
		for _, l := range links {
			shares = append(shares, share{l, c.home, part / float64(len(links)), cause})
		}
	}
	return shares
}

// equalPaths keeps the routes that share traffic, one for each next hop.
func (s *scenario) equalPaths(exits []candidate) []candidate {
	slices.SortFunc(exits, func(a, b candidate) int {
		// A Loc-RIB repeats a route without naming its peer.
		return cmp.Or(bit(a.via.Session == UnknownSession)-bit(b.via.Session == UnknownSession),
			a.via.Peer.BGPID.Compare(b.via.Peer.BGPID), a.via.Peer.Addr.Compare(b.via.Peer.Addr), a.via.NextHop.Compare(b.via.NextHop))
	})
	kept := exits[:1]
	for _, c := range exits[1:] {
		repeats := slices.ContainsFunc(kept, func(k candidate) bool {
			return k.via.NextHop == c.via.NextHop && (k.via.NeighbourAS == c.via.NeighbourAS || !c.via.NextHop.IsLinkLocalUnicast())
		})
		if !repeats && s.multipath != MultipathOff && (s.multipath != MultipathSameAS || c.via.NeighbourAS == kept[0].via.NeighbourAS) {
			kept = append(kept, c)
		}
	}
	return kept
}
