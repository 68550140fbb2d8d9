package whatif

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/schemas"
)

// nowhere stands for a router that is not known.
const nowhere = -1

// via is where a source's routes leave the network.
type via struct {
	*Source
	holder int // the router that reported them
	home   int // the router at which they leave, or nowhere
	// original marks routes of home's own. The others are copies of such routes, passed on by iBGP.
	original bool
	ignored  bool
	links    []int
	byHop    bool // the links are those of flows with this next hop
	guessed  bool
	provider string // where it has no links: that of other sessions with its AS
	target   int    // where it has no links
}

// way is what follows from a Way's routes.
type way struct {
	table *table
	home  int   // for a way into the core, the router that it leads to, or nowhere
	links []int // all that carry its next hop
}

// table is the routes that the traffic of a VRF can take.
type table struct {
	rd       schemas.RD
	known    bool
	exporter *Exporter
	vrf      schemas.VRF
	imports  map[uint32]bool // by source, as far as asked
}

func (n *Network) holds(t *table, source uint32) bool {
	v := &n.vias[source]
	if v.ignored || !t.known {
		return false
	}
	if t.rd == 0 || v.RD == 0 {
		return t.rd == v.RD
	}
	held, asked := t.imports[source]
	if !asked {
		held = n.routes.Matcher.Imports(t.exporter, t.vrf, int(source))
		t.imports[source] = held
	}
	return held
}

// hop is a next hop on a router.
type hop struct {
	router int
	addr   netip.Addr
}

// resolver holds the indexes that tie routes to links.
type resolver struct {
	*Network
	owners      map[netip.Addr][]int   // the routers that have an address
	carried     map[hop][]int          // the ways to a next hop
	edgeHops    map[netip.Addr][]int   // the routers that send to it by a link that is not internal
	neighbour   map[netip.Addr][]int   // the routers that have it as the next hop of eBGP routes
	tablesOf    map[hop][]schemas.RD   // in which it is a next hop, apart from iBGP
	dumped      []int                  // the routers whose own tables are in the MRT files
	peerRouters map[schemas.Peer][]int // the routers that send to each peer of those files
}

func (n *Network) resolve() {
	r := resolver{
		Network: n, owners: map[netip.Addr][]int{}, carried: map[hop][]int{}, edgeHops: map[netip.Addr][]int{},
		neighbour: map[netip.Addr][]int{}, tablesOf: map[hop][]schemas.RD{},
	}
	r.addRouters()
	r.addSources()
	r.addWays()
	r.readDumps()
	for i := range n.vias {
		r.findHome(&n.vias[i])
	}
	r.findCore()
	r.findLinks()
}

func add[K, V comparable](m map[K][]V, key K, value V) { m[key] = listset.Add(m[key], value) }

// addRouters makes a router of each speaker, in their order, and of each exporter that has none.
func (r *resolver) addRouters() {
	for i, s := range r.routes.Speakers {
		e := &Exporter{ExporterID: schemas.ExporterID(s.ID), Name: s.Name}
		e.Labels = Labels{"site": e.Site, "exporter": addressText(e.Addr), "exporter_name": e.Name}
		r.routers = append(r.routers, router{Exporter: e, as: s.AS, meshed: s.IBGP})
		for _, addr := range s.Addresses {
			add(r.owners, addr, i)
		}
	}
	places := map[*Exporter]int{}
	for _, l := range r.Links {
		i, seen := places[l.Exporter]
		if !seen {
			var matched bool
			if i, matched = r.routes.Matcher.Speaker(l.Exporter); !matched {
				i, r.routers = len(r.routers), append(r.routers, router{})
			}
			at := &r.routers[i]
			if len(at.exporters) == 0 || slices.Contains(r.owners[l.Exporter.Addr], i) {
				at.Exporter = l.Exporter
			}
			places[l.Exporter], at.exporters = i, append(at.exporters, l.Exporter)
			add(r.owners, l.Exporter.Addr, i)
		}
		r.links = append(r.links, link{router: i, internal: l.Boundary == "internal"})
	}
	delete(r.owners, netip.Addr{})
}

func addressText(a netip.Addr) string {
	if !a.IsValid() {
		return ""
	}
	return a.String()
}

func (r *resolver) addSources() {
	r.vias = make([]via, len(r.routes.Sources))
	for i := range r.vias {
		s := &r.routes.Sources[i]
		if r.vias[i] = (via{Source: s, holder: s.Speaker, home: nowhere, ignored: !s.Usable}); !s.Usable {
			continue
		}
		holder := &r.routers[s.Speaker]
		holder.speaks, holder.meshed = true, holder.meshed || s.Session == IBGP
		if s.NextHop.IsValid() && s.Session != IBGP {
			add(r.tablesOf, hop{s.Speaker, s.NextHop}, s.RD)
		}
		if s.NextHop.IsValid() && s.Session == EBGP {
			add(r.neighbour, s.NextHop, s.Speaker)
		}
	}
}

func (r *resolver) addWays() {
	type key struct {
		*Exporter
		schemas.VRF
	}
	tables := map[key]*table{}
	tableOf := func(e *Exporter, v schemas.VRF) *table {
		if tables[key{e, v}] == nil {
			t := &table{exporter: e, vrf: v, imports: map[uint32]bool{}}
			t.rd, t.known = r.routes.Matcher.Table(e, v)
			tables[key{e, v}] = t
		}
		return tables[key{e, v}]
	}
	for i, w := range r.Ways {
		l, e := &r.links[w.Link], r.Links[w.Link].Exporter
		l.before, l.ways = l.before.Plus(w.Load), append(l.ways, i)
		t, to := tableOf(e, w.VRF), hop{l.router, w.NextHop}
		// Many exporters name no VRF, or only a number. The next hop may tell which it is.
		if rds := r.tablesOf[to]; len(rds) == 1 && (!t.known || t.rd != rds[0]) && (!t.known || t.rd == 0 || rds[0] == 0) {
			t = tableOf(e, schemas.VRF{RD: rds[0]})
		}
		if r.ways = append(r.ways, way{table: t, home: nowhere}); !w.NextHop.IsValid() {
			continue
		}
		if r.carried[to] = append(r.carried[to], i); !l.internal {
			add(r.edgeHops, w.NextHop, l.router)
		}
	}
}

// other returns a router of a list besides one, from the same site if it can, since sites may use the same addresses.
func (r *resolver) other(list []int, besides int) int {
	found := nowhere
	for _, i := range list {
		if i != besides && (found == nowhere || r.routers[i].Site == r.routers[besides].Site) {
			found = i
		}
	}
	return found
}

// findHome finds the router at which a source's routes leave the network.
func (r *resolver) findHome(v *via) {
	if v.ignored {
		return
	}
	owner, peering, sending := r.other(r.owners[v.NextHop], v.holder), r.other(r.neighbour[v.NextHop], v.holder), r.other(r.edgeHops[v.NextHop], v.holder)
	sends := slices.Contains(r.edgeHops[v.NextHop], v.holder)
	switch {
	case v.Session == EBGP:
		v.home = v.holder
	case owner != nowhere:
		v.home = owner
	case v.Session != IBGP && (sends || slices.Contains(r.neighbour[v.NextHop], v.holder)):
		v.home = v.holder
	case peering != nowhere:
		v.home = peering
	case sends:
		v.home = v.holder
	default:
		v.home = sending
	}
	if v.home == nowhere && r.isDumpedPeer(v) {
		v.home = r.dumpedHome(v)
	}
	// A file may be a stranger's table. Its routes count only where flows tie them to a router of ours.
	if v.ignored = r.fromFile(v) && (v.home == nowhere || r.routers[v.home].speaks); v.ignored {
		return
	}
	// Where a router reports no routes, the copies that others hold stand in for them.
	v.original = v.home == v.holder || v.home != nowhere && !r.routers[v.home].speaks
	seen, by := bestOnly, v.holder
	switch {
	case r.isDumpedPeer(v) && slices.Contains(r.dumped, v.home):
		seen, by = prePolicy, v.home
	case v.home != v.holder && v.original:
		by = v.home
	case v.RIB == schemas.AdjInPre:
		seen = prePolicy
	case v.RIB == schemas.AdjInPost || v.AddPath:
		seen = allAccepted
	}
	known := &r.routers[by].views[bit(v.RD != 0)][bit(v.IPv6)]
	*known = max(*known, seen)
}

// findCore finds the ways that lead to our other routers, and takes a link with no boundary for internal if most of its traffic does.
func (r *resolver) findCore() {
	leadsTo := map[hop]int{}
	for _, v := range r.vias {
		if !v.ignored && v.home != v.holder && v.home != nowhere {
			leadsTo[hop{v.holder, v.NextHop}] = v.home
		}
	}
	for i := range r.links {
		l, inward := &r.links[i], 0.0
		for _, w := range l.ways {
			home, found := leadsTo[hop{l.router, r.Ways[w].NextHop}]
			if !found {
				home = r.other(r.owners[r.Ways[w].NextHop], l.router)
			}
			if r.ways[w].home = home; home != nowhere {
				inward += r.Ways[w].Load.Bits
			}
		}
		l.internal = l.internal || r.Links[i].Boundary == "" && inward > l.before.Bits/2
		if at := &r.routers[l.router]; l.internal {
			at.core, at.meshed = append(at.core, i), true
		} else {
			at.edge = append(at.edge, i)
		}
	}
}

// strayShare is the least of a next hop's traffic, against its busiest link's, that
// makes another link one of its own. Less is flows that met a route change.
const strayShare = 0.05

// carrying returns the links by which a router sends to a next hop in a table.
// Neighbours on different links may have the same link-local address, so there the AS must fit too.
func (r *resolver) carrying(to hop, rd schemas.RD, as uint32, internal bool) (links []int) {
	loads, most := map[int]float64{}, 0.0
	for _, i := range r.carried[to] {
		w, t := &r.Ways[i], r.ways[i].table
		if t.rd == rd && t.known && r.links[w.Link].internal == internal && (!to.addr.IsLinkLocalUnicast() || w.NeighbourAS == as) {
			loads[w.Link] += w.Load.Bits
			most = max(most, loads[w.Link])
		}
	}
	for l, load := range loads {
		if load >= most*strayShare {
			links = append(links, l)
		}
	}
	slices.Sort(links)
	return links
}

func (r *resolver) findLinks() {
	for i, w := range r.Ways {
		r.ways[i].links = r.carrying(hop{r.links[w.Link].router, w.NextHop}, r.ways[i].table.rd, w.NeighbourAS, r.links[w.Link].internal)
	}
	for i := range r.vias {
		if v := &r.vias[i]; !v.ignored && v.home != nowhere {
			if v.links = r.carrying(hop{v.home, v.NextHop}, v.RD, v.NeighbourAS, false); len(v.links) == 0 && v.Session == EBGP {
				v.links = r.carrying(hop{v.home, v.NextHop}, v.RD, v.NeighbourAS, true) // a network of several ASes
			}
			v.byHop = len(v.links) > 0
			// One next hop is not behind two providers. These flows had theirs from the RIB.
			v.guessed = slices.ContainsFunc(v.links, func(l int) bool { return r.Links[l].Provider != r.Links[v.links[0]].Provider })
		}
	}
	r.inferLinks()
	targets := map[Target]int{}
	for i := range r.vias {
		v := &r.vias[i]
		if v.ignored || len(v.links) > 0 {
			continue
		}
		at := v.home
		if at == nowhere {
			at = v.holder
		}
		t := Target{UnknownLink, r.routers[at].Exporter, v.NextHop, v.NeighbourAS}
		if v.target = cmp.Or(targets[t], len(r.Targets)); v.target == len(r.Targets) {
			targets[t], r.Targets = v.target, append(r.Targets, t)
		}
	}
}
