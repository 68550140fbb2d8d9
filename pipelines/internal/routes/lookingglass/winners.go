package lookingglass

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// maxVRFs is how many VRFs, over all routers, one answer compares.
const maxVRFs = 256

// vrf is a table of one router, known by its name or else its distinguisher.
type vrf struct {
	name string
	rd   schemas.RD
}

// lookup is one kind of flow: that of an exporter, in a table.
type lookup struct {
	rib.Query
	router schemas.RouterID // zero for an exporter that has none
	own    bool             // the router has the VRF itself, and not only routes with its distinguisher
}

func (l lookup) inVRF() bool { return l.RD != 0 || !schemas.IsGlobalVRF(l.VRF) }

// noteVRF records the VRF of a change's peer.
func (s *snapshot) noteVRF(c change) {
	if c.Peer.Type == schemas.GlobalPeer || c.Peer.RD == 0 {
		return
	}
	if s.vrfs[c.router] == nil {
		s.vrfs[c.router] = map[schemas.RD]string{}
	}
	name := strings.TrimSuffix(strings.TrimSuffix(c.TableName, ".inet.0"), ".inet6.0")
	if schemas.IsGlobalVRF(name) {
		name = s.vrfs[c.router][c.Peer.RD]
	}
	s.vrfs[c.router][c.Peer.RD] = name
}

// routerLookups returns a lookup for each router whose routes served flows.
func (s *snapshot) routerLookups(q rib.Query) (all []lookup) {
	for id := range s.names {
		if !s.serves(id) {
			continue
		}
		q.Exporter = schemas.ExporterID{Site: strings.TrimSuffix(id.Site, schemas.ImportSuffix), Addr: id.Addr}
		if _, captured := s.names[schemas.RouterID{Site: id.Site + schemas.ImportSuffix, Addr: id.Addr}]; !captured || !s.imported {
			all = append(all, lookup{Query: q, router: id})
		}
	}
	slices.SortFunc(all, func(a, b lookup) int {
		return cmp.Or(cmp.Compare(a.router.Site, b.router.Site), a.router.Addr.Compare(b.router.Addr))
	})
	return all
}

// vrfLookups repeats each lookup in every VRF that may have a route. The likeliest come first:
// a router's own VRFs that hold a route, then its other VRFs, then the tables of VPN routes.
func (s *snapshot) vrfLookups(global []lookup) []lookup {
	routes := s.rib.Explain(rib.Query{Addr: global[0].Addr, Time: s.at, Imported: s.imported}).Candidates
	routes = slices.DeleteFunc(routes, func(c rib.Candidate) bool { return tableOf(c) == 0 })
	if len(routes) == 0 {
		return nil
	}
	tables := map[schemas.RouterID]map[schemas.RD]bool{{}: {}} // the zero router has them all
	for _, c := range routes {
		if tables[c.Router] == nil {
			tables[c.Router] = map[schemas.RD]bool{}
		}
		tables[c.Router][tableOf(c)], tables[schemas.RouterID{}][tableOf(c)] = true, true
	}
	var likely, others, vpn []lookup
	for _, l := range global {
		names := maps.Clone(s.vrfs[l.router])
		if names == nil {
			names = map[schemas.RD]string{}
		}
		for _, v := range s.config.VRFs {
			if rd := v.Distinguisher(); rd != 0 && appliesTo(v, l.Exporter.Addr) {
				names[rd] = cmp.Or(v.Name, names[rd])
			}
		}
		asked := map[vrf]bool{}
		for _, rd := range slices.Sorted(maps.Keys(names)) {
			v := vrf{rd: rd}
			if names[rd] != "" {
				v = vrf{name: names[rd]} // as a flow has it: Junos has a table of that name for each family
			}
			_, l.own = s.vrfs[l.router][rd]
			switch l.VRF, l.RD = v.name, v.rd; {
			case asked[v]:
			case tables[l.router][rd]:
				likely = append(likely, l)
			default:
				others = append(others, l)
			}
			asked[v] = true
		}
		for _, rd := range slices.Sorted(maps.Keys(tables[l.router])) {
			if _, named := names[rd]; !named {
				l.VRF, l.RD, l.own = "", rd, false
				vpn = append(vpn, l)
			}
		}
	}
	return slices.Concat(likely, others, vpn)
}

// appliesTo reports whether an entry of rib.vrfs is meant for an exporter.
func appliesTo(entry config.VRF, exporter netip.Addr) bool {
	return !entry.Subnet.IsValid() || entry.Subnet.Contains(exporter)
}

func tableOf(c rib.Candidate) schemas.RD {
	if c.Peer.Type != schemas.GlobalPeer {
		return cmp.Or(c.Peer.RD, c.Route.RD)
	}
	return c.Route.RD
}

// results merges what the lookups say of each route.
type results struct {
	*snapshot
	routes   []routeID // in the first lookup's order
	best     map[routeID]result
	imported map[routeOn]bool // the routes that one of a router's own VRFs can use
}

type routeOn struct {
	router schemas.RouterID
	route  routeID
}

type result struct {
	routeview.Candidate
	rank int
}

func idOf(c rib.Candidate) routeID { return routeID{c.Router, c.Peer.Key(), c.RIB, c.Family, c.Route} }

// take merges the candidates of one lookup. For each route it keeps the result of a lookup
// that chose it, or else that of its own router's lookup.
func (v *results) take(l lookup, e rib.Explanation, counts bool) {
	for _, c := range e.Candidates {
		rank := 1
		if c.Chosen && !counts {
			c.Chosen, c.Reason, rank = false, "in another VRF", 0
		}
		for _, better := range [...]bool{c.Chosen, c.Router == e.Router, c.Usable} {
			if rank *= 2; better && rank > 0 {
				rank++
			}
		}
		id := idOf(c)
		earlier, seen := v.best[id]
		if !seen {
			v.routes = append(v.routes, id)
		}
		if !seen || rank > earlier.rank {
			v.best[id] = result{v.candidate(c, e.Candidates), rank}
		}
		if c.Usable && l.own {
			v.imported[routeOn{l.router, id}] = true
		}
	}
}

// answer runs the lookups. With eachVRF, they include one for every VRF.
func (s *snapshot) answer(q routeview.Query, lookups []lookup, eachVRF bool) routeview.Answer {
	answer := routeview.Answer{Addr: q.Addr, At: q.At, Winners: []routeview.Winner{}, Candidates: []routeview.Candidate{}}
	v := results{s, nil, map[routeID]result{}, map[routeOn]bool{}}
	type winner struct {
		routeview.Winner
		route routeID
	}
	var winners []winner
	for _, l := range lookups {
		e := s.rib.Explain(l.Query)
		if q.NamesExporter() {
			answer.Exporter, answer.Site, answer.Router, answer.Match = l.Exporter.Addr, l.Exporter.Site, e.Router.Addr, string(e.Match)
		}
		won := len(e.Candidates) > 0 && e.Candidates[0].Chosen
		if won {
			c := e.Candidates[0]
			guessed := eachVRF && !l.inVRF() && tableOf(c) != 0 // that VRF has its own lookup
			claimed := eachVRF && l.inVRF() && !l.own && v.imported[routeOn{l.router, idOf(c)}]
			foreign := !q.NamesExporter() && l.inVRF() && l.router.Addr.IsValid() && c.Router != e.Router && !l.own
			won = !guessed && !claimed && !foreign
		}
		if v.take(l, e, won); won {
			w := routeview.Winner{Site: l.router.Site, Router: l.router.Addr, RouterName: s.names[l.router], RD: rdText(e.RD), Route: s.candidate(e.Candidates[0], e.Candidates)}
			if l.inVRF() {
				w.VRF = cmp.Or(l.VRF, s.vrfs[l.router][e.RD])
			}
			winners = append(winners, winner{w, idOf(e.Candidates[0])})
		}
	}
	// Default routes say least about an address, so they are listed last.
	slices.SortStableFunc(winners, func(a, b winner) int { return min(b.Route.Prefix.Bits(), 1) - min(a.Route.Prefix.Bits(), 1) })
	anyVRF := slices.ContainsFunc(lookups, lookup.inVRF)
	var order []routeID
	chosenFor := map[routeID][]string{}
	for _, w := range winners {
		if chosenFor[w.route] == nil {
			order = append(order, w.route)
		}
		answer.Winners, chosenFor[w.route] = append(answer.Winners, w.Winner), append(chosenFor[w.route], label(w.Winner, anyVRF))
	}
	slices.SortStableFunc(v.routes, func(a, b routeID) int { return b.route.Prefix.Bits() - a.route.Prefix.Bits() })
	for _, id := range append(order, slices.DeleteFunc(v.routes, func(id routeID) bool { return chosenFor[id] != nil })...) {
		c := v.best[id].Candidate
		c.ChosenFor = append(c.ChosenFor, chosenFor[id]...)
		answer.Candidates = append(answer.Candidates, c)
	}
	return answer
}

func label(w routeview.Winner, withTable bool) string {
	who := "exporters with no router"
	if w.Router.IsValid() {
		who = cmp.Or(w.RouterName, w.Router.String())
	}
	if withTable {
		return fmt.Sprintf("%s in %s", who, cmp.Or(w.VRF, w.RD, "the global table"))
	}
	return who
}

func rdText(rd schemas.RD) string {
	if rd == 0 {
		return ""
	}
	return rd.String()
}

func (s *snapshot) candidate(c rib.Candidate, among []rib.Candidate) routeview.Candidate {
	a := c.Attributes
	route := routeview.Candidate{
		Chosen: c.Chosen, ChosenFor: []string{}, Rejected: c.Rejected, Reason: c.Reason, Prefix: c.Route.Prefix, Stale: c.Stale,
		Site: c.Router.Site, Router: c.Router.Addr, RouterName: s.names[c.Router],
		Peer: c.Peer.Addr, PeerAS: c.Peer.AS, RIB: c.RIB.String(), Family: c.Family.String(), RD: rdText(cmp.Or(c.Route.RD, c.Peer.RD)), PathID: c.Route.PathID,
		NextHop: c.NextHop, OriginAS: c.OriginAS, ASPath: append([]uint32{}, a.ASPath...), LocalPref: a.LocalPref, MED: a.MED,
		Communities: texts(a.Communities), LargeCommunities: texts(a.LargeCommunities), RouteTargets: texts(c.Targets),
		Since: s.since[idOf(c)],
	}
	if end, ended := s.ended[c.Router]; ended {
		route.SessionEnded = end.Time().UTC()
	}
	s.validate(&route, c, among)
	return route
}
