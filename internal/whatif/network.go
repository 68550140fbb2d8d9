// Package whatif works out where traffic would go if links, peers, routers or
// routes were gone. It does no I/O. docs/reference/whatif.md has its rules.
//
// It starts from the traffic that was measured, and moves only what loses its way.
// So a link that a failure does not touch keeps its load, whatever the routes say.
//
// The code uses these terms:
//
//   - A way is the traffic that leaves by one link for one next hop.
//   - A source is a set of routes with the same router, peer, table and next hop. Its
//     via says by which router (its home) and links those routes leave the network.
//   - A route is an original on its home, and a copy where iBGP has passed it on.
//   - A target is where traffic ends up: a link, a next hop on an unknown link, unreachable or unknown.
package whatif

import (
	"net/netip"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// Load is a rate in bit/s: of IP packets, and of what they take on the wire.
type Load struct{ Bits, Wire float64 }

// Plus returns the sum of two loads.
func (l Load) Plus(m Load) Load { return Load{l.Bits + m.Bits, l.Wire + m.Wire} }

// Times returns a share of the load.
func (l Load) Times(share float64) Load { return Load{l.Bits * share, l.Wire * share} }

// Labels are the values of some of a flow's columns, by their names.
type Labels map[string]string

// Exporter is a router that sends flows.
type Exporter struct {
	schemas.ExporterID
	Name   string
	Labels Labels // site, and the columns that start with exporter
}

// Link is an exporter's interface.
type Link struct {
	Exporter *Exporter
	Index    uint32 // 0 if the flows name none
	Name     string
	Provider string
	Boundary string
	Speed    float64 // in bit/s; 0 if unknown
	Labels   Labels  // the columns that start with out_if

	Description string
	Inbound     float64 // what arrives by it, in bit/s
	// PastNeighbours are the ASes that it has led to lately.
	PastNeighbours []uint32
	// MainSources are the ASes whose traffic enters its router mostly by it.
	MainSources []uint32
}

// ToCustomer reports whether the link has the connectivity customer.
func (l *Link) ToCustomer() bool {
	return strings.EqualFold(l.Labels["out_if_connectivity"], "customer")
}

// Way is the traffic that leaves by a link for one next hop.
type Way struct {
	Link        int // its place in Traffic.Links
	NextHop     netip.Addr
	NeighbourAS uint32
	VRF         schemas.VRF
	IPv6        bool
	FromCore    bool // it reached this router over an internal link
	Load        Load
	// Destinations add up to Load. They may be left out where nothing fails.
	Destinations []Destination
}

// Destination is a part of a way's traffic that follows one route.
type Destination struct {
	Addr      netip.Addr // one of its addresses; not valid if only the AS is known
	Load      Load
	AS        uint32
	PrefixLen int16 // of the route that it had, or -1
}

// The longest prefixes that providers accept. Addresses within one take the same routes.
const (
	BlockLen4 = 24
	BlockLen6 = 48
)

func (d *Destination) block() netip.Prefix {
	bits := BlockLen6
	if d.Addr.Is4() {
		bits = BlockLen4
	}
	p, _ := d.Addr.Prefix(max(bits, min(int(d.PrefixLen), d.Addr.BitLen())))
	return p
}

// Prefix returns the prefix of the route that the traffic had, or else its block.
// It is not valid if only the AS is known.
func (d *Destination) Prefix() netip.Prefix {
	if p, err := d.Addr.Prefix(int(d.PrefixLen)); err == nil {
		return p
	}
	return d.block()
}

// Traffic is what left each link of each router.
type Traffic struct {
	Links []Link
	Ways  []Way
}

// Multipath says which equal paths a router shares traffic among.
type Multipath string

// The settings.
const (
	MultipathAssumed Multipath = ""        // as MultipathOn, and that traffic is uncertain
	MultipathOn      Multipath = "on"      // all of them
	MultipathSameAS  Multipath = "same-as" // those from the winner's neighbouring AS
	MultipathOff     Multipath = "off"     // none: the lowest BGP id wins
)

// Outcome says what becomes of traffic.
type Outcome string

// The outcomes.
const (
	Forwarded   Outcome = "forwarded"    // it leaves by a link
	UnknownLink Outcome = "unknown_link" // it has a route, whose interface is not known
	Unreachable Outcome = "unreachable"  // no route is left
	Unknown     Outcome = "unknown"      // its way is not among the routes that Weir has
)

// Target is a place that traffic can end up in.
type Target struct {
	Outcome Outcome

	// For UnknownLink: the router, and the route's next hop and first AS.
	Exporter    *Exporter
	NextHop     netip.Addr
	NeighbourAS uint32
}

// view is how much a router tells of its routes. A later one tells more.
type view uint8

const (
	noRoutes view = iota
	bestOnly
	prePolicy
	allAccepted
)

// router is an exporter, a speaker, or both.
type router struct {
	*Exporter
	// exporters are all that take its routes as their own. An alias can give it several.
	exporters []*Exporter
	speaks    bool
	as        uint32
	meshed    bool       // it can send traffic to our other routers
	views     [2][2]view // by whether in a VRF, then by whether IPv6
	edge      []int      // its links that leave the network
	core      []int      // its internal ones
}

// link is what follows from a Link's traffic and routes.
type link struct {
	router   int
	internal bool
	before   Load
	ways     []int
}

// Network is traffic and routes, tied together. It is not safe for concurrent use.
type Network struct {
	Traffic
	// Targets starts with one for each link, in their order.
	Targets []Target

	routes    *Routes
	multipath Multipath
	routers   []router
	links     []link
	ways      []way
	vias      []via // by source

	entries  map[netip.Prefix][]entry
	byOrigin map[origin][]netip.Prefix
}

// New ties traffic to routes.
func New(t Traffic, routes *Routes, multipath Multipath) *Network {
	n := &Network{Traffic: t, routes: routes, multipath: multipath}
	for range t.Links {
		n.Targets = append(n.Targets, Target{Outcome: Forwarded})
	}
	n.Targets = append(n.Targets, Target{Outcome: Unreachable}, Target{Outcome: Unknown})
	n.resolve()
	n.indexEntries()
	return n
}

func (n *Network) unreachable() int { return len(n.Links) }
func (n *Network) unknown() int     { return len(n.Links) + 1 }

// Before returns a link's load with nothing down.
func (n *Network) Before(link int) Load { return n.links[link].before }

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
