// Package routegen makes plausible routing tables from a seed, and speaks them
// as BMP, for the demo, tests and benchmarks.
package routegen

import (
	"iter"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// Config describes a table.
type Config struct {
	Seed     uint64
	Prefixes []netip.Prefix
	// AttributeSets is about how many distinct sets each peer announces. The
	// default is one for seven prefixes, as on the Internet.
	AttributeSets int
}

// Table is a list of prefixes, each with an origin. Every peer reaches that
// origin by a path of its own.
type Table struct {
	Prefixes []netip.Prefix

	seed    uint64
	origins []uint32 // by prefix
	groups  []group
}

// group is the prefixes that share their attributes.
type group struct {
	origin   uint32
	popular  bool
	prefixes []int32
}

// transits are large carriers, which most paths cross.
var transits = []uint32{3356, 1299, 174, 2914, 6939, 3257, 6762, 6453, 6461, 3491, 5511, 3320}

// New assigns origins. As on the Internet, neighbouring prefixes tend to share
// one, and a few origins have many prefixes.
func New(c Config) *Table {
	rng := rand.New(rand.NewPCG(c.Seed, 2))
	sets := c.AttributeSets
	if sets <= 0 {
		sets = len(c.Prefixes)/7 + 1
	}
	t := &Table{Prefixes: c.Prefixes, seed: c.Seed, origins: make([]uint32, len(c.Prefixes))}
	popular, ordinary, current := map[uint32]int{}, []int{}, 0
	for i, p := range c.Prefixes {
		var g int
		if as := popularAS(p); as != 0 {
			if _, ok := popular[as]; !ok {
				popular[as] = len(t.groups)
				t.groups = append(t.groups, group{origin: as, popular: true})
			}
			g = popular[as]
		} else {
			switch {
			case len(ordinary) == 0 || rng.IntN(len(c.Prefixes)-i) < sets-len(t.groups):
				current = len(t.groups)
				t.groups, ordinary = append(t.groups, group{origin: randomAS(rng, sets/2+1)}), append(ordinary, current)
			case rng.IntN(4) == 0:
				current = ordinary[skewed(rng, len(ordinary))]
			}
			g = current
		}
		t.origins[i] = t.groups[g].origin
		t.groups[g].prefixes = append(t.groups[g].prefixes, int32(i))
	}
	return t
}

// skewed returns a number below n, more often a small one.
func skewed(rng *rand.Rand, n int) int { return rng.IntN(1 + rng.IntN(n)) }

// randomAS returns one of n public four-byte AS numbers.
func randomAS(rng *rand.Rand, n int) uint32 { return 196608 + uint32(skewed(rng, n)) }

// OriginAS returns the AS that announces Prefixes[i].
func (t *Table) OriginAS(i int) uint32 { return t.origins[i] }

// maxRoutes keeps an UPDATE within BGP's 4,096 bytes.
const maxRoutes = 200

// Updates yields a peer's announcements of the whole table, post-policy (or as
// a Loc-RIB, if the peer is one) and with no time. The caller may change and
// keep them. A family with no valid next hop is left out.
func (t *Table) Updates(peer schemas.Peer, nextHop4, nextHop6 netip.Addr) iter.Seq[*schemas.RouteUpdate] {
	return func(yield func(*schemas.RouteUpdate) bool) {
		rng := rand.New(rand.NewPCG(t.seed, uint64(peer.AS)))
		template := schemas.RouteUpdate{Action: schemas.Announce, Peer: peer, RIB: schemas.AdjInPost}
		if peer.Type == schemas.LocRIBPeer {
			template.RIB = schemas.LocRIB
		}
		for _, g := range t.groups {
			template.Attributes = g.attributes(rng, peer)
			for _, family := range []schemas.Family{schemas.IPv4Unicast, schemas.IPv6Unicast} {
				template.Family, template.NextHop = family, nextHop4
				if family == schemas.IPv6Unicast {
					template.NextHop = nextHop6
				}
				for routes := range slices.Chunk(t.routes(g, family), maxRoutes) {
					u := template
					if u.Routes = routes; u.NextHop.IsValid() && !yield(&u) {
						return
					}
				}
			}
		}
	}
}

func (t *Table) routes(g group, family schemas.Family) []schemas.NLRI {
	var routes []schemas.NLRI
	for _, i := range g.prefixes {
		if p := t.Prefixes[i]; p.Addr().Is4() == (family == schemas.IPv4Unicast) {
			routes = append(routes, schemas.NLRI{Prefix: p})
		}
	}
	return routes
}

// attributes makes a path of about 4.5 hops, with about 4 communities.
func (g group) attributes(rng *rand.Rand, peer schemas.Peer) *schemas.Attributes {
	a := &schemas.Attributes{LocalPref: 100}
	through := func(as uint32) {
		if as != 0 && as != g.origin && !slices.Contains(a.ASPath, as) {
			a.ASPath = append(a.ASPath, as)
		}
	}
	if peer.Type != schemas.LocRIBPeer { // there, the AS is the router's own
		through(peer.AS)
	}
	transit := transits[skewed(rng, len(transits))]
	if !g.popular { // popular networks peer with everyone
		through(transit)
		for range rng.IntN(3) {
			through(randomAS(rng, 5000))
		}
	}
	a.ASPath = append(a.ASPath, g.origin)
	if !g.popular && rng.IntN(6) == 0 {
		a.ASPath = append(a.ASPath, slices.Repeat([]uint32{g.origin}, 1+rng.IntN(4))...)
	}
	a.PathLength = uint16(len(a.ASPath))
	for i := range uint32(1 + rng.IntN(7)) {
		a.Communities = append(a.Communities, schemas.Community(transit<<16|1000*i+uint32(skewed(rng, 200))))
	}
	if rng.IntN(8) == 0 {
		a.LargeCommunities = []schemas.LargeCommunity{{Global: g.origin, Local1: 1, Local2: rng.Uint32N(50)}}
	}
	if rng.IntN(8) == 0 {
		a.Origin = 2
	}
	if rng.IntN(4) == 0 {
		a.MED = 10 * rng.Uint32N(100)
	}
	return a
}
