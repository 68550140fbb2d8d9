package tracker

import (
	"net/netip"
	"testing"

	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

func TestDumpAppliesToEarlierTimesAndUntilReplaced(t *testing.T) {
	tracker := newTracker(rt.NewEnv(t, "rib.kinds=loc"), nil)
	tracker.applyAll(rt.Dump(rt.At(100), 10, 1), rt.Dump(rt.At(200), 11, 2))
	tracker.expire(rt.At(5000))
	for second, want := range map[int][2]uint32{0: {1, 0}, 199: {1, 0}, 200: {0, 2}, 9000: {0, 2}} {
		rt.WantAS(t, tracker.RIB(), "10.0.0.1", rt.At(second), want[0])
		rt.WantAS(t, tracker.RIB(), "11.0.0.1", rt.At(second), want[1])
	}
}

func TestDumpOfAnotherFamilyReplacesNothing(t *testing.T) {
	d := dumps{}
	for session, step := range []struct {
		family schemas.Family
		want   bool
	}{{schemas.IPv4Unicast, false}, {schemas.IPv6Unicast, false}, {schemas.IPv4Unicast, true}, {schemas.IPv6Unicast, false}} {
		u := &schemas.RouteUpdate{Peer: rt.Upstream, Family: step.family}
		if d.replaces(u, uint64(session)) != step.want || d.replaces(u, uint64(session)) {
			t.Errorf("dump %d", session)
		}
	}
}

func TestDumpsReplaceEachPeerOfALinkLocalAddress(t *testing.T) {
	d := dumps{}
	for session, want := range []bool{false, true} {
		for as := range uint32(2) {
			u := &schemas.RouteUpdate{Peer: schemas.Peer{Addr: netip.MustParseAddr("fe80::1"), AS: 1 + as}, Family: schemas.IPv6Unicast}
			if got := d.replaces(u, uint64(session)); got != want {
				t.Errorf("dump %d replaces the routes of AS %d: %t", session, u.Peer.AS, got)
			}
		}
	}
}
