// Package demo simulates a small provider's routers, which send real BMP and
// flows to a Weir on loopback.
package demo

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

const (
	seed      = 1
	tableSize = 20_000
	localAS   = 64496

	// FlowsPerSecond is how many flows are sampled. Some make several records.
	FlowsPerSecond = 1200
	// SamplingRate is that of NetFlow and IPFIX.
	SamplingRate = 4096

	// OverflowingFailure is a link whose backup is too slow: Example Hosting's in Amsterdam.
	OverflowingFailure = "out_if_name = et-0/0/6"

	samplesBothWays = schemas.NetFlow9 // Frankfurt's router samples each port at egress too
	hasLongTimeout  = schemas.IPFIX    // Amsterdam's reports a long flow only every longTimeout
	longTimeout     = 2 * time.Minute
)

// The values of a Link's Connectivity.
const (
	Transit  = "transit"
	PNI      = "pni"
	IX       = "ix"
	Customer = "customer"
	VPN      = "vpn"
	Core     = "core"
)

// Network is the simulated provider. It is the same on every run.
type Network struct {
	Routers   []*Router
	Remotes   []Remote // the Internet, busiest first
	Customers []Remote
	VPNs      [][2]Remote // the two offices of each, in a VRF of their own
	ASNames   map[uint32]string

	table    *routegen.Table
	transits []*Link
	core     [2]*Link // the ends of the link between Amsterdam and Frankfurt

	coreRouter *Router // on that link; nil where the system has one loopback address
	snmpPort   uint16
}

// Router is an exporter with a BMP session.
type Router struct {
	Name, Region string
	Addr         netip.Addr
	Links        []*Link
}

// Link is an interface, and the BGP peer at its other end.
type Link struct {
	Router       *Router
	Protocol     schemas.FlowType // of the flows that enter here
	Index        uint32
	Name         string
	Speed        uint32 // in Mbit/s
	Connectivity string
	Provider     string
	AS           uint32
	VRF          uint32 // its id in flows, or 0
}

// Remote is a prefix that has traffic.
type Remote struct {
	Prefix        netip.Prefix
	AS            uint32
	Country, City string
	Weight        float64 // its share of the traffic, against others in its list
	Links         []*Link // traffic uses one of these, at random
}

var (
	sites = []struct {
		code, region, exchange, transit string
		transitAS                       uint32
		protocol                        schemas.FlowType
		port                            string
	}{
		{"ams", "amsterdam", "AMS-IX", "Arelion", 1299, schemas.IPFIX, "et-0/0/%d"},
		{"fra", "frankfurt", "DE-CIX", "Cogent", 174, schemas.NetFlow9, "HundredGigE0/0/0/%d"},
		{"lon", "london", "LINX", "Lumen", 3356, schemas.SFlow5, "Ethernet%d/1"},
	}
	customers = []struct {
		name, role, v4, v6 string
		weight             float64
	}{
		{"Example Broadband", "residential", "100.64.0.0/16", "2001:db8:1000::/36", 5},
		{"Example Mobile", "mobile", "203.0.113.0/24", "2001:db8:2000::/36", 3},
		{"Example Hosting", "hosting", "198.51.100.0/24", "2001:db8:3000::/36", 2},
		{"Example University", "campus", "192.0.2.0/24", "2001:db8:4000::/36", 1},
	}
	// Both VPNs use the same addresses.
	vpns    = []string{"Example Bank", "Example Retail"}
	offices = [2]string{"10.1.0.0/16", "10.2.0.0/16"}

	places = [][2]string{
		{"US", "Ashburn"}, {"DE", "Frankfurt"}, {"NL", "Amsterdam"}, {"GB", "London"}, {"US", "San Jose"}, {"FR", "Paris"},
		{"IE", "Dublin"}, {"SE", "Stockholm"}, {"SG", "Singapore"}, {"JP", "Tokyo"}, {"BR", "São Paulo"},
	}
)

// NewNetwork builds the provider.
func NewNetwork() *Network {
	n := &Network{ASNames: map[uint32]string{localAS: "Example Transit"}}
	n.table = routegen.New(routegen.Config{Seed: seed, Prefixes: routegen.Prefixes(seed, tableSize), AttributeSets: tableSize / 8})
	direct, toCustomer := map[uint32][]*Link{}, make([][]*Link, len(customers))
	for i, site := range sites {
		r := n.addRouter(fmt.Sprintf("edge%d.%s", i+1, site.code), site.region)
		port := 0
		add := func(connectivity, provider string, as, speed uint32) *Link {
			port++
			l := &Link{r, site.protocol, uint32(100*(i+1) + port), fmt.Sprintf(site.port, port), speed, connectivity, provider, as, 0}
			r.Links = append(r.Links, l)
			return l
		}
		n.transits = append(n.transits, add(Transit, site.transit, site.transitAS, 100_000))
		n.ASNames[site.transitAS] = site.transit
		// The busiest networks peer privately, the next ones at an exchange, and
		// the rest come over transit.
		private, public := routegen.Popular[i], routegen.Popular[len(sites)+i]
		direct[private.AS] = []*Link{add(PNI, private.Name, private.AS, 100_000)}
		direct[public.AS] = []*Link{add(IX, site.exchange, public.AS, 40_000)}
		for c, customer := range customers {
			if site.code != "fra" || customer.role != "hosting" { // which is reached over the core link
				speed := uint32(100_000)
				if site.code == "lon" && customer.role == "hosting" { // too slow to take over from Amsterdam
					speed = 10_000
				}
				toCustomer[c] = append(toCustomer[c], add(Customer, customer.name, customerAS(c), speed))
			}
		}
		if i < len(n.core) {
			n.core[i] = add(Core, "Example Transit", localAS, 400_000)
		}
		if i == 0 {
			n.addVPNs(add)
		}
	}
	for c, customer := range customers {
		n.ASNames[customerAS(c)] = customer.name
		for _, prefix := range []string{customer.v4, customer.v6} {
			place := places[1+c%len(sites)]
			n.Customers = append(n.Customers, Remote{netip.MustParsePrefix(prefix), customerAS(c), place[0], place[1], customer.weight, toCustomer[c]})
		}
	}
	n.addRemotes(direct)
	n.addCoreRouter()
	return n
}

func (n *Network) addVPNs(addLink func(connectivity, provider string, as, speed uint32) *Link) {
	for v, name := range vpns {
		as := 64510 + uint32(v)
		var vpn [2]Remote
		for i, prefix := range offices {
			l := addLink(VPN, name, as, 10_000)
			l.VRF = 2 + uint32(v) // routers number the global table 0 or 1
			vpn[i] = Remote{netip.MustParsePrefix(prefix), as, "NL", "Amsterdam", 1, []*Link{l}}
		}
		n.VPNs, n.ASNames[as] = append(n.VPNs, vpn), name
	}
}

// attached lists the customers' and the VPNs' prefixes.
func (n *Network) attached() []Remote {
	all := slices.Clone(n.Customers)
	for _, vpn := range n.VPNs {
		all = append(all, vpn[:]...)
	}
	return all
}

// network is how the operator describes one of those.
func (n *Network) network(r *Remote) *schemas.Network {
	role := VPN
	if r.Links[0].VRF == 0 {
		role = customers[r.AS-customerAS(0)].role
	}
	return &schemas.Network{Name: n.ASNames[r.AS], Role: role, Site: r.City, Tenant: n.ASNames[r.AS]}
}

// rd is the distinguisher of the link's VRF, or 0.
func (l *Link) rd() schemas.RD {
	if l.VRF == 0 {
		return 0
	}
	return schemas.RD(localAS)<<32 | schemas.RD(l.VRF)
}

func (l *Link) boundary() string {
	if l.Connectivity == Core {
		return "internal"
	}
	return "external"
}

func customerAS(i int) uint32 { return 64500 + uint32(i) }

// addRouter gives each router a loopback address of its own. Where the system
// has only 127.0.0.1, as macOS does, one router gets all the links.
func (n *Network) addRouter(name, region string) *Router {
	addr := netip.AddrFrom4([4]byte{127, 0, 0, byte(11 + len(n.Routers))})
	if conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: addr.AsSlice()}); err == nil {
		conn.Close()
	} else if addr = netip.AddrFrom4([4]byte{127, 0, 0, 1}); len(n.Routers) > 0 {
		return n.Routers[0]
	}
	n.Routers = append(n.Routers, &Router{Name: name, Region: region, Addr: addr})
	return n.Routers[len(n.Routers)-1]
}

// addRemotes ranks the well-known networks first, and a sample of the table as
// the long tail.
func (n *Network) addRemotes(direct map[uint32][]*Link) {
	add := func(prefix netip.Prefix, as uint32, weight float64) {
		links, place := direct[as], places[(int(as)+len(n.Remotes))%len(places)]
		if links == nil {
			links = n.transits
		}
		n.Remotes = append(n.Remotes, Remote{prefix, as, place[0], place[1], weight, links})
	}
	zipf := func(rank int) float64 { return math.Pow(float64(rank+2), -1.1) }
	for rank, network := range routegen.Popular {
		n.ASNames[network.AS] = network.Name
		for _, prefix := range network.Prefixes {
			add(prefix, network.AS, zipf(rank)/float64(len(network.Prefixes)))
		}
	}
	for i := range n.table.Prefixes {
		if as := n.table.OriginAS(i); n.ASNames[as] == "" {
			n.ASNames[as] = fmt.Sprintf("Made-up Network %d", len(n.ASNames))
		}
	}
	known := slices.Clone(n.Remotes)
	for i := 0; i < len(n.table.Prefixes); i += 20 {
		prefix := n.table.Prefixes[i]
		if !slices.ContainsFunc(known, func(r Remote) bool { return r.Prefix.Overlaps(prefix) }) {
			add(prefix, n.table.OriginAS(i), zipf(len(n.Remotes)))
		}
	}
}

// Description is the interface's, in a style that operators use.
func (l *Link) Description() string {
	return fmt.Sprintf("%s: %s (AS%d)", l.Connectivity, l.Provider, l.AS)
}

// NextHop is the peer's address in the family of a prefix.
func (l *Link) NextHop(prefix netip.Prefix) netip.Addr {
	if prefix.Addr().Is4() {
		return netip.AddrFrom4([4]byte{198, 18, byte(l.Index / 100), byte(l.Index % 100)})
	}
	return netip.MustParseAddr(fmt.Sprintf("2001:db8:ffff::%d", l.Index))
}
