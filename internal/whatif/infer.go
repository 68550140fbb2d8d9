package whatif

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/schemas"
)

// A backup link may carry no flow with its next hop. These rules find it all the same.

// neighbour is an AS beside a router.
type neighbour struct {
	router int
	as     uint32
}

// session is the key of a rule that ties BGP sessions together.
type session struct {
	neighbour
	rd   schemas.RD
	addr netip.Addr
	ipv6 bool
}

// clues is what the routes whose links are known say of the others.
type clues struct {
	*resolver
	hops      map[hop]bool        // the next hops of routes
	byLocal   map[session][]int   // by our address on a shared network
	byPeerID  map[session][]int   // by the peer's BGP id
	taken     map[session][]int   // the links of an AS's other sessions
	unclaimed map[session][]int   // the links of flows to an AS, whose next hop is no route's
	past      map[neighbour][]int // the links that led to an AS before
	described map[neighbour][]int
	arriving  map[neighbour][]int
	providers map[uint32]string
}

func (r *resolver) inferLinks() {
	c := clues{
		resolver: r, hops: map[hop]bool{}, byLocal: map[session][]int{}, byPeerID: map[session][]int{}, taken: map[session][]int{},
		unclaimed: map[session][]int{}, past: map[neighbour][]int{}, described: map[neighbour][]int{}, arriving: map[neighbour][]int{},
		providers: map[uint32]string{},
	}
	c.readRoutes()
	c.readLinks()
	for i := range r.vias {
		v := &r.vias[i]
		if v.ignored || v.byHop || v.NeighbourAS == 0 {
			continue
		}
		at := v.home
		if at == nowhere && v.Session != IBGP { // a Loc-RIB's route, or one with no next hop
			at = v.holder
		}
		if at == nowhere {
			continue
		}
		if v.links, v.guessed = c.infer(v, at); len(v.links) == 0 {
			v.provider = c.providers[v.NeighbourAS]
		} else if v.home == nowhere {
			v.home, v.original = at, true
		}
	}
}

// sharedNetwork returns the key of the network that a session runs over, if both ends are on one.
func (c *clues) sharedNetwork(v *via) (session, bool) {
	bits := 64
	if v.LocalAddr.Is4() {
		bits = 20 // the largest exchanges' networks
	}
	network, _ := v.LocalAddr.Prefix(bits)
	direct := v.Session == EBGP && network.Contains(v.Peer.Addr) && !v.LocalAddr.IsLinkLocalUnicast() &&
		v.LocalAddr != c.routers[v.home].Addr && v.LocalAddr != c.routes.Speakers[v.holder].ID.Addr
	return session{neighbour: neighbour{router: v.home}, rd: v.RD, addr: v.LocalAddr}, direct
}

func (c *clues) readRoutes() {
	for i := range c.vias {
		v := &c.vias[i]
		if !v.byHop {
			continue
		}
		at := neighbour{v.home, v.NeighbourAS}
		c.hops[hop{v.home, v.NextHop}] = true
		for _, l := range v.links {
			add(c.taken, session{neighbour: at, ipv6: v.IPv6}, l)
			if network, direct := c.sharedNetwork(v); direct {
				add(c.byLocal, network, l)
			}
			if (v.Session == EBGP || c.isDumpedPeer(v)) && v.Peer.BGPID.IsValid() {
				add(c.byPeerID, session{at, v.RD, v.Peer.BGPID, v.IPv6}, l)
			}
		}
	}
}

var asNumber = regexp.MustCompile(`(?i)\bASN?[ :-]?(\d+)\b`)

func (c *clues) readLinks() {
	for i, l := range c.links {
		if l.internal {
			continue
		}
		var ases []uint32
		for _, w := range l.ways {
			way := &c.Ways[w]
			if ases = listset.Add(ases, way.NeighbourAS); !c.hops[hop{l.router, way.NextHop}] {
				add(c.unclaimed, session{neighbour: neighbour{l.router, way.NeighbourAS}, rd: c.ways[w].table.rd}, i)
			}
		}
		if ases = slices.DeleteFunc(ases, func(as uint32) bool { return as == 0 }); len(ases) == 1 {
			c.providers[ases[0]] = c.Links[i].Provider
		}
		for _, as := range c.Links[i].PastNeighbours {
			add(c.past, neighbour{l.router, as}, i)
		}
		for _, found := range asNumber.FindAllStringSubmatch(c.Links[i].Description, -1) {
			if as, err := strconv.ParseUint(found[1], 10, 32); err == nil {
				add(c.described, neighbour{l.router, uint32(as)}, i)
			}
		}
		if len(ases) == 0 { // a neighbour's traffic may also come through another, whose link that then is
			for _, as := range c.Links[i].MainSources {
				add(c.arriving, neighbour{l.router, as}, i)
			}
		}
	}
}

// infer returns the links of routes whose next hop no flow has, and whether that is a guess.
func (c *clues) infer(v *via, router int) (links []int, guessed bool) {
	at := neighbour{router, v.NeighbourAS}
	if v.Session == EBGP || c.isDumpedPeer(v) {
		// IPv6 routes over a session on IPv4, or the routes of a route server.
		if links := c.carrying(hop{router, v.Peer.Addr}, v.RD, v.NeighbourAS, false); len(links) > 0 {
			return links, false
		}
	}
	// Flows have the IGP's next hop where the session runs between loopbacks, and rollups have none.
	if links := c.unclaimed[session{neighbour: at, rd: v.RD}]; len(links) > 0 {
		return links, false
	}
	if v.home != nowhere {
		if network, direct := c.sharedNetwork(v); direct && len(c.byLocal[network]) == 1 {
			return c.byLocal[network], false
		}
	}
	// A second session with an AS is not on the link of the first.
	taken := c.taken[session{neighbour: at, ipv6: v.IPv6}]
	for _, links := range [][]int{c.byPeerID[session{at, v.RD, v.Peer.BGPID, !v.IPv6}], c.past[at], c.described[at], c.arriving[at]} {
		links = slices.DeleteFunc(slices.Clone(links), func(l int) bool { return v.NextHop.IsValid() && slices.Contains(taken, l) })
		if len(links) > 0 {
			return links, true
		}
	}
	return nil, false
}
