package rib_test

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

func TestMatch(t *testing.T) {
	r := rib.New(rib.Config{Aliases: map[schemas.ExporterID]schemas.RouterID{
		{Addr: routerID(3).Addr}:             {Addr: routerID(1).Addr},
		{Site: "fra", Addr: ip("192.0.2.5")}: routerID(2),
	}})
	for n := 1; n <= 3; n++ {
		routerOf(t, r, routerID(n))
	}
	w := routerOf(t, r, routerID(2))
	w.SetName("Edge2.example.net")
	apply(t, w, &schemas.RouteUpdate{Action: schemas.PeerUp, Peer: peer(1), LocalAddr: ip("192.0.2.2"), LocalBGPID: routerID(1).Addr},
		&schemas.RouteUpdate{Action: schemas.PeerUp, Peer: schemas.Peer{Type: schemas.LocRIBPeer, BGPID: ip("192.0.2.3")}})
	for _, tc := range []struct {
		site, addr, name string
		router           int
		kind             rib.MatchKind
	}{
		{site, "198.51.100.3", "", 1, rib.MatchAlias},
		{"fra", "192.0.2.5", "", 2, rib.MatchAlias},
		{site, "198.51.100.1", "edge2", 1, rib.MatchSource},
		{site, "192.0.2.2", "", 2, rib.MatchPeerUp},
		{site, "::ffff:192.0.2.3", "", 2, rib.MatchPeerUp},
		{site, "192.0.2.4", "edge2", 2, rib.MatchName},
		{site, "192.0.2.4", "edge2.example.org", 0, rib.NoMatch},
		{site, "192.0.2.4", "", 0, rib.NoMatch},
		{"fra", "198.51.100.1", "edge2", 0, rib.NoMatch},
	} {
		id, kind := r.Match(schemas.ExporterID{Site: tc.site, Addr: ip(tc.addr)}, tc.name)
		if kind != tc.kind || kind != rib.NoMatch && id != routerID(tc.router) {
			t.Errorf("%v: got %v by %q", tc, id, kind)
		}
	}
}

func TestReaderFollowsNamesAndRemovals(t *testing.T) {
	r := rib.New(rib.Config{})
	w, reader := routerOf(t, r, routerID(2)), r.NewReader()
	want := func(source schemas.RouteSource) {
		t.Helper()
		flows := []schemas.Flow{{Site: site, Exporter: ip("192.0.2.1"), ExporterInfo: &schemas.ExporterInfo{Name: "edge"}, DstAddr: host(1).Addr()}}
		if reader.Enrich(flows); flows[0].RouteSource != source {
			t.Errorf("route source %s, want %s", flows[0].RouteSource, source)
		}
	}
	apply(t, w, announce(1, 1, host(1)))
	want(schemas.RouteOtherRouter)
	w.SetName("edge")
	want(schemas.RouteRouter)
	w.Closed(second(1), time.Minute)
	if w.Release(second(60)); w.Dead() {
		t.Error("dead within the grace time")
	}
	if w.Release(second(61)); !w.Dead() {
		t.Error("not dead after the grace time")
	}
	r.Remove(routerID(2))
	want(schemas.RouteNone)
}

func TestEnrichVPNFlows(t *testing.T) {
	r := rib.New(rib.Config{})
	route := func(as uint32, prefix string, rd schemas.RD, hop netip.Addr, label uint32) {
		u := announce(1, as, prefixes(prefix)...)
		u.NextHop, u.Routes[0].RD, u.Routes[0].Label = hop, rd, label
		apply(t, routerOf(t, r, routerID(1)), u)
	}
	route(100, "10.0.0.0/16", 0, pe1, 0)
	route(101, "10.0.1.0/24", 1, pe1, 11)
	route(102, "10.0.1.0/24", 2, pe1, 12)
	route(111, "10.1.0.0/16", 1, pe1, 11)
	route(112, "10.1.1.0/24", 2, pe2, 12)
	route(121, "10.2.0.0/16", 1, pe1, 11)
	for _, tc := range []struct {
		name, dst string
		flow      schemas.Flow
		want      uint32
	}{
		{"global flow, though a VRF's prefix is longer", "10.0.1.1", schemas.Flow{NextHop: pe1}, 100},
		{"from a VRF", "10.0.1.1", schemas.Flow{InRD: 2}, 102},
		{"into a VRF", "10.0.1.1", schemas.Flow{OutRD: 1}, 101},
		{"no global route for a VRF", "10.0.2.1", schemas.Flow{InRD: 1}, 0},
		{"no other customer's route", "10.2.0.1", schemas.Flow{InRD: 2, NextHop: pe1}, 0},
		{"next hop and label", "10.0.1.1", schemas.Flow{NextHop: pe1, MPLSLabels: []uint32{900, 12}}, 102},
		{"the far end's RD differs", "10.0.1.1", schemas.Flow{InRD: 9, NextHop: pe1, MPLSLabels: []uint32{11}}, 101},
		{"another edge's label", "10.0.1.1", schemas.Flow{NextHop: pe2, MPLSLabels: []uint32{12}}, 100},
		{"one VRF has it", "10.2.0.1", schemas.Flow{}, 121},
		{"two VRFs have it", "10.1.1.1", schemas.Flow{}, 0},
		{"the next hop tells them apart", "10.1.1.1", schemas.Flow{NextHop: pe1}, 111},
	} {
		for n := 1; n <= 2; n++ { // the exporter's own router, then another
			flows := []schemas.Flow{tc.flow}
			flows[0].Site, flows[0].Exporter, flows[0].DstAddr, flows[0].SrcAddr = site, routerID(n).Addr, ip(tc.dst), ip("10.0.9.9")
			if r.NewReader().Enrich(flows); flows[0].DstAS != tc.want {
				t.Errorf("%s: AS%d, want AS%d", tc.name, flows[0].DstAS, tc.want)
			}
			if (tc.want == 101 || tc.want == 102) && flows[0].SrcAS != 0 {
				t.Errorf("%s: the source has the global table's route", tc.name)
			}
		}
	}
}

func TestOriginASOfEmptyPathIsTheRoutersOwn(t *testing.T) {
	r := rib.New(rib.Config{})
	u := announce(1, 0, host(1))
	u.Attributes = &schemas.Attributes{}
	apply(t, routerOf(t, r, routerID(1)), &schemas.RouteUpdate{Action: schemas.PeerUp, Peer: u.Peer, LocalAS: 64999}, u)
	wantAS(t, r, 0, "10.0.0.1", 64999)
}

func TestExplainGivesEachLosersReason(t *testing.T) {
	r := rib.New(rib.Config{})
	w := routerOf(t, r, routerID(1))
	for n, edit := range []func(*schemas.RouteUpdate){
		func(u *schemas.RouteUpdate) { u.Peer.AS = 64999 },
		func(u *schemas.RouteUpdate) { u.Attributes.MED = 5 },
		func(*schemas.RouteUpdate) {},
		func(u *schemas.RouteUpdate) { u.Attributes.PathLength = 2 },
		func(u *schemas.RouteUpdate) { u.Routes[0].RD = 1 },
		func(u *schemas.RouteUpdate) { u.Routes[0].Prefix = prefixes("10.0.0.0/8")[0] },
	} {
		u := announce(1, 1, host(1))
		u.Peer = peer(n)
		edit(u)
		apply(t, w, &schemas.RouteUpdate{Action: schemas.PeerUp, Peer: u.Peer, LocalAS: 64999}, u)
	}
	var got []string
	for _, c := range r.Explain(rib.Query{Addr: host(1).Addr()}).Candidates {
		got = append(got, c.Reason)
	}
	want := []string{"best route of the longest prefix", "higher MED", "learned over iBGP", "longer AS path", "in another VRF", "shorter prefix"}
	if !slices.Equal(got, want) {
		t.Errorf("reasons %q, want %q", got, want)
	}
}

func TestEnrichGivesOldFlowsTheOldestRouteAndCountsThem(t *testing.T) {
	r := rib.New(rib.Config{})
	w := routerOf(t, r, routerID(1))
	apply(t, w, announce(second(10), 1, host(1)), announce(second(20), 2, host(1)), announce(second(30), 3, host(1)))
	w.Release(second(25))
	for at, wantOld := range map[int]bool{15: true, 21: false} {
		if as, old := asAt(r, second(at), "10.0.0.1"); as != 2 || old != wantOld {
			t.Errorf("at %d s: AS%d, too old %t", at, as, old)
		}
	}
}

func TestApplyKeepsLaterUpdatesVisibleAfterAFutureTime(t *testing.T) {
	r := rib.New(rib.Config{})
	apply(t, routerOf(t, r, routerID(1)), announce(second(10), 1, host(1)), announce(second(1e9), 2, host(2)), announce(second(20), 3, host(1)))
	wantAS(t, r, second(15), "10.0.0.1", 1)
	wantAS(t, r, second(20), "10.0.0.1", 3)
	wantAS(t, r, second(20), "10.0.0.2", 2)
}

func TestHistoryStaysWithinItsLimit(t *testing.T) {
	r := rib.New(rib.Config{MaxHistoryBytes: 64 << 10})
	w := routerOf(t, r, routerID(1))
	const n = 100_000
	for _, origins := range []int{n, 7} { // new attributes each time, then old ones
		for i := range n {
			apply(t, w, announce(second(i+1), uint32(1+i%origins), host(1)))
		}
		if stats := r.Stats().Routers[0]; stats.Bytes > 512<<10 {
			t.Errorf("one route holds %d bytes", stats.Bytes)
		}
	}
	wantAS(t, r, second(n-100), "10.0.0.1", 1+(n-101)%7)
	if _, old := asAt(r, second(5), "10.0.0.1"); !old {
		t.Error("a flow from forgotten history is not counted")
	}
}

func TestCompactFreesOnlyReleasedHistory(t *testing.T) {
	r := rib.New(rib.Config{MaxPrefixes: 5000})
	w := routerOf(t, r, routerID(1))
	for round := range 3 { // each round fills the index with new prefixes
		var list []netip.Prefix
		for i := range 5000 {
			list = append(list, host(5000*round+i))
		}
		start := second(10 * round)
		apply(t, w, announce(start+1, 1, list...), withdraw(start+2, list...))
		if w.Release(start + 1) {
			t.Error("compacted while history needed every route")
		}
		if !w.Release(start + 2) {
			t.Error("did not compact released routes")
		}
		w.Release(start + 2)
		if stats := r.Stats(); stats.Prefixes != 0 || stats.Routers[0].Bytes > 4096 {
			t.Errorf("with no routes: %+v", stats)
		}
	}
}

func TestLimits(t *testing.T) {
	other := announce(1, 1, host(1))
	other.Peer = peer(2)
	for name, tc := range map[string]struct {
		config rib.Config
		excess *schemas.RouteUpdate
	}{
		"routes":   {rib.Config{MaxRoutes: 2}, announce(1, 1, host(3))},
		"prefixes": {rib.Config{MaxPrefixes: 2}, announce(1, 1, host(3))},
		"peers":    {rib.Config{MaxPeers: 1}, other},
	} {
		r := rib.New(tc.config)
		w := routerOf(t, r, routerID(1))
		apply(t, w, announce(1, 1, host(1), host(2)))
		if err := w.Apply(tc.excess); !errors.Is(err, rib.ErrLimit) {
			t.Errorf("%s: %v", name, err)
		}
		apply(t, w, announce(1, 2, host(1))) // a replacement still fits
		wantAS(t, r, 0, "10.0.0.1", 2)
		if stats := r.Stats().Routers[0]; stats.Refused != 1 || stats.Routes != 2 {
			t.Errorf("%s: %+v", name, stats)
		}
		apply(t, w, &schemas.RouteUpdate{Time: 2, Action: schemas.PeerDown, Peer: peer(1)})
		w.Release(2)
		w.Compact()
		w.Release(2)
		apply(t, w, tc.excess)
	}
	r := rib.New(rib.Config{MaxRouters: 1})
	routerOf(t, r, routerID(1))
	if _, err := r.Router(routerID(2)); !errors.Is(err, rib.ErrLimit) {
		t.Errorf("routers: %v", err)
	}
}

func TestEnrichDoesNotAllocate(t *testing.T) {
	r := rib.New(rib.Config{})
	vpn := announce(1, 2, host(2))
	vpn.Routes[0].RD = 1
	apply(t, routerOf(t, r, routerID(1)), announce(1, 1, host(1)), vpn)
	reader, flows := r.NewReader(), make([]schemas.Flow, 500)
	for i := range flows {
		flows[i] = schemas.Flow{Time: 1, Site: site, Exporter: routerID(1 + i%2).Addr, SrcAddr: host(1).Addr(), DstAddr: host(i % 3).Addr(), MPLSLabels: []uint32{16}}
	}
	if n := testing.AllocsPerRun(10, func() { reader.Enrich(flows) }); n != 0 || flows[2].DstAS != 2 {
		t.Errorf("%v allocations; AS%d", n, flows[2].DstAS)
	}
}
