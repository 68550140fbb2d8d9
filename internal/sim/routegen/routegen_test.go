package routegen

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/packet/bmp"

	"github.com/weirflow/weir/schemas"
)

var (
	hop4, hop6 = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")
	peer       = schemas.Peer{Addr: hop4, AS: 4200000001, BGPID: hop4}
)

func TestPrefixesAreSeededAndDistinct(t *testing.T) {
	list := Prefixes(1, 5000)
	if !slices.Equal(list, Prefixes(1, 5000)) || slices.Equal(list, Prefixes(2, 5000)) {
		t.Error("the list does not follow from the seed")
	}
	if n := len(slices.Compact(slices.Clone(list))); n != 5000 {
		t.Errorf("%d distinct prefixes, want 5000", n)
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for _, p := range list {
		if a := RandomAddr(rng, p); !p.Contains(a) || a.IsPrivate() {
			t.Fatalf("RandomAddr(%s) = %s", p, a)
		}
	}
	table := New(Config{Prefixes: list})
	if as := table.OriginAS(slices.Index(list, netip.MustParsePrefix("8.8.8.0/24"))); as != 15169 {
		t.Errorf("8.8.8.0/24 comes from AS%d", as)
	}
}

func parse(t *testing.T, b []byte) *bmp.BMPMessage {
	t.Helper()
	m, err := bmp.ParseBMPMessage(b)
	if err != nil || int(m.Header.Length) != len(b) {
		t.Fatalf("gobgp reads % x: %v", b, err)
	}
	return m
}

// read returns an UPDATE's routes as gobgp prints them, and the last AS.
func read(t *testing.T, u *schemas.RouteUpdate) (routes []string, origin uint32) {
	t.Helper()
	body := parse(t, AppendBMP(nil, u)).Body.(*bmp.BMPRouteMonitoring).BGPUpdate.Body.(*bgp.BGPUpdate)
	all := slices.Concat(body.NLRI, body.WithdrawnRoutes)
	for _, attr := range body.PathAttributes {
		switch a := attr.(type) {
		case *bgp.PathAttributeMpReachNLRI:
			all = append(all, a.Value...)
		case *bgp.PathAttributeMpUnreachNLRI:
			all = append(all, a.Value...)
		case *bgp.PathAttributeAsPath:
			path := a.Value[0].GetAS()
			origin = path[len(path)-1]
		}
	}
	for _, r := range all {
		routes = append(routes, r.NLRI.String())
	}
	return routes, origin
}

func TestTableParsesWithGoBGP(t *testing.T) {
	table := New(Config{Seed: 3, Prefixes: Prefixes(3, 3000), AttributeSets: 400})
	origins, sets := map[string]uint32{}, map[*schemas.Attributes]bool{}
	for u := range table.Updates(peer, hop4, hop6) {
		sets[u.Attributes] = true
		routes, origin := read(t, u)
		for _, r := range routes {
			origins[r] = origin
		}
	}
	for i, p := range table.Prefixes {
		if origins[p.String()] != table.OriginAS(i) {
			t.Fatalf("%s comes from AS%d, want AS%d", p, origins[p.String()], table.OriginAS(i))
		}
	}
	if len(sets) < 380 || len(sets) > 420 {
		t.Errorf("%d attribute sets, want about 400", len(sets))
	}
}

func TestSessionParsesWithGoBGP(t *testing.T) {
	parse(t, AppendInitiation(nil, "edge1"))
	parse(t, AppendBMP(nil, &schemas.RouteUpdate{Action: schemas.PeerDown, Peer: peer}))
	up := &schemas.RouteUpdate{Action: schemas.PeerUp, Peer: peer, LocalAddr: hop4.Next(), LocalAS: 64500, LocalBGPID: hop4.Next()}
	if got := parse(t, AppendBMP(nil, up)).Body.(*bmp.BMPPeerUpNotification).LocalAddress; got != up.LocalAddr {
		t.Errorf("local address %s, want %s", got, up.LocalAddr)
	}
	u := &schemas.RouteUpdate{
		Peer: peer, Family: schemas.IPv6VPN, NextHop: hop4, Attributes: &schemas.Attributes{ASPath: []uint32{1}},
		Routes: []schemas.NLRI{{Prefix: netip.MustParsePrefix("2001:db8:1::/48"), RD: 64500<<32 | 7, Label: 99}},
	}
	for _, u.Action = range []schemas.Action{schemas.Announce, schemas.Withdraw} {
		if got, _ := read(t, u); !slices.Equal(got, []string{"64500:7:2001:db8:1::/48"}) {
			t.Errorf("%s: %q", u.Action, got)
		}
	}
	if got, _ := read(t, &schemas.RouteUpdate{Action: schemas.EndOfRIB, Peer: peer, Family: schemas.IPv6Unicast}); got != nil {
		t.Errorf("End-of-RIB has routes %q", got)
	}
}
