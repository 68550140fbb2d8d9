package routes

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

func (t *Tracker) applyAll(records ...*schemas.BMPRecord) {
	for _, r := range records {
		t.Apply(r)
	}
	t.Publish()
}

// expire ends the sessions that have been silent for too long at a time.
func (t *Tracker) expire(now schemas.Timestamp) {
	t.each(func(r *router) {
		if now > r.silentEnd() {
			r.expire()
		}
	})
}

func TestRepeatsAreDroppedAndGapsNoted(t *testing.T) {
	env := newEnv(t)
	tracker, c := NewTracker(env, Hooks{}), collected{router: edge}
	opened, first := c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1))
	tracker.applyAll(opened, first, c.send(at(2), announce("10.0.0.0/8", 2)), opened, first)
	wantAS(t, tracker.RIB(), "10.0.0.1", at(1), 1)
	wantAS(t, tracker.RIB(), "10.0.0.1", at(1000), 2)
	wantDrops(t, env, "repeated_record:2")
	if tracker.find(edge).Incomplete {
		t.Error("repeats made the router incomplete")
	}

	c.alive(at(3)) // lost
	tracker.applyAll(c.send(at(4), announce("10.0.0.0/8", 3)))
	wantAS(t, tracker.RIB(), "10.0.0.1", at(4), 3)
	if !tracker.find(edge).Incomplete {
		t.Error("a gap left the router complete")
	}
	if tracker.applyAll(c.open(at(5))); tracker.find(edge).Incomplete {
		t.Error("a new session left the router incomplete")
	}
}

func TestBadMessageSparesItsNeighbours(t *testing.T) {
	env := newEnv(t)
	tracker, c := NewTracker(env, Hooks{}), collected{router: edge}
	payload := slices.Concat(routegen.AppendBMP(nil, announce("10.0.0.0/8", 1)), []byte{3, 0, 0, 0, 7, 0, 0}, routegen.AppendBMP(nil, announce("11.0.0.0/8", 2)))
	tracker.applyAll(c.open(at(0)), c.record(at(1), schemas.BMPMessages, payload))
	wantAS(t, tracker.RIB(), "10.0.0.1", at(1), 1)
	wantAS(t, tracker.RIB(), "11.0.0.1", at(1), 2)
	wantDrops(t, env, "malformed_message:1")
}

func TestReconnectSwapsRoutesWithNoGap(t *testing.T) {
	env := newEnv(t)
	tracker, old, next := NewTracker(env, Hooks{}), collected{router: edge}, collected{router: edge}
	tracker.applyAll(old.open(at(0)), old.send(at(1), about(schemas.PeerUp), announce("10.0.0.0/8", 1), announce("11.0.0.0/8", 1)),
		next.open(at(10)), next.send(at(11), about(schemas.PeerUp)),
		old.send(at(9), withdraw("10.0.0.0/8")), old.close(at(12)), // the first collector is slow to notice
		next.send(at(13), announce("10.0.0.0/8", 2)), next.send(at(14), about(schemas.EndOfRIB)))
	for second, want := range map[int][2]uint32{9: {1, 1}, 10: {1, 1}, 12: {1, 1}, 13: {2, 1}, 15: {2, 0}, 5000: {2, 0}} {
		wantAS(t, tracker.RIB(), "10.0.0.1", at(second), want[0])
		wantAS(t, tracker.RIB(), "11.0.0.1", at(second), want[1])
	}
	wantDrops(t, env, "superseded_session:1")
}

func TestMoveToCollectorWhoseClockIsBehind(t *testing.T) {
	tracker, c := NewTracker(newEnv(t), Hooks{}), collected{router: edge}
	tracker.applyAll(c.open(at(100)), c.close(at(101)), c.open(at(50)), c.send(at(51), announce("10.0.0.0/8", 1)))
	wantAS(t, tracker.RIB(), "10.0.0.1", at(5000), 1)
}

func TestRoutesOutlastTheirSessionByTheGraceTime(t *testing.T) {
	tracker, c := NewTracker(newEnv(t, "rib.grace=1m"), Hooks{}), collected{router: edge}
	tracker.applyAll(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)), c.close(at(10)))
	tracker.Release(at(60))
	wantAS(t, tracker.RIB(), "10.0.0.1", at(69), 1)
	wantAS(t, tracker.RIB(), "10.0.0.1", at(71), 0)
	if tracker.Release(at(71)); len(tracker.RIB().Stats().Routers) != 0 {
		t.Error("the router is still held")
	}
}

func TestSilentSession(t *testing.T) {
	tracker, c := NewTracker(newEnv(t, "rib.grace=1m", "rib.session_timeout=30s"), Hooks{}), collected{router: edge}
	tracker.applyAll(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)), c.alive(at(10)))
	tracker.expire(at(39))
	wantAS(t, tracker.RIB(), "10.0.0.1", at(5000), 1)
	tracker.expire(at(41))
	wantAS(t, tracker.RIB(), "10.0.0.1", at(99), 1)
	wantAS(t, tracker.RIB(), "10.0.0.1", at(101), 0)

	// It was only a relay that was away, and the router resends nothing.
	tracker.each(func(r *router) { r.release(at(3600), at(0)) })
	tracker.applyAll(c.alive(at(15)))
	wantAS(t, tracker.RIB(), "10.0.0.1", at(5000), 1)

	tracker.expire(at(3600))
	if tracker.each(func(r *router) { r.release(at(7200), at(3600)) }); len(tracker.RIB().Stats().Routers) != 0 {
		t.Error("a killed collector's routes are still held")
	}
}

func TestLongSilenceBeforeANewSessionEndsTheOld(t *testing.T) {
	tracker, c := NewTracker(newEnv(t), Hooks{}), collected{router: edge}
	tracker.applyAll(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)), c.open(at(1000)))
	wantAS(t, tracker.RIB(), "10.0.0.1", at(300), 1)
	wantAS(t, tracker.RIB(), "10.0.0.1", at(900), 0)
	wantAS(t, tracker.RIB(), "10.0.0.1", at(1001), 0)
}

func TestFilters(t *testing.T) {
	var seen []int
	env := newEnv(t, "rib.kinds=adj-in-post", "rib.rds=0:0,65000:1", "rib.keep_as_paths=false", "rib.keep_communities=false")
	tracker := NewTracker(env, Hooks{Update: func(_ schemas.RouterID, u *schemas.RouteUpdate) {
		seen = append(seen, int(u.Routes[0].Prefix.Addr().As4()[0]), len(u.Attributes.ASPath))
	}})
	pre, red, blue := announce("11.0.0.0/8", 2), announce("12.0.0.0/8", 3), announce("13.0.0.0/8", 4)
	pre.RIB = schemas.AdjInPre
	red.Peer.Type, red.Peer.RD = schemas.RDPeer, 2<<48|65000<<16|1 // type 2, and written alike
	blue.Peer.Type, blue.Peer.RD = schemas.RDPeer, 65000<<32|2
	c := collected{router: edge}
	tracker.applyAll(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1), pre, red, blue))
	if want := []int{10, 2, 12, 2}; !slices.Equal(seen, want) || tracker.RIB().Stats().Routers[0].Routes != 2 {
		t.Errorf("the hook saw %v, want %v; the RIB has %+v", seen, want, tracker.RIB().Stats())
	}
	flows := flowTo("10.0.0.1", at(1))
	tracker.RIB().NewReader().Enrich(flows)
	if a := flows[0].DstAttributes; flows[0].DstAS != 1 || len(a.ASPath) != 1 || a.PathLength != 2 || len(a.Communities) != 0 {
		t.Errorf("the flow got AS %d and %+v", flows[0].DstAS, a)
	}
}

func TestEveryWayToMatchAnExporter(t *testing.T) {
	env := newEnv(t, "rib.aliases=[{exporter: 203.0.113.1, router: 192.0.2.1}]")
	tracker, c := NewTracker(env, Hooks{}), collected{router: edge}
	tracker.applyAll(c.open(at(0)), c.record(at(1), schemas.BMPMessages, routegen.AppendInitiation(nil, "edge-1")), c.send(at(1), about(schemas.PeerUp)))
	for addr, want := range map[string]rib.MatchKind{
		"203.0.113.1": rib.MatchAlias, "192.0.2.1": rib.MatchSource, "198.51.100.2": rib.MatchPeerUp,
		"203.0.113.77": rib.MatchPeerUp, "203.0.113.9": rib.MatchName,
	} {
		if id, got := tracker.RIB().Match(schemas.ExporterID{Site: edge.Site, Addr: netip.MustParseAddr(addr)}, "edge-1"); id != edge || got != want {
			t.Errorf("%s matches %v by %q, want %q", addr, id, got, want)
		}
	}
}

func TestAddPathOverrideReachesTheParser(t *testing.T) {
	env := newEnv(t, "rib.add_path=[{subnet: 192.0.2.1, mode: always}]")
	tracker := NewTracker(env, Hooks{})
	for _, id := range []schemas.RouterID{edge, core} {
		c := collected{router: id}
		tracker.applyAll(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1))) // which has no path identifier
	}
	if got := [2]uint64{tracker.find(edge).Skipped, tracker.find(core).Skipped}; got != [2]uint64{1, 0} {
		t.Errorf("skipped %v", got)
	}
}

// dump is a TABLE_DUMP file's one record: firstByte.0.0.0/8 from an origin.
func dump(t schemas.Timestamp, firstByte, origin byte) *schemas.BMPRecord {
	body := []byte{0, 0, 0, 0, firstByte, 0, 0, 0, 8, 1, 0, 0, 0, 0, 198, 51, 100, 1, 0, 1, 0, 7, 0x40, 2, 4, 2, 1, 0, origin}
	payload := append(binary.BigEndian.AppendUint32([]byte{0, 0, 0, 0, 0, 12, 0, 1}, uint32(len(body))), body...)
	return &schemas.BMPRecord{Time: t, Kind: schemas.BMPTable, Session: uint64(t), Payload: payload}
}

func TestFirstDumpServesThePastAndTheNextReplacesIt(t *testing.T) {
	tracker := NewTracker(newEnv(t, "rib.kinds=loc"), Hooks{})
	tracker.applyAll(dump(at(100), 10, 1), dump(at(200), 11, 2))
	tracker.expire(at(5000))
	for second, want := range map[int][2]uint32{0: {1, 0}, 199: {1, 0}, 200: {0, 2}, 9000: {0, 2}} {
		wantAS(t, tracker.RIB(), "10.0.0.1", at(second), want[0])
		wantAS(t, tracker.RIB(), "11.0.0.1", at(second), want[1])
	}
}

func TestDumpOfAnotherFamilyReplacesNothing(t *testing.T) {
	d := dumps{}
	for session, step := range []struct {
		family schemas.Family
		want   bool
	}{{schemas.IPv4Unicast, false}, {schemas.IPv6Unicast, false}, {schemas.IPv4Unicast, true}, {schemas.IPv6Unicast, false}} {
		u := &schemas.RouteUpdate{Peer: upstream, Family: step.family}
		if d.replaces(u, uint64(session)) != step.want || d.replaces(u, uint64(session)) {
			t.Errorf("dump %d", session)
		}
	}
}

func FuzzLoadRouter(f *testing.F) {
	f.Add([]byte(`{"site":"a","address":"192.0.2.1","session":{"id":"1","phase":"up"},"parser":{"version":1},"dumps":{"::1":null}}` + "\n"))
	f.Fuzz(func(t *testing.T, state []byte) {
		tracker := newTracker(&newEnv(t).Config.RIB, nil, nil, Hooks{})
		if r, err := tracker.load(state); err == nil {
			c := collected{router: r.id}
			tracker.applyAll(c.open(at(0)), c.send(at(1), announce("10.0.0.0/8", 1)), dump(at(2), 10, 1))
		}
	})
}
