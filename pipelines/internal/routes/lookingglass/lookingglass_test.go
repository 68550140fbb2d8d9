package lookingglass_test

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/routes/routestest/archive"
	"github.com/weirflow/weir/schemas"
)

func TestLookingGlassAgreesWithTheFlows(t *testing.T) {
	t.Parallel()
	a, c, other := archive.New(t), rt.Session{Router: rt.Edge}, rt.Session{Router: rt.Core}
	preferred := rt.Announce("10.1.0.0/16", 3)
	preferred.Peer.Addr, preferred.Attributes.LocalPref = netip.MustParseAddr("198.51.100.7"), 200
	preferred.Attributes.LargeCommunities = []schemas.LargeCommunity{{Global: 4200000000, Local1: 1, Local2: 2}}
	a.Produce(
		c.Open(rt.At(0)), c.Record(rt.At(0), schemas.BMPMessages, routegen.AppendInitiation(nil, "edge-1")),
		c.Send(rt.At(10), rt.About(schemas.PeerUp), rt.Announce("10.0.0.0/8", 1), rt.Announce("10.2.0.0/16", 666)),
		c.Send(rt.At(20), rt.Announce("10.1.0.0/16", 666), rt.Withdraw("10.1.0.0/16"), rt.Announce("10.1.0.0/16", 2)),
		c.Send(rt.At(30), preferred),
		c.Send(rt.At(40), rt.About(schemas.PeerDown), rt.About(schemas.PeerUp), rt.Announce("10.0.0.0/8", 4)),
		c.Close(rt.At(50)), c.Open(rt.At(60)),
		c.Send(rt.At(70), rt.About(schemas.PeerUp), rt.About(schemas.EndOfRIB)),
		c.Send(rt.At(500), rt.Announce("10.0.0.0/8", 5)), c.Close(rt.At(600)),
		other.Open(rt.At(1000)), other.Send(rt.At(1010), rt.Announce("10.0.0.0/8", 6))) // its collector is then killed
	table := past(a, "13")

	addr := netip.MustParseAddr("10.1.2.3")
	for second, want := range map[int]string{
		5: "", 15: "*1", 25: "*2 1", 35: "*3 2 1", 45: "*3 4", 55: "*3 4", 65: "*3 4", 75: "*3", 400: "",
		550: "*5", 850: "*5", 950: "", 1300: "*6", 1400: "",
	} {
		agree(a, table, second, addr.String(), "", want)
	}

	answer, err := lookingglass.New(a.Env.Config, a.Store, nil)(t.Context(), routeview.Query{Addr: addr, At: rt.At(35).Time(), Exporter: netip.MustParseAddr("203.0.113.77")})
	rt.Must(t, err)
	best := answer.Candidates[0]
	got := fmt.Sprintln(answer.Match, best.RouterName, best.Peer, best.ASPath, best.Communities, best.LargeCommunities, best.LocalPref, best.Since.Sub(rt.Epoch.Time()))
	if want := "peer_up edge-1 198.51.100.7 [64500 3] [65000:1] [4200000000:1:2] 200 30s\n"; got != want || answer.Candidates[1].Reason == "" {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestLookingGlassKnowsRouteOlderThanRetention(t *testing.T) {
	t.Parallel()
	a, c := archive.New(t, "clickhouse.retention.routes=2h"), rt.Session{Router: rt.Edge}
	recently := rt.Now().Add(-time.Minute)
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 666)), c.Send(rt.At(2), rt.Announce("10.0.0.0/8", 1)), c.Send(recently, rt.Announce("10.0.0.0/8", 2)))
	a.StartWriter()
	a.Await("SELECT count() FROM routes", "3")
	rt.Must(t, a.Store.CarryRoutes(t.Context(), time.Time{}, time.Now()))
	clickhousetest.Query(t, a.Store, "DELETE FROM routes WHERE time < now() - INTERVAL 2 HOUR")

	q := routeview.Query{Addr: netip.MustParseAddr("10.0.0.1"), At: recently.Add(-time.Hour).Time()}
	if got := origins(a, q); got != "*1" {
		t.Errorf("before the change the routes are %q", got)
	}
	q.At = rt.At(10).Time()
	if _, err := lookingglass.New(a.Env.Config, a.Store, nil)(t.Context(), q); !errors.Is(err, routeview.ErrQuery) {
		t.Errorf("a time before the retention gives %v", err)
	}
}

func TestLookingGlassTellsEBGPFromIBGP(t *testing.T) {
	t.Parallel()
	a, c := archive.New(t), rt.Session{Router: rt.Edge}
	inside := schemas.Peer{Addr: netip.MustParseAddr("10.9.9.9"), AS: 64496, BGPID: netip.MustParseAddr("10.9.9.9")}
	up, internal := rt.About(schemas.PeerUp), rt.Announce("10.0.0.0/8", 2)
	up.Peer, internal.Peer = inside, inside
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(10), up, internal, rt.About(schemas.PeerUp), rt.Announce("10.0.0.0/8", 1)),
		c.Send(rt.At(20), rt.About(schemas.PeerUp)), c.Close(rt.At(30)))
	f := a.Follower()
	a.StartWriter()
	a.Await("SELECT count() FROM routes", "5")
	for _, second := range []int{15, 25} { // before and after the repeated Peer Up
		rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(second), 1)
		if got := origins(a, routeview.Query{Addr: netip.MustParseAddr("10.0.0.1"), At: rt.At(second).Time()}); got != "*1 2" {
			t.Errorf("at second %d the routes are %q", second, got)
		}
	}
}

func TestLookingGlassFollowsRouterThatLosesOneOfTwoCollectors(t *testing.T) {
	t.Parallel()
	a, first, second := archive.New(t), rt.Session{Router: rt.Edge}, rt.Session{Router: rt.Edge}
	a.Produce(first.Open(rt.At(0)), first.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1), rt.Announce("11.0.0.0/8", 2)),
		second.Open(rt.At(5)), second.Send(rt.At(6), rt.Announce("10.0.0.0/8", 1)), second.Close(rt.At(7)),
		first.Send(rt.At(20), rt.Announce("12.0.0.0/8", 3)), first.Close(rt.At(5000)))
	f := a.Follower()
	a.StartWriter()
	a.Await("SELECT count() FROM bmp_sessions FINAL WHERE event = 'closed'", "2")
	a.Await("SELECT count() FROM routes", "4")
	for addr, as := range map[string]uint32{"10.0.0.1": 1, "11.0.0.1": 2, "12.0.0.1": 3} {
		rt.WantAS(t, f.RIB(), addr, rt.At(4000), as)
		if got := origins(a, routeview.Query{Addr: netip.MustParseAddr(addr), At: rt.At(4000).Time()}); got != fmt.Sprint("*", as) {
			t.Errorf("the routes to %s are %q", addr, got)
		}
	}
}

func TestLookingGlassKnowsDumpOlderThanRetention(t *testing.T) {
	t.Parallel()
	a := archive.New(t)
	a.Produce(rt.Dump(rt.Now().Add(-10*365*24*time.Hour), 10, 1))
	a.StartWriter()
	a.Await("SELECT count() FROM routes", "1")
	if got := origins(a, routeview.Query{Addr: netip.MustParseAddr("10.0.0.1")}); got != "*1" {
		t.Errorf("the routes are %q", got)
	}
}

func TestLookingGlassMarksRejectedRoutes(t *testing.T) {
	t.Parallel()
	a, c := archive.New(t), rt.Session{Router: rt.Edge}
	customer := schemas.Peer{Addr: netip.MustParseAddr("198.51.100.7"), AS: 64507}
	hijack, own := rt.Announce("10.1.5.0/24", 666), rt.Announce("20.0.0.0/8", 2)
	hijack.Peer, hijack.RIB, own.Peer = customer, schemas.AdjInPre, customer
	aggregate := rt.Announce("10.1.0.0/16", 1)
	aggregate.Attributes.AddSegment(schemas.ASSet, []uint32{8, 9})
	aggregate.ConfederationPath = []uint32{65001}
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(10), hijack, aggregate), c.Send(rt.At(20), own), c.Close(rt.At(100)))
	table := past(a, "3")
	agree(a, table, 15, "10.1.5.5", "", "*666 1")
	agree(a, table, 25, "10.1.5.5", "", "*1 -666") // for a route to another address
	a.Await("SELECT as_path, origin_as, confederation_path FROM routes WHERE ends_in_set", "[64500,1,8,9]\t1\t[65001]")
}

func TestLookingGlassImportsByRouteTarget(t *testing.T) {
	t.Parallel()
	const red, redTarget, blueTarget = 64496<<32 | 1, 64496<<32 | 100, 64496<<32 | 200
	a, c := archive.New(t), rt.Session{Router: rt.Edge}
	site := rt.About(schemas.PeerUp)
	site.Peer.Type, site.Peer.RD, site.TableName = schemas.RDPeer, red, "red"
	gone := rt.AnnounceVPN("10.1.0.0/16", 1, red)
	gone.Action = schemas.Withdraw
	a.Produce(c.Open(rt.At(0)),
		c.Send(rt.At(10), site, rt.AnnounceVPN("10.2.0.0/16", 2, red+1, redTarget), rt.AnnounceVPN("10.2.0.0/24", 3, red+2, blueTarget)),
		c.Send(rt.At(20), rt.AnnounceVPN("10.1.0.0/16", 1, red, redTarget)),
		c.Send(rt.At(30), rt.AnnounceVPN("10.1.0.0/16", 1, red, blueTarget)),
		c.Send(rt.At(40), gone), c.Close(rt.At(100)))
	table := past(a, "6")
	for second, want := range map[int]string{15: "3 2", 25: "*2 3", 35: "*3 2", 45: "*3 2"} {
		agree(a, table, second, "10.2.0.1", "red", want)
	}
}

func TestLookingGlassKeepsLinkLocalPeersApart(t *testing.T) {
	t.Parallel()
	a, c := archive.New(t, "clickhouse.retention.routes=2h"), rt.Session{Router: rt.Edge}
	from := func(as uint32, u *schemas.RouteUpdate) *schemas.RouteUpdate {
		u.Peer = schemas.Peer{Addr: netip.MustParseAddr("fe80::1"), AS: as, BGPID: netip.AddrFrom4([4]byte{10, 0, 0, byte(as)})}
		return u
	}
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), from(1, rt.Announce("10.0.0.0/8", 1)), from(2, rt.Announce("10.0.0.0/8", 2))),
		c.Send(rt.At(2), from(2, rt.About(schemas.PeerDown))), c.Close(rt.Now()))
	a.StartWriter()
	a.Await("SELECT count() FROM routes", "3")
	rt.Must(t, a.Store.CarryRoutes(t.Context(), time.Time{}, time.Now()))
	clickhousetest.Query(t, a.Store, "TRUNCATE TABLE routes")
	clickhousetest.Query(t, a.Store, "OPTIMIZE TABLE routes_carried FINAL")
	if got := origins(a, routeview.Query{Addr: netip.MustParseAddr("10.0.0.1")}); got != "*1" {
		t.Errorf("the routes are %q", got)
	}
}
