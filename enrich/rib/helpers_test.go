package rib_test

import (
	"net/netip"
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

const site = "ams"

var ip = netip.MustParseAddr

func second(n int) schemas.Timestamp { return schemas.Timestamp(n) * 1e9 }

func routerID(n int) schemas.RouterID {
	return schemas.RouterID{Site: site, Addr: netip.AddrFrom4([4]byte{198, 51, 100, byte(n)})}
}

func peer(n int) schemas.Peer {
	addr := netip.AddrFrom4([4]byte{203, 0, 113, byte(n)})
	return schemas.Peer{Addr: addr, BGPID: addr, AS: uint32(64500 + n)}
}

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func routerOf(tb testing.TB, r *rib.RIB, id schemas.RouterID) *rib.Router {
	tb.Helper()
	w, err := r.Router(id)
	check(tb, err)
	return w
}

// announce is peer 1's announcement, with a path of one AS.
func announce(t schemas.Timestamp, as uint32, list ...netip.Prefix) *schemas.RouteUpdate {
	u := &schemas.RouteUpdate{
		Time: t, Action: schemas.Announce, Peer: peer(1), RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast,
		NextHop: peer(1).Addr, Attributes: &schemas.Attributes{ASPath: []uint32{as}, PathLength: 1, Communities: []schemas.Community{schemas.Community(as)}},
	}
	for _, p := range list {
		u.Routes = append(u.Routes, schemas.NLRI{Prefix: p})
	}
	return u
}

func withdraw(t schemas.Timestamp, list ...netip.Prefix) *schemas.RouteUpdate {
	u := announce(t, 0, list...)
	u.Action = schemas.Withdraw
	return u
}

func apply(tb testing.TB, w *rib.Router, updates ...*schemas.RouteUpdate) {
	tb.Helper()
	for _, u := range updates {
		check(tb, w.Apply(u))
	}
	w.Publish()
}

// asAt looks an address up for router 1's exporter.
func asAt(r *rib.RIB, t schemas.Timestamp, addr string) (as uint32, tooOld bool) {
	flows := []schemas.Flow{{Time: t, Site: site, Exporter: routerID(1).Addr, DstAddr: ip(addr)}}
	old := r.NewReader().Enrich(flows)
	return flows[0].DstAS, old == 1
}

func wantAS(t *testing.T, r *rib.RIB, at schemas.Timestamp, addr string, want uint32) {
	t.Helper()
	if got, _ := asAt(r, at, addr); got != want {
		t.Errorf("%s at %d comes from AS%d, want AS%d", addr, at, got, want)
	}
}

// host returns the nth /32 of 10.0.0.0/8.
func host(n int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), 32)
}
