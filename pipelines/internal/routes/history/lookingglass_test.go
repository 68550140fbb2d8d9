package history_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/routes/follower"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

// origins lists the candidates' origins, with a star on the winner and a minus
// on the rejected.
func (a *archive) origins(q routeview.Query) string {
	a.T.Helper()
	answer, err := lookingglass.New(a.env.Config, a.store, nil)(a.T.Context(), q)
	rt.Must(a.T, err)
	var words []string
	for _, c := range answer.Candidates {
		words = append(words, fmt.Sprint(map[bool]string{true: "*"}[c.Chosen], map[bool]string{true: "-"}[c.Rejected], c.OriginAS))
	}
	return strings.Join(words, " ")
}

func TestLookingGlassAgreesWithTheFlows(t *testing.T) {
	t.Parallel()
	a, c, other := newArchive(t), rt.Session{Router: rt.Edge}, rt.Session{Router: rt.Core}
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
	f, err := follower.OpenPast(t.Context(), a.Kafka, a.Config, a.Logger, rt.At(0))
	rt.Must(t, err)
	defer f.Close()
	rt.Must(t, f.Advance(t.Context(), rt.Now()))
	a.startWriter()
	a.await("SELECT count() FROM routes WHERE as_path[-1] = 6", "1")

	addr := netip.MustParseAddr("10.1.2.3")
	for second, want := range map[int]string{
		5: "", 15: "*1", 25: "*2 1", 35: "*3 2 1", 45: "*3 4", 55: "*3 4", 65: "*3 4", 75: "*3", 400: "",
		550: "*5", 850: "*5", 950: "", 1300: "*6", 1400: "",
	} {
		if got := a.origins(routeview.Query{Addr: addr, At: rt.At(second).Time(), Exporter: rt.Edge.Addr}); got != want {
			t.Errorf("at second %d the routes are %q, want %q", second, got, want)
		}
		var winner uint32
		_, _ = fmt.Sscanf(want, "*%d", &winner) // with no route it stays 0
		rt.WantAS(t, f.RIB(), addr.String(), rt.At(second), winner)
	}

	answer, err := lookingglass.New(a.env.Config, a.store, nil)(t.Context(), routeview.Query{Addr: addr, At: rt.At(35).Time(), Exporter: netip.MustParseAddr("203.0.113.77")})
	rt.Must(t, err)
	best := answer.Candidates[0]
	got := fmt.Sprintln(answer.Match, best.RouterName, best.Peer, best.ASPath, best.Communities, best.LargeCommunities, best.LocalPref, best.Since.Sub(rt.Epoch.Time()))
	if want := "peer_up edge-1 198.51.100.7 [64500 3] [65000:1] [4200000000:1:2] 200 30s\n"; got != want || answer.Candidates[1].Reason == "" {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestLookingGlassKnowsRouteOlderThanRetention(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t, "clickhouse.retention.routes=2h"), rt.Session{Router: rt.Edge}
	recently := rt.Now().Add(-time.Minute)
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 666)), c.Send(rt.At(2), rt.Announce("10.0.0.0/8", 1)), c.Send(recently, rt.Announce("10.0.0.0/8", 2)))
	a.startWriter()
	a.await("SELECT count() FROM routes", "3")
	rt.Must(t, a.store.CarryRoutes(t.Context(), time.Time{}, time.Now()))
	clickhousetest.Query(t, a.store, "DELETE FROM routes WHERE time < now() - INTERVAL 2 HOUR")

	q := routeview.Query{Addr: netip.MustParseAddr("10.0.0.1"), At: recently.Add(-time.Hour).Time()}
	if got := a.origins(q); got != "*1" {
		t.Errorf("before the change the routes are %q", got)
	}
	q.At = rt.At(10).Time()
	if _, err := lookingglass.New(a.env.Config, a.store, nil)(t.Context(), q); !errors.Is(err, routeview.ErrQuery) {
		t.Errorf("a time before the retention gives %v", err)
	}
}

func TestLookingGlassTellsEBGPFromIBGP(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t), rt.Session{Router: rt.Edge}
	inside := schemas.Peer{Addr: netip.MustParseAddr("10.9.9.9"), AS: 64496, BGPID: netip.MustParseAddr("10.9.9.9")}
	up, internal := rt.About(schemas.PeerUp), rt.Announce("10.0.0.0/8", 2)
	up.Peer, internal.Peer = inside, inside
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(10), up, internal, rt.About(schemas.PeerUp), rt.Announce("10.0.0.0/8", 1)),
		c.Send(rt.At(20), rt.About(schemas.PeerUp)), c.Close(rt.At(30)))
	f := a.follower()
	a.startWriter()
	a.await("SELECT count() FROM routes", "5")
	for _, second := range []int{15, 25} { // before and after the repeated Peer Up
		rt.WantAS(t, f.RIB(), "10.0.0.1", rt.At(second), 1)
		if got := a.origins(routeview.Query{Addr: netip.MustParseAddr("10.0.0.1"), At: rt.At(second).Time()}); got != "*1 2" {
			t.Errorf("at second %d the routes are %q", second, got)
		}
	}
}

func TestLookingGlassFollowsRouterThatLosesOneOfTwoCollectors(t *testing.T) {
	t.Parallel()
	a, first, second := newArchive(t), rt.Session{Router: rt.Edge}, rt.Session{Router: rt.Edge}
	a.Produce(first.Open(rt.At(0)), first.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1), rt.Announce("11.0.0.0/8", 2)),
		second.Open(rt.At(5)), second.Send(rt.At(6), rt.Announce("10.0.0.0/8", 1)), second.Close(rt.At(7)),
		first.Send(rt.At(20), rt.Announce("12.0.0.0/8", 3)), first.Close(rt.At(5000)))
	f := a.follower()
	a.startWriter()
	a.await("SELECT count() FROM bmp_sessions FINAL WHERE event = 'closed'", "2")
	a.await("SELECT count() FROM routes", "4")
	for addr, as := range map[string]uint32{"10.0.0.1": 1, "11.0.0.1": 2, "12.0.0.1": 3} {
		rt.WantAS(t, f.RIB(), addr, rt.At(4000), as)
		if got := a.origins(routeview.Query{Addr: netip.MustParseAddr(addr), At: rt.At(4000).Time()}); got != fmt.Sprint("*", as) {
			t.Errorf("the routes to %s are %q", addr, got)
		}
	}
}

func TestLookingGlassKnowsDumpOlderThanRetention(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	a.Produce(rt.Dump(rt.Now().Add(-10*365*24*time.Hour), 10, 1))
	a.startWriter()
	a.await("SELECT count() FROM routes", "1")
	if got := a.origins(routeview.Query{Addr: netip.MustParseAddr("10.0.0.1")}); got != "*1" {
		t.Errorf("the routes are %q", got)
	}
}

// agree checks that the looking glass lists these routes, and that a flow gets its winner.
func (a *archive) agree(table *rib.RIB, second int, addr, vrf, want string) {
	a.T.Helper()
	flows := rt.FlowTo(addr, rt.At(second))
	if got := a.origins(routeview.Query{Addr: flows[0].DstAddr, At: rt.At(second).Time(), Exporter: rt.Edge.Addr, VRF: vrf}); got != want {
		a.T.Errorf("at second %d the routes to %s are %q, want %q", second, addr, got, want)
	}
	var winner uint32
	_, _ = fmt.Sscanf(want, "*%d", &winner) // with no route it stays 0
	flows[0].InVRFName = vrf
	if table.NewReader().Enrich(flows); flows[0].DstAS != winner {
		a.T.Errorf("at second %d a flow to %s is in AS %d, want %d", second, addr, flows[0].DstAS, winner)
	}
}

// past stores the history, which has so many rows, and returns the routes that flows get.
func (a *archive) past(rows string) *rib.RIB {
	f, err := follower.OpenPast(a.T.Context(), a.Kafka, a.Config, a.Logger, rt.At(0))
	rt.Must(a.T, err)
	a.T.Cleanup(f.Close)
	rt.Must(a.T, f.Advance(a.T.Context(), rt.Now()))
	a.startWriter()
	a.await("SELECT count() FROM routes", rows)
	return f.RIB()
}

func TestLookingGlassMarksRejectedRoutes(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t), rt.Session{Router: rt.Edge}
	customer := schemas.Peer{Addr: netip.MustParseAddr("198.51.100.7"), AS: 64507}
	hijack, own := rt.Announce("10.1.5.0/24", 666), rt.Announce("20.0.0.0/8", 2)
	hijack.Peer, hijack.RIB, own.Peer = customer, schemas.AdjInPre, customer
	aggregate := rt.Announce("10.1.0.0/16", 1)
	aggregate.Attributes.AddSegment(schemas.ASSet, []uint32{8, 9})
	aggregate.ConfederationPath = []uint32{65001}
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(10), hijack, aggregate), c.Send(rt.At(20), own), c.Close(rt.At(100)))
	table := a.past("3")
	a.agree(table, 15, "10.1.5.5", "", "*666 1")
	a.agree(table, 25, "10.1.5.5", "", "*1 -666") // for a route to another address
	a.await("SELECT as_path, origin_as, confederation_path FROM routes WHERE ends_in_set", "[64500,1,8,9]\t1\t[65001]")
}

func TestLookingGlassImportsByRouteTarget(t *testing.T) {
	t.Parallel()
	const red, redTarget, blueTarget = 64496<<32 | 1, 64496<<32 | 100, 64496<<32 | 200
	a, c := newArchive(t), rt.Session{Router: rt.Edge}
	site := rt.About(schemas.PeerUp)
	site.Peer.Type, site.Peer.RD, site.TableName = schemas.RDPeer, red, "red"
	gone := rt.AnnounceVPN("10.1.0.0/16", 1, red)
	gone.Action = schemas.Withdraw
	a.Produce(c.Open(rt.At(0)),
		c.Send(rt.At(10), site, rt.AnnounceVPN("10.2.0.0/16", 2, red+1, redTarget), rt.AnnounceVPN("10.2.0.0/24", 3, red+2, blueTarget)),
		c.Send(rt.At(20), rt.AnnounceVPN("10.1.0.0/16", 1, red, redTarget)),
		c.Send(rt.At(30), rt.AnnounceVPN("10.1.0.0/16", 1, red, blueTarget)),
		c.Send(rt.At(40), gone), c.Close(rt.At(100)))
	table := a.past("6")
	for second, want := range map[int]string{15: "3 2", 25: "*2 3", 35: "*3 2", 45: "*3 2"} {
		a.agree(table, second, "10.2.0.1", "red", want)
	}
}

func TestLookingGlassKeepsLinkLocalPeersApart(t *testing.T) {
	t.Parallel()
	a, c := newArchive(t, "clickhouse.retention.routes=2h"), rt.Session{Router: rt.Edge}
	from := func(as uint32, u *schemas.RouteUpdate) *schemas.RouteUpdate {
		u.Peer = schemas.Peer{Addr: netip.MustParseAddr("fe80::1"), AS: as, BGPID: netip.AddrFrom4([4]byte{10, 0, 0, byte(as)})}
		return u
	}
	a.Produce(c.Open(rt.At(0)), c.Send(rt.At(1), from(1, rt.Announce("10.0.0.0/8", 1)), from(2, rt.Announce("10.0.0.0/8", 2))),
		c.Send(rt.At(2), from(2, rt.About(schemas.PeerDown))), c.Close(rt.Now()))
	a.startWriter()
	a.await("SELECT count() FROM routes", "3")
	rt.Must(t, a.store.CarryRoutes(t.Context(), time.Time{}, time.Now()))
	clickhousetest.Query(t, a.store, "TRUNCATE TABLE routes")
	clickhousetest.Query(t, a.store, "OPTIMIZE TABLE routes_carried FINAL")
	if got := a.origins(routeview.Query{Addr: netip.MustParseAddr("10.0.0.1")}); got != "*1" {
		t.Errorf("the routes are %q", got)
	}
}
