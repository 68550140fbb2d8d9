package tracker

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/sim/routegen"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

func newTracker(env *stage.Env, watch Watcher) *Tracker {
	return New(&env.Config.RIB, NewRIB(&env.Config.RIB), env.Telemetry, watch)
}

func (t *Tracker) applyAll(records ...*schemas.BMPRecord) {
	for _, r := range records {
		t.Apply(r)
	}
	t.Publish()
}

// expire ends the sessions that have been silent for too long at a time.
func (t *Tracker) expire(now schemas.Timestamp) {
	t.Each(func(r *Router) {
		if now > r.SilentEnd() {
			r.Expire()
		}
	})
}

func TestApplyDropsRepeatsAndNotesGaps(t *testing.T) {
	env := rt.NewEnv(t)
	tracker, c := newTracker(env, nil), rt.Session{Router: rt.Edge}
	opened, first := c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1))
	tracker.applyAll(opened, first, c.Send(rt.At(2), rt.Announce("10.0.0.0/8", 2)), opened, first)
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(1), 1)
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(1000), 2)
	rt.WantDrops(t, env, "repeated_record:2")
	if tracker.Find(rt.Edge).Incomplete {
		t.Error("repeats made the router incomplete")
	}

	c.Alive(rt.At(3)) // lost
	tracker.applyAll(c.Send(rt.At(4), rt.Announce("10.0.0.0/8", 3)))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(4), 3)
	if !tracker.Find(rt.Edge).Incomplete {
		t.Error("a gap left the router complete")
	}
	if tracker.applyAll(c.Open(rt.At(5))); tracker.Find(rt.Edge).Incomplete {
		t.Error("a new session left the router incomplete")
	}
}

func TestApplySkipsOnlyTheBadMessage(t *testing.T) {
	env := rt.NewEnv(t)
	tracker, c := newTracker(env, nil), rt.Session{Router: rt.Edge}
	payload := slices.Concat(routegen.AppendBMP(nil, rt.Announce("10.0.0.0/8", 1)), []byte{3, 0, 0, 0, 7, 0, 0}, routegen.AppendBMP(nil, rt.Announce("11.0.0.0/8", 2)))
	tracker.applyAll(c.Open(rt.At(0)), c.Record(rt.At(1), schemas.BMPMessages, payload))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(1), 1)
	rt.WantAS(t, tracker.RIB(), "11.0.0.1", rt.At(1), 2)
	rt.WantDrops(t, env, "malformed_message:1")
}

func TestReconnectSwapsRoutesWithNoGap(t *testing.T) {
	env := rt.NewEnv(t)
	tracker, old, next := newTracker(env, nil), rt.Session{Router: rt.Edge}, rt.Session{Router: rt.Edge}
	tracker.applyAll(old.Open(rt.At(0)), old.Send(rt.At(1), rt.About(schemas.PeerUp), rt.Announce("10.0.0.0/8", 1), rt.Announce("11.0.0.0/8", 1)),
		next.Open(rt.At(10)), next.Send(rt.At(11), rt.About(schemas.PeerUp)),
		old.Send(rt.At(9), rt.Withdraw("10.0.0.0/8")), old.Close(rt.At(12)), // the first collector is slow to notice
		next.Send(rt.At(13), rt.Announce("10.0.0.0/8", 2)), next.Send(rt.At(14), rt.About(schemas.EndOfRIB)))
	for second, want := range map[int][2]uint32{9: {1, 1}, 10: {1, 1}, 12: {1, 1}, 13: {2, 1}, 15: {2, 0}, 5000: {2, 0}} {
		rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(second), want[0])
		rt.WantAS(t, tracker.RIB(), "11.0.0.1", rt.At(second), want[1])
	}
	rt.WantDrops(t, env, "superseded_session:1")
}

func TestMoveToCollectorWhoseClockIsBehind(t *testing.T) {
	tracker, c := newTracker(rt.NewEnv(t), nil), rt.Session{Router: rt.Edge}
	tracker.applyAll(c.Open(rt.At(100)), c.Close(rt.At(101)), c.Open(rt.At(50)), c.Send(rt.At(51), rt.Announce("10.0.0.0/8", 1)))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(5000), 1)
}

func TestRoutesOutlastTheirSessionByTheGraceTime(t *testing.T) {
	tracker, c := newTracker(rt.NewEnv(t, "rib.grace=1m"), nil), rt.Session{Router: rt.Edge}
	tracker.applyAll(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), c.Close(rt.At(10)))
	tracker.Release(rt.At(60))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(69), 1)
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(71), 0)
	if tracker.Release(rt.At(71)); len(tracker.RIB().Stats().Routers) != 0 {
		t.Error("the router is still held")
	}
}

func TestSilentSession(t *testing.T) {
	tracker, c := newTracker(rt.NewEnv(t, "rib.grace=1m", "rib.session_timeout=30s"), nil), rt.Session{Router: rt.Edge}
	tracker.applyAll(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), c.Alive(rt.At(10)))
	tracker.expire(rt.At(39))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(5000), 1)
	tracker.expire(rt.At(41))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(99), 1)
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(101), 0)

	// It was only a relay that was away, and the router resends nothing.
	tracker.Each(func(r *Router) { r.Release(rt.At(3600), rt.At(0)) })
	tracker.applyAll(c.Alive(rt.At(15)))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(5000), 1)

	tracker.expire(rt.At(3600))
	if tracker.Each(func(r *Router) { r.Release(rt.At(7200), rt.At(3600)) }); len(tracker.RIB().Stats().Routers) != 0 {
		t.Error("a killed collector's routes are still held")
	}
}

func TestLongSilenceBeforeANewSessionEndsTheOld(t *testing.T) {
	tracker, c := newTracker(rt.NewEnv(t), nil), rt.Session{Router: rt.Edge}
	tracker.applyAll(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), c.Open(rt.At(1000)))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(300), 1)
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(900), 0)
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(1001), 0)
}

func TestFilters(t *testing.T) {
	var seen []int
	env := rt.NewEnv(t, "rib.kinds=adj-in-post", "rib.rds=0:0,65000:1", "rib.keep_as_paths=false", "rib.keep_communities=false")
	tracker := newTracker(env, func(_ schemas.RouterID, u *schemas.RouteUpdate) {
		seen = append(seen, int(u.Routes[0].Prefix.Addr().As4()[0]), len(u.Attributes.ASPath))
	})
	pre, red, blue := rt.Announce("11.0.0.0/8", 2), rt.Announce("12.0.0.0/8", 3), rt.Announce("13.0.0.0/8", 4)
	pre.RIB = schemas.AdjInPre
	red.Peer.Type, red.Peer.RD = schemas.RDPeer, 2<<48|65000<<16|1 // type 2, and written alike
	blue.Peer.Type, blue.Peer.RD = schemas.RDPeer, 65000<<32|2
	c := rt.Session{Router: rt.Edge}
	tracker.applyAll(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1), pre, red, blue))
	if want := []int{10, 2, 12, 2}; !slices.Equal(seen, want) || tracker.RIB().Stats().Routers[0].Routes != 2 {
		t.Errorf("the hook saw %v, want %v; the RIB has %+v", seen, want, tracker.RIB().Stats())
	}
	flows := rt.FlowTo("10.0.0.1", rt.At(1))
	tracker.RIB().NewReader().Enrich(flows)
	if a := flows[0].DstAttributes; flows[0].DstAS != 1 || len(a.ASPath) != 1 || a.PathLength != 2 || len(a.Communities) != 0 {
		t.Errorf("the flow got AS %d and %+v", flows[0].DstAS, a)
	}
}

func TestMatchExporterInEveryWay(t *testing.T) {
	env := rt.NewEnv(t, "rib.aliases=[{exporter: 203.0.113.1, router: 192.0.2.1}]")
	tracker, c := newTracker(env, nil), rt.Session{Router: rt.Edge}
	tracker.applyAll(c.Open(rt.At(0)), c.Record(rt.At(1), schemas.BMPMessages, routegen.AppendInitiation(nil, "edge-1")), c.Send(rt.At(1), rt.About(schemas.PeerUp)))
	for addr, want := range map[string]rib.MatchKind{
		"203.0.113.1": rib.MatchAlias, "192.0.2.1": rib.MatchSource, "198.51.100.2": rib.MatchPeerUp,
		"203.0.113.77": rib.MatchPeerUp, "203.0.113.9": rib.MatchName,
	} {
		if id, got := tracker.RIB().Match(schemas.ExporterID{Site: rt.Edge.Site, Addr: netip.MustParseAddr(addr)}, "edge-1"); id != rt.Edge || got != want {
			t.Errorf("%s matches %v by %q, want %q", addr, id, got, want)
		}
	}
}

func TestAddPathOverrideReachesTheParser(t *testing.T) {
	env := rt.NewEnv(t, "rib.add_path=[{subnet: 192.0.2.1, mode: always}]")
	tracker := newTracker(env, nil)
	for _, id := range []schemas.RouterID{rt.Edge, rt.Core} {
		c := rt.Session{Router: id}
		tracker.applyAll(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1))) // which has no path identifier
	}
	if got := [2]uint64{tracker.Find(rt.Edge).Skipped, tracker.Find(rt.Core).Skipped}; got != [2]uint64{1, 0} {
		t.Errorf("skipped %v", got)
	}
}

func FuzzLoadRouter(f *testing.F) {
	f.Add([]byte(`{"site":"a","address":"192.0.2.1","session":{"id":"1","phase":"up"},"parser":{"version":1},"dumps":{"::1":null}}` + "\n"))
	f.Fuzz(func(t *testing.T, state []byte) {
		tracker := New(&rt.NewEnv(t).Config.RIB, nil, nil, nil)
		if r, err := tracker.Load(state); err == nil {
			c := rt.Session{Router: r.RouterID}
			tracker.applyAll(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), rt.Dump(rt.At(2), 10, 1))
		}
	})
}

func TestImportedRoutesServeOnlyImportedFlows(t *testing.T) {
	tracker, live := newTracker(rt.NewEnv(t), nil), rt.Session{Router: rt.Edge}
	captured := rt.Session{Router: schemas.RouterID{Site: rt.Edge.Site + schemas.ImportSuffix, Addr: rt.Edge.Addr}}
	tracker.applyAll(live.Open(rt.At(0)), live.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1), rt.Announce("12.0.0.0/8", 3)), rt.Dump(rt.At(2), 13, 4),
		captured.Open(rt.At(5)), captured.Send(rt.At(6), rt.Announce("10.0.0.0/8", 666), rt.Announce("11.0.0.0/8", 667)))
	var flows []schemas.Flow
	for _, addr := range []string{"10.0.0.1", "11.0.0.1", "12.0.0.1", "13.0.0.1"} {
		flow := rt.FlowTo(addr, rt.At(10))[0]
		flows = append(flows, flow, flow)
		flows[len(flows)-1].Imported = true
	}
	tracker.RIB().NewReader().Enrich(flows)
	for i, want := range []uint32{1, 666, 0, 667, 3, 3, 4, 4} {
		if f := flows[i]; f.DstAS != want {
			t.Errorf("a flow to %v (imported: %v) is in AS %d, want %d", f.DstAddr, f.Imported, f.DstAS, want)
		}
	}
}

func TestRouterLimitDisplacesRoutersWithoutRoutes(t *testing.T) {
	tracker, early, late := newTracker(rt.NewEnv(t), nil), rt.Session{Router: rt.Core}, rt.Session{Router: rt.Edge}
	tracker.applyAll(early.Open(rt.At(0)), early.Send(rt.At(0), rt.Announce("11.0.0.0/8", 2)))
	idle := make([]rt.Session, maxRouters+76)
	for i := range idle {
		c := &idle[i]
		c.Router = schemas.RouterID{Site: "default", Addr: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}
		tracker.Apply(c.Open(rt.At(1)))
		tracker.Apply(c.Record(rt.At(1), schemas.BMPMessages, routegen.AppendInitiation(nil, "idle")))
	}
	tracker.Apply(late.Open(rt.At(2)))
	for i := range 2 * len(idle) {
		tracker.Apply(idle[i%len(idle)].Alive(rt.At(3)))
	}
	tracker.applyAll(late.Send(rt.At(4), rt.Announce("10.0.0.0/8", 1)))
	wantAS := func(addr string, as uint32) { rt.WantAS(t, tracker.RIB(), addr, rt.At(5), as) }
	wantAS("10.0.0.1", 1)
	wantAS("11.0.0.1", 2)
	if r := tracker.Find(rt.Edge); r == nil || r.Incomplete {
		t.Error("the late router lost the start of its session")
	}
}

func TestPlainBGPRouteLosesWhatTheRouterAddedForTheCollector(t *testing.T) {
	for opening, want := range map[string]string{schemas.OpenedByBGP: "[7 64500 1] 3 invalid IP", "": "[64500 64500 7 64500 1] 5 192.0.2.1"} {
		tracker, c := newTracker(rt.NewEnv(t), nil), rt.Session{Router: rt.Edge}
		opened, u := c.Open(rt.At(0)), rt.Announce("10.0.0.0/8", 1)
		opened.Payload = []byte(opening)
		u.Peer, u.RIB, u.NextHop = schemas.Peer{Type: schemas.LocRIBPeer, AS: 64500, BGPID: rt.Core.Addr}, schemas.LocRIB, rt.Edge.Addr
		u.Attributes.ASPath = []uint32{64500, 64500, 7, 64500, 1}
		tracker.applyAll(opened, c.Send(rt.At(1), u))
		flows := rt.FlowTo("10.0.0.1", rt.At(1))
		tracker.RIB().NewReader().Enrich(flows)
		if a := flows[0].DstAttributes; fmt.Sprint(a.ASPath, a.PathLength, flows[0].NextHop) != want {
			t.Errorf("opened with %q, the route is %+v via %v; want %s", opening, a, flows[0].NextHop, want)
		}
	}
}

func TestApplyCountsAMalformedAttributeAndWithdraws(t *testing.T) {
	env := rt.NewEnv(t)
	tracker, c := newTracker(env, nil), rt.Session{Router: rt.Edge}
	bad := rt.Announce("10.0.0.0/8", 2)
	bad.Attributes.Origin = 9
	tracker.applyAll(c.Open(rt.At(0)), c.Send(rt.At(1), rt.Announce("10.0.0.0/8", 1)), c.Record(rt.At(2), schemas.BMPMessages, routegen.AppendBMP(nil, bad)))
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(1), 1)
	rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(2), 0)
	rt.WantDrops(t, env, "malformed_attribute:1")
}
