package whatif

import (
	"net/netip"
	"slices"
)

// Move is a part of a destination's traffic that loses its way.
type Move struct {
	Way         *Way
	Destination *Destination
	Target      int // its place in Network.Targets; it may be the same link, to another peer
	Load        Load
	Cause       Cause
}

// Shift names the traffic that moves from a link to a target.
type Shift struct{ From, To int }

// Result is a network under a failure.
type Result struct {
	Down   []bool // by link
	Shifts map[Shift]Load
	// Uncertain is the traffic that the failure touches, in bit/s, by its first cause. It includes Certain.
	Uncertain [Causes]float64
	// Matched says that the failure names some router, link or peer.
	Matched bool
	// Incomplete says that it touches a way whose destinations were left out.
	Incomplete bool

	network   *Network
	change    map[int]Load    // by target
	uncertain map[int]float64 // by target
	coreMoved bool            // traffic changes its way through the core, on links that are not known
}

// After returns a target's load, unless that depends on the IGP.
func (r *Result) After(target int) (load Load, known bool) {
	if target >= len(r.Down) {
		return r.change[target], true
	}
	if r.Down[target] {
		return Load{}, true
	}
	l := &r.network.links[target]
	load = l.before.Plus(r.change[target])
	if load.Bits < 1e-9*l.before.Bits { // rounding, or samplers that disagree
		load = Load{}
	}
	return load, !l.internal || !r.coreMoved
}

// Doubt returns how much of what moves to a target is uncertain, in bit/s.
func (r *Result) Doubt(target int) float64 { return r.uncertain[target] }

// Fail reroutes the traffic that a failure touches. It calls each, unless that is nil, with every move.
func (n *Network) Fail(f Failure, each func(Move)) *Result { return n.fail(f, each, true) }

// fail skips the ways that are up, unless routes can go while their link stays.
func (n *Network) fail(f Failure, each func(Move), routesGo bool) *Result {
	s := n.scenario(f)
	r := &rerouter{scenario: s, intact: n.scenario(Failure{}), each: each, crossings: map[crossing]Load{}, Result: &Result{
		Down: s.linkDown, Shifts: map[Shift]Load{}, network: n, change: map[int]Load{}, uncertain: map[int]float64{},
		Matched: slices.Contains(s.linkDown, true) || slices.Contains(s.routerDown, true),
	}}
	touched := make([]bool, len(n.links))
	for i := range n.vias {
		if v := &n.vias[i]; routesGo && !v.ignored && (s.state(uint32(i)).gone || len(s.state(uint32(i)).links) < len(v.links)) {
			r.Matched = true
			for _, l := range v.links {
				touched[l] = true
			}
		}
	}
	for i := range n.links {
		l := &n.links[i]
		if s.linkDown[i] && !l.internal {
			r.Uncertain[Inbound] += n.Links[i].Inbound
			r.coreMoved = r.coreMoved || n.Links[i].Inbound > 0 && s.routerDown[l.router]
		}
		for _, w := range l.ways {
			switch down := s.linkDown[i] || routesGo && s.wayDown(&n.Ways[w], i); {
			case down:
				r.Matched = true
				r.reroute(w, true)
			case !l.internal && (touched[i] || f.Gone != nil):
				r.reroute(w, false)
			}
		}
	}
	r.loadCore()
	for shift, load := range r.Shifts {
		r.change[shift.From] = r.change[shift.From].Plus(load.Times(-1))
		r.change[shift.To] = r.change[shift.To].Plus(load)
	}
	return r.Result
}

type rerouter struct {
	*scenario
	*Result
	intact    *scenario
	each      func(Move)
	crossings map[crossing]Load // the change in what goes from one router to another

	lookup  lookup
	shares  []share
	entered []entry
}

// reroute moves the traffic of a way that is down, or else that of its destinations whose route is gone.
func (r *rerouter) reroute(i int, down bool) {
	w, l := &r.Ways[i], &r.links[r.Ways[i].Link]
	if l.internal && r.scenario.Down(facts(r.Links[w.Link].Exporter.Labels)) { // it counts where it leaves the network
		r.coreMoved = true
		return
	}
	r.Incomplete = r.Incomplete || len(w.Destinations) == 0 && w.Load.Bits > 0
	if down && r.keepNextHop(i) {
		return
	}
	r.lookup.way, r.lookup.router, r.lookup.inVRF = i, l.router, r.ways[i].table.rd != 0 || !r.ways[i].table.known
	for k := range w.Destinations {
		if d := &w.Destinations[k]; d.Addr.IsValid() {
			r.find(&r.lookup, netip.PrefixFrom(d.Addr, d.Addr.BitLen()))
			r.move(d, 1, down, Certain)
		} else {
			r.moveAS(d, down)
		}
	}
}

// keepNextHop moves a way to its next hop's other links, for which no route changes.
// It reports whether that settles the way, as it does any on an internal link.
func (r *rerouter) keepNextHop(i int) bool {
	w, l := &r.Ways[i], &r.links[r.Ways[i].Link]
	left := slices.DeleteFunc(slices.Clone(r.ways[i].links), func(link int) bool { return r.wayDown(w, link) })
	cause := Certain
	switch {
	case l.internal && len(left) == 0:
		left, cause, r.coreMoved = []int{r.unknown()}, IGP, true
	case len(left) == 0 || !l.internal && (r.Gone != nil || !slices.Contains(r.ways[i].links, w.Link)):
		return false
	case r.Links[left[0]].Provider != r.Links[w.Link].Provider:
		cause = Interface
	}
	for k := range w.Destinations {
		for _, target := range left {
			r.record(Move{w, &w.Destinations[k], target, w.Destinations[k].Load.Times(1 / float64(len(left))), cause})
		}
	}
	return true
}

func (r *rerouter) record(m Move) {
	shift := Shift{m.Way.Link, m.Target}
	r.Shifts[shift] = r.Shifts[shift].Plus(m.Load)
	if r.Uncertain[m.Cause] += m.Load.Bits; m.Cause != Certain {
		r.uncertain[m.Target] += m.Load.Bits
	}
	if r.each != nil {
		r.each(m)
	}
}

// carries reports whether a route is one that the lookup's traffic left by.
func (r *rerouter) carries(route *Route) bool {
	v, w := &r.vias[route.Source], &r.Ways[r.lookup.way]
	if !v.original || !slices.Contains(v.links, w.Link) {
		return false
	}
	if v.byHop && w.NextHop.IsValid() {
		return v.NextHop == w.NextHop
	}
	return v.NeighbourAS == w.NeighbourAS || w.NeighbourAS == 0
}

// losesRoute reports whether the route that the lookup's traffic took is gone.
func (r *rerouter) losesRoute() bool {
	for _, c := range r.lookup.covers {
		taken := r.candidates[:0]
		for _, route := range c.routes {
			if r.carries(route) {
				taken = append(taken, candidate{route, &r.vias[route.Source], r.lookup.router})
			}
		}
		if r.candidates = taken; len(taken) > 0 {
			return !slices.ContainsFunc(prefer(taken), func(t candidate) bool { return !r.gone(c.prefix, t.Route) })
		}
	}
	return false
}

// move reroutes a part of a destination's traffic, whose routes are in the lookup.
func (r *rerouter) move(d *Destination, part float64, down bool, cause Cause) {
	q, w := &r.lookup, &r.Ways[r.lookup.way]
	if !down && !r.losesRoute() {
		return
	}
	// If the routes do not explain where the traffic goes now, they may not tell where it goes next.
	r.shares = r.intact.forward(r.shares[:0], q, q.router, 1, false)
	if !slices.ContainsFunc(r.shares, func(s share) bool { return s.target == w.Link }) {
		cause = cause.or(Unexplained)
	}
	r.entered = r.entriesOf(r.entered[:0], q, d)
	for _, e := range r.entered {
		at := e.router
		if at == nowhere {
			at = q.router
		}
		r.shares = r.forward(r.shares[:0], q, at, part*e.weight, e.router == nowhere)
		for _, s := range r.shares {
			load := d.Load.Times(s.part)
			r.record(Move{w, d, s.target, load, cause.or(s.cause)})
			r.cross(e.router, q.router, s, load)
		}
	}
}

// maxPrefixesPerAS is how many of an AS's prefixes stand for it, where only the AS is known.
const maxPrefixesPerAS = 32

// moveAS reroutes traffic to an AS, as if it were even over the prefixes that the link has routes for.
func (r *rerouter) moveAS(d *Destination, down bool) {
	all := r.prefixesOf(d.AS)
	var sample, carried, best []netip.Prefix
	for i := range min(len(all), maxPrefixesPerAS) {
		p := all[i*len(all)/min(len(all), maxPrefixesPerAS)]
		r.find(&r.lookup, p)
		if sample = append(sample, p); slices.ContainsFunc(r.lookup.routes, r.carries) {
			carried = append(carried, p)
		}
		r.shares = r.intact.forward(r.shares[:0], &r.lookup, r.lookup.router, 1, false)
		if slices.ContainsFunc(r.shares, func(s share) bool { return s.target == r.Ways[r.lookup.way].Link }) {
			best = append(best, p)
		}
	}
	for _, prefixes := range [][]netip.Prefix{best, carried, sample} {
		for _, p := range prefixes {
			r.find(&r.lookup, p)
			r.move(d, 1/float64(len(prefixes)), down, ByAS)
		}
		if len(prefixes) > 0 {
			return
		}
	}
	if down {
		r.record(Move{&r.Ways[r.lookup.way], d, r.unknown(), d.Load, ByAS})
	}
}

type origin struct {
	as   uint32
	ipv6 bool
}

// prefixesOf returns the prefixes that an AS announces in the family of the lookup's way, in order.
func (r *rerouter) prefixesOf(as uint32) []netip.Prefix {
	if r.byOrigin == nil {
		r.byOrigin = map[origin][]netip.Prefix{}
		for p, first := range r.routes.index.AllSorted() {
			for route := range r.routes.from(first) {
				key := origin{route.OriginAS, p.Addr().Is6()}
				if list := r.byOrigin[key]; key.as != 0 && !r.vias[route.Source].ignored && (len(list) == 0 || list[len(list)-1] != p) {
					r.byOrigin[key] = append(list, p)
				}
			}
		}
	}
	return r.byOrigin[origin{as, r.Ways[r.lookup.way].IPv6}]
}
