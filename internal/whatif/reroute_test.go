package whatif

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

// Each case starts with 60 to 20.1.1.1 on A1. The other links have 1 each, to another prefix.
const (
	failing = "route A 20.1.0.0/16 1 10 pref=500; flow A1 1 10 20.1.1.1 60;"
	a2      = "route A 30.2.0.0/16 2 20; flow A2 2 20 30.2.0.1 1;"
	a3      = "route A 30.3.0.0/16 3 30; flow A3 3 30 30.3.0.1 1;"
	b1      = "route B 30.4.0.0/16 4 40; flow B1 4 40 30.4.0.1 1;"
	c1      = "route C 30.5.0.0/16 5 50; flow C1 5 50 30.5.0.1 1;"
	coreAB  = "link A9 internal; link B9 internal;"
	ibgp    = "route A 30.4.0.0/16 B 40 ibgp;"
)

func TestFail(t *testing.T) {
	for _, tc := range []struct{ name, network, down, want string }{
		{"no route left", a2, "", "A2=1 unreachable=60"},
		{"local preference", a2 + a3 + "route A 20.1.0.0/16 2 20; route A 20.1.0.0/16 3 30,9,9 pref=200", "", "A2=1 A3=61"},
		{"path length", a2 + a3 + "route A 20.1.0.0/16 2 20,9; route A 20.1.0.0/16 3 30,9,9", "", "A2=61 A3=1"},
		{"origin", a2 + a3 + "route A 20.1.0.0/16 2 20 origin=2; route A 20.1.0.0/16 3 30", "", "A2=1 A3=61"},
		{"MED within an AS", a2 + "flow A3 3 20 30.3.0.1 1; route A 20.1.0.0/16 2 20 med=9; route A 20.1.0.0/16 3 20 med=5", "", "A2=1 A3=61"},
		{"equal paths, whatever the MED between ASes", a2 + a3 + "route A 20.1.0.0/16 2 20 med=9; route A 20.1.0.0/16 3 30", "", "A2=31 A3=31 (multipath 60)"},
		{"longest covering prefix", a2 + a3 + "route A 0.0.0.0/0 2 20 pref=900; route A 20.0.0.0/8 3 30", "", "A2=1 A3=61"},
		{"rejected route", a2 + a3 + "route A 20.1.0.0/16 2 20 rejected; route A 0.0.0.0/0 3 30", "", "A2=1 A3=61"},
		{"our own aggregate", a2 + "route A 20.0.0.0/8 - 0 loc; route A 0.0.0.0/0 2 20", "", "A2=1 unreachable=60"},
		{"pre-policy route", "flow A2 2 20 30.2.0.1 1; route A 20.1.0.0/16 2 20 pre", "", "A2=61 (pre_policy 60)"},
		{"no local preference", a2 + "route A 20.1.0.0/16 2 20 nopref; route A 20.1.0.0/16 3 30,9 nopref", "", "A2=61 (local_pref 60)"},
		{"traffic that defies the routes", a2 + "route A 20.1.1.0/24 2 20", "", "A2=61 (unexplained 60)"},
		{"inbound", a2 + "link A1 inbound=7; route A 0.0.0.0/0 2 20", "", "A2=61 (inbound 7)"},
		{"IPv6", "flow A1 2001:db8::1 10 2400::1 5; route A 2400::/32 2001:db8::1 10; route A ::/0 2001:db8::2 20 peer=2;" + a2, "", "A2=6 unreachable=60"},
		{"IPv6 session of the failed link", "flow A2 2001:db8::2 20 2400::1 5; route A 2400::/32 2001:db8::2 20; route A ::/0 2001:db8::1 10 id=1", "out_if_name=A2", "A1=65 (interface 5)"},
		{"one link-local address on two links", a2 + "flow A1 fe80::1 10 2400::1 5; flow A2 fe80::1 20 2401::1 2; route A 2400::/32 fe80::1 10; route A ::/0 fe80::1 20", "", "A2=8 unreachable=60"},

		{"parallel link with its own session", "route A 20.1.0.0/16 2 10; flow A2 2 10 20.1.1.2 5", "", "A2=65"},
		{"parallel link to the same next hop", a3 + "flow A2 1 10 20.1.1.2 50; route A 20.1.0.0/16 3 30", "", "A2=110 A3=1"},
		{"provider with parallel links", a3 + "link A1 provider=x; link A2 provider=x; flow A2 1 10 20.1.1.2 50; route A 20.1.0.0/16 3 30", "out_if_provider=x", "A3=111"},
		{"stray flows make no parallel link", a3 + "flow A2 1 10 20.1.1.2 1; route A 20.1.0.0/16 3 30", "", "A2=1 A3=61"},
		{"idle second session", a3 + "link A1 provider=x past=10; route A 20.1.0.0/16 2 10; route A 20.1.0.0/16 3 30,9", "", "A3=1 A>10=60 (interface 60)"},
		{"idle second session of the provider that fails", a3 + "link A1 provider=x; route A 20.1.0.0/16 2 10; route A 20.1.0.0/16 3 30,9", "out_if_provider=x", "A3=61"},
		{"idle link that was used before", "link A2 past=20; route A 0.0.0.0/0 2 20", "", "A2=60 (interface 60)"},
		{"idle link with a description", "link A2 description=transit:AS20; link A3 description=AS200; route A 0.0.0.0/0 2 20", "", "A2=60 (interface 60)"},
		{"idle link that receives", "link A2 sources=20; route A 0.0.0.0/0 2 20", "", "A2=60 (interface 60)"},
		{"session between loopbacks", "flow A2 2 20 30.2.0.1 1; flow A3 3 20 30.2.0.2 1; route A 0.0.0.0/0 9.9.9.9 20", "", "A2=31 A3=31"},

		{"exchange port takes all its peers", a2 + "flow A1 7 70 40.0.0.1 3; route A 40.0.0.0/8 7 70; route A 20.1.0.0/16 7 70; route A 0.0.0.0/0 2 20", "", "A2=64"},
		{"exchange port takes its idle peers", a2 + "route A 50.0.0.0/8 1 10 local=200; route A 20.1.0.0/16 7 70 local=200; route A 0.0.0.0/0 2 20", "", "A2=61"},
		{"one peer of an exchange", a2 + "flow A1 7 70 40.0.0.1 3; route A 40.0.0.0/8 7 70; route A 0.0.0.0/0 2 20", "dst_peer_as=10", "A1=3 A2=61"},
		{"another peer on the same port", "flow A1 7 70 40.0.0.1 3; route A 0.0.0.0/0 7 70", "next_hop=192.0.2.1", "A1=63"},
		{"route server", a2 + "flow A1 7 70 40.0.0.1 3; route A 40.0.0.0/8 7 70 peer=250; route A 0.0.0.0/0 2 20", "next_hop=192.0.2.250", "A1=60 A2=4"},

		{"another router's hidden route", a2 + b1 + ibgp + "route A 20.1.0.0/16 2 20,9,9; route B 20.1.0.0/16 4 40,9", "", "A2=1 B1=61"},
		{"eBGP before iBGP", a2 + b1 + "route A 20.1.0.0/16 2 20; route B 20.1.0.0/16 4 40; route A 20.1.0.0/16 B 40 ibgp", "", "A2=61 B1=1"},
		{"a copy's own preference", a2 + b1 + "route A 20.1.0.0/16 2 20; route B 20.1.0.0/16 4 40 pref=200; route A 20.1.0.0/16 B 40 ibgp pref=50", "", "A2=61 B1=1"},
		{"own routes first where nothing joins the routers", a2 + b1 + "route A 0.0.0.0/0 2 20; route B 20.1.0.0/16 4 40", "", "A2=61 B1=1"},
		{"copy of the failed route, with next-hop-self", b1 + ibgp + "route B 20.1.0.0/16 A 10 ibgp pref=500", "", "B1=1 unreachable=60"},
		{"copy of the failed route, with its next hop", b1 + ibgp + "route B 20.1.0.0/16 1 10 ibgp pref=500; route B 0.0.0.0/0 4 40", "", "B1=61"},
		{"copy of the failed route from a reflector", coreAB + b1 + "route B 20.1.0.0/16 9.9.9.9 10 ibgp pref=500; route B 20.1.0.0/16 4 40,9; flow A1 1 10 20.1.2.2 8 core; flow B9 9.9.9.9 10 20.1.2.2 8", "", "A9=60 B1=69"},
		{"router that is not monitored", a2 + "route A 20.1.0.0/16 9.9.9.9 90 ibgp", "", "A2=1 A>90=60 (interface 60)"},
		{"the other router's more specific route", b1 + ibgp + "route B 20.1.0.0/16 4 40; route B 20.1.1.0/24 6 60; flow B2 6 60 30.6.0.1 1", "", "B1=1 B2=61"},
		{"two routers as good", b1 + c1 + ibgp + "route B 20.1.0.0/16 4 40; route C 20.1.0.0/16 5 50", "", "B1=31 C1=31 (igp 60)"},
		{"router that reports no routes", "flow B1 4 40 30.4.0.1 1; route A 20.1.0.0/16 B 40 ibgp", "", "B1=61 (best_only 60)"},
		{"whole router", a2 + b1 + "route A 20.1.0.0/16 2 20; route B 20.1.0.0/16 A 10 ibgp pref=500; route B 20.0.0.0/8 4 40", "exporter=A", "B1=61 unreachable=1"},

		{"core of two routers", coreAB + b1 + "route B 0.0.0.0/0 4 40; flow A1 1 10 20.1.2.2 8 core; flow B9 A 10 20.1.2.2 8; flow A9 B 40 30.4.0.1 1", "", "A9=61 B1=69"},
		{"each router prefers its own exit", coreAB + a2 + b1 + "route A 20.1.0.0/16 2 20; route B 20.1.0.0/16 4 40; flow A1 1 10 20.1.2.2 8 core; flow B9 A 10 20.1.2.2 8", "", "A2=61 B1=9"},
		{"entry that no flow shows", coreAB + a2 + b1 + "route A 20.1.0.0/16 2 20; route B 20.1.0.0/16 4 40; flow A1 1 10 20.1.2.2 8 core", "", "A2=69 B1=1 (igp 8)"},
		{"larger core", coreAB + b1 + "link C9 internal; route B 0.0.0.0/0 4 40", "", "A9=? B1=61 B9=? C9=?"},
		{"exporter that borrows the routes", a2 + "link D9 internal; flow D9 1 10 20.1.1.1 60", "exporter=D", "A1=60 A2=1"},
		{"its links are not the next hop's", a2 + "link D9 internal; flow D9 1 10 20.1.1.1 60", "", "A2=1 D9=60 unreachable=60"},
		{"core link", coreAB + b1 + "flow A9 B 40 30.4.0.1 1", "out_if_name=A9", "A1=60 B1=1 B9=? unknown=1 (igp 1)"},
		{"core link with no boundary", b1 + "flow A9 B 40 30.4.0.1 1; flow A8 B 40 30.4.0.2 2", "out_if_name=A9", "A1=60 A8=3 B1=1"},

		{"VRF keeps to its table", a2 + "route A 0.0.0.0/0 2 20; flow A5 5 50 20.1.1.1 9 rd=7; route A 20.1.0.0/16 5 50 rd=7; flow A6 6 60 20.9.1.1 1 rd=8; route A 20.0.0.0/8 6 60 rd=8", "out_if_name=A5", "A1=60 A2=1 A6=1 unreachable=9"},
		{"VRF that only the next hop shows", "flow A5 5 50 20.1.1.1 9; route A 20.1.0.0/16 5 50 rd=7; flow A6 6 60 20.9.1.1 1; route A 20.0.0.0/8 6 60 rd=7", "out_if_name=A5", "A1=60 A6=10"},
		{"only the AS is known", a2 + a3 + "flow A1 - 10 - 8 as=77; route A 70.0.0.0/8 1 10,77; route A 71.0.0.0/8 1 10,77; route A 70.0.0.0/8 2 20,9,77; route A 0.0.0.0/0 3 30", "", "A2=5 A3=65 (by_as 8)"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := build(failing + tc.network)
			wantLoads(t, New(f.Traffic, &f.routes, MultipathAssumed), where(cmp.Or(tc.down, "out_if_name=A1")), tc.want)
		})
	}
}

func TestFailWithoutAllRoutes(t *testing.T) {
	const flows = "flow A1 1 10 20.1.1.1 60; flow A2 2 20 30.2.0.1 1;"
	for network, want := range map[string]string{
		"": "A2=1 unknown=60 (no_routes 60)",
		"route A 20.1.0.0/16 1 10 loc; route A 30.2.0.0/16 2 20 loc": "A2=1 unknown=60 (best_only 60)",
		"route A 20.1.0.0/16 1 10 loc; route A 0.0.0.0/0 2 20 loc":   "A2=61 (best_only 60)",
		"route A 20.1.0.0/16 - 10 loc; route A 0.0.0.0/0 - 20 loc":   "A2=61 (best_only 60)",
	} {
		f := build(flows + network)
		wantLoads(t, New(f.Traffic, &f.routes, MultipathAssumed), where("out_if=1"), want)
	}
}

func TestFailFollowsMultipath(t *testing.T) {
	for multipath, want := range map[Multipath]string{MultipathOn: "A2=21 A3=21 A4=21", MultipathSameAS: "A2=31 A3=1 A4=31", MultipathOff: "A2=61 A3=1 A4=1"} {
		f := build(failing + a2 + a3 + "flow A4 4 20 30.4.0.1 1; route A 0.0.0.0/0 2 20; route A 0.0.0.0/0 2 20 loc; route A 0.0.0.0/0 3 30; route A 0.0.0.0/0 4 20")
		wantLoads(t, New(f.Traffic, &f.routes, multipath), where("out_if=1"), want)
	}
}

func TestFailMovesOnlyTheTrafficOfRoutesThatAreGone(t *testing.T) {
	f := build(failing + a2 + "route A 20.2.0.0/16 1 10,66; route A 21.0.0.0/8 1 10,66; route A 20.0.0.0/8 2 20; flow A1 1 10 20.2.0.1 5; flow A1 1 10 21.0.0.1 3")
	gone := func(_ netip.Prefix, r *Route, _ *Source) bool { return r.OriginAS == 66 }
	wantLoads(t, New(f.Traffic, &f.routes, MultipathOn), Failure{Gone: gone}, "A1=60 A2=6 unreachable=3")
}

// modelRoute is a route of a router whose link N has the next hop N.
type modelRoute struct {
	prefix                  netip.Prefix
	link, pref, length, med int
}

// modelExits is the obvious way to forward on one router, on which links 1 and 2 lead to one AS.
func modelExits(routes []modelRoute, addr netip.Addr, down int) (links []int) {
	left := slices.DeleteFunc(slices.Clone(routes), func(r modelRoute) bool { return r.link == down || !r.prefix.Contains(addr) })
	for _, r := range left {
		if !slices.ContainsFunc(left, func(o modelRoute) bool {
			order := slices.Compare([]int{o.prefix.Bits(), o.pref, -o.length}, []int{r.prefix.Bits(), r.pref, -r.length})
			return order > 0 || order == 0 && o.link <= 2 && r.link <= 2 && o.med < r.med
		}) {
			links = append(links, r.link)
		}
	}
	return links
}

func randomModel(seed uint64, links int) (routes []modelRoute, addrs []netip.Addr) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for link := 1; link <= links; link++ { // each has some traffic of its own
		own := netip.AddrFrom4([4]byte{30, byte(link), 0, 0})
		routes, addrs = append(routes, modelRoute{netip.PrefixFrom(own, 16), link, 100, 1, 0}), append(addrs, own)
	}
	for range 60 {
		addr := netip.AddrFrom4([4]byte{20, byte(rng.IntN(4)), byte(rng.IntN(4)), 1})
		prefix, _ := addr.Prefix(8 * (1 + rng.IntN(3)))
		r := modelRoute{prefix, 1 + rng.IntN(links), 100 + rng.IntN(2), 1 + rng.IntN(2), rng.IntN(2)}
		if addrs = append(addrs, addr); !slices.ContainsFunc(routes, func(o modelRoute) bool { return o.prefix == prefix && o.link == r.link }) {
			routes = append(routes, r)
		}
	}
	return routes, addrs
}

func TestSinglesMatchModel(t *testing.T) {
	const links = 5
	for seed := range uint64(30) {
		routes, addrs := randomModel(seed, links)
		var text strings.Builder
		for _, r := range routes {
			fmt.Fprintf(&text, "route A %v %d %d%s pref=%d med=%d;", r.prefix, r.link, max(r.link, 2), strings.Repeat(",9", r.length-1), r.pref, r.med)
		}
		for _, addr := range addrs {
			exits := modelExits(routes, addr, 0)
			for _, link := range exits {
				fmt.Fprintf(&text, "flow A%d %[1]d %d %v %d;", link, max(link, 2), addr, 60/len(exits))
			}
		}
		f := build(text.String())
		n, tried := New(f.Traffic, &f.routes, MultipathOn), 0
		for single, result := range n.Singles([]Kind{LinkFailure, RouterFailure}) {
			tried++
			want := map[int]float64{}
			for _, addr := range addrs {
				before, after := modelExits(routes, addr, 0), modelExits(routes, addr, int(number(single.Labels["out_if"])))
				for _, link := range after {
					want[f.link(fmt.Sprint("A", link))] += 60 / float64(len(after))
				}
				if len(before) > 0 && len(after) == 0 {
					want[n.unreachable()] += 60
				}
			}
			for target := range n.Targets {
				if got, _ := result.After(target); math.Abs(got.Bits-want[target]) > 1e-6 {
					t.Errorf("seed %d, %s down: target %d has %v, want %v", seed, single.Name, target, got.Bits, want[target])
				}
			}
		}
		if tried != links {
			t.Errorf("seed %d: %d failures were tried, want %d", seed, tried, links)
		}
	}
}
