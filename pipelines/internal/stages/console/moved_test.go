package console

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// traffic is flows of two hours, of which What moved compares the second with the first.
type traffic []schemas.Flow

// add sends some hundreds of bit/s to a prefix, in flows too many to be chance.
func (all *traffic) add(hour, hundreds int, changes ...func(*schemas.Flow)) {
	for range 100 * hundreds {
		*all = append(*all, flow(time.Duration(hour)*time.Hour+40*time.Minute, bitPerSecond, func(f *schemas.Flow) {
			f.RouteSource = schemas.RouteRouter
			for _, change := range changes {
				change(f)
			}
		}))
	}
}

func routerAt(last byte) schemas.RouterID {
	return schemas.RouterID{Site: "ams", Addr: netip.AddrFrom4([4]byte{192, 0, 2, last})}
}

func on(last byte) func(*schemas.Flow) {
	return func(f *schemas.Flow) { f.Exporter = routerAt(last).Addr }
}

func inVRF(id uint32, name string) func(*schemas.Flow) {
	return func(f *schemas.Flow) { f.InVRF, f.InVRFName = id, name }
}

// withoutBMP leaves a flow only what its exporter knows.
func withoutBMP(f *schemas.Flow) { f.DstAttributes, f.RouteSource = nil, schemas.RouteFlow }

func (f *fixture) addRoutesOf(last byte, updates ...*schemas.RouteUpdate) {
	batch := f.store.NewRouteBatch()
	for i, u := range updates {
		batch.Append(routerAt(last), u, int32(last), int64(i))
	}
	if err := f.store.Insert(f.Context(), batch, clickhouse.Range{Partition: int32(last), To: int64(len(updates))}); err != nil {
		f.Fatal(err)
	}
}

// addSession opens a BMP session, in which peers 10 and 174 end their tables after a minute.
func (f *fixture) addSession(last byte, opened time.Duration) {
	var events []clickhouse.SessionEvent
	for _, peer := range []byte{10, 174} {
		events = append(events, clickhouse.SessionEvent{
			Time: schemas.At(start.Add(opened + time.Minute)), Opened: schemas.At(start.Add(opened)), Router: routerAt(last),
			Event: clickhouse.SessionEndOfRIB, Peer: update(0, peer, "").Peer, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast,
		})
	}
	if err := f.store.SaveSessions(f.Context(), 0, events); err != nil {
		f.Fatal(err)
	}
}

func TestMovedListsOnlyRealMoves(t *testing.T) {
	prefix := func(n uint32) string { return fmt.Sprintf("10.%d.0.0/16", n) }
	peer := func(n uint32) func(*schemas.Flow) { return routed(prefix(n), 10, n) }
	transit := func(n uint32) func(*schemas.Flow) { return routed(prefix(n), 174, n) }
	var all traffic
	// BMP is turned on, and then off.
	all.add(0, 1, transit(1), withoutBMP)
	all.add(1, 1, transit(1))
	all.add(0, 1, transit(2))
	all.add(1, 1, transit(2), withoutBMP)
	// It is turned on for a router that had borrowed another's routes.
	all.add(0, 1, routed(prefix(3), 174, 9, 3), func(f *schemas.Flow) { f.RouteSource = schemas.RouteOtherRouter })
	all.add(1, 1, transit(3))
	// One of two VRFs grows as the other shrinks. They have names, or only numbers.
	for n, vrfs := range map[uint32][2]func(*schemas.Flow){4: {inVRF(0, "red"), inVRF(0, "blue")}, 5: {inVRF(7, ""), inVRF(8, "")}} {
		all.add(0, 1, peer(n), vrfs[0])
		all.add(1, 3, peer(n), vrfs[0])
		all.add(0, 3, transit(n), vrfs[1])
		all.add(1, 1, transit(n), vrfs[1])
	}
	// One router's traffic grows beside another's, while its route flaps.
	all.add(0, 1, peer(6))
	all.add(1, 1, peer(6))
	all.add(0, 1, transit(6), on(2))
	all.add(1, 5, transit(6), on(2))
	// These do move: to another router, within a VRF, while BMP is away, and with no cause on their own router.
	all.add(0, 4, peer(11))
	all.add(0, 1, transit(11), on(2))
	all.add(1, 5, transit(11), on(2))
	all.add(0, 3, peer(12), inVRF(7, "red"))
	all.add(1, 3, transit(12), inVRF(7, "red"))
	all.add(0, 1, peer(12), inVRF(8, "blue"))
	all.add(1, 9, peer(12), inVRF(8, "blue"))
	all.add(0, 2, peer(13), on(3))
	all.add(1, 2, transit(13), on(3))
	all.add(0, 1, peer(14))
	all.add(1, 1, transit(14))
	// This router has no route of its own to it, and takes the second's.
	borrowed := func(f *schemas.Flow) { f.RouteSource = schemas.RouteOtherRouter }
	all.add(0, 5, routed(prefix(15), 174, 15), borrowed)
	all.add(1, 5, routed(prefix(15), 174, 9, 15), borrowed)

	f := newFixture(t, append(all, heardForTwoHours()...))
	const long, minute = -time.Hour, time.Minute
	ofVRF := func(rd schemas.RD, u *schemas.RouteUpdate) *schemas.RouteUpdate {
		u.Peer.Type, u.Peer.RD = schemas.RDPeer, 65000<<32|rd
		return u
	}
	up := func(rd schemas.RD, name string) *schemas.RouteUpdate {
		u := ofVRF(rd, update(long, 10, ""))
		u.Action, u.TableName = schemas.PeerUp, name
		return u
	}
	f.addRoutesOf(1, up(1, "red"), up(2, "blue"), update(long, 10, prefix(11), 10, 11), update(long, 10, prefix(14), 10, 14),
		ofVRF(1, update(long, 10, prefix(12), 10, 12)), ofVRF(2, update(long, 10, prefix(12), 10, 12)),
		update(61*minute, 174, prefix(1), 174, 1), update(61*minute, 174, prefix(3), 174, 3), update(62*minute, 10, prefix(11)),
		ofVRF(1, update(63*minute, 10, prefix(12))), ofVRF(2, update(64*minute, 10, prefix(12))), ofVRF(2, update(65*minute, 10, prefix(12), 10, 12)))
	f.addRoutesOf(2, update(long, 174, prefix(6), 174, 6), update(long, 10, prefix(11), 10, 11), update(long, 10, prefix(14), 10, 14),
		update(70*minute, 174, prefix(6)), update(71*minute, 174, prefix(6), 174, 6), update(72*minute, 10, prefix(11)), update(73*minute, 10, prefix(14)),
		update(long, 174, prefix(15), 174, 15), update(74*minute, 174, prefix(15), 174, 9, 15))
	preferred := update(80*minute+time.Second, 174, prefix(13), 174, 13)
	preferred.Attributes.LocalPref, preferred.Attributes.Communities = 200, []schemas.Community{174<<16 | 1}
	f.addRoutesOf(3, update(long, 10, prefix(13), 10, 13), update(long, 174, prefix(13), 174, 13), preferred)
	f.addSession(3, long)
	f.addSession(3, 80*minute)

	type change struct{ Summary string }
	type move struct {
		VRF   string
		Moved float64
		Cause change
	}
	lost := change{"AS10 (198.51.100.10) lost 10.13.0.0/16 on 192.0.2.3 while BMP was disconnected"}
	for _, by := range []string{"prefix", "as"} {
		f.equal("moves by "+by, ask[struct{ Moves []move }](f, "moved", append(secondHour, "by", by)...).Moves, []move{
			{"", 500, change{"AS174 (198.51.100.174) changed 10.15.0.0/16 on 192.0.2.2: AS path from 174 15 to 174 9 15"}},
			{"", 400, change{"AS10 (198.51.100.10) withdrew 10.11.0.0/16 on 192.0.2.1"}},
			{"red", 300, change{"AS10 (198.51.100.10) withdrew 10.12.0.0/16 on 192.0.2.1 in red"}},
			{"", 200, lost},
			{"", 100, change{}},
		})
	}
	f.equal("changes", ask[struct{ Changes []change }](f, "route-changes", append(secondHour, "address", "10.13.0.1")...).Changes, []change{
		lost, {"AS174 (198.51.100.174) changed 10.13.0.0/16 on 192.0.2.3: local preference from 0 to 200, communities from none to 174:1"},
	})

	unknown := func(parameters ...string) string {
		return ask[struct{ Unknown string }](f, "moved", parameters...).Unknown
	}
	f.equal("the first hour", unknown("from", at(0), "to", at(time.Hour)), "The earlier period has no flows, so what moved is unknown.")
	f.equal("the third hour", unknown("from", at(2*time.Hour), "to", at(3*time.Hour)), "The later period has no flows, so what moved is unknown.")
	f.equal("where nothing moved", unknown(append(secondHour, "filter", "dst_as = 6")...), "")
}

func TestPeeringMarksProvidersUnderAFilter(t *testing.T) {
	// AS174 is a provider, and the filter leaves only traffic that comes from it.
	f := newFixture(t, []schemas.Flow{
		flow(time.Hour, bitPerSecond, routed("10.3.0.0/16", 174, 3)),
		flow(time.Hour, bitPerSecond, func(f *schemas.Flow) { f.SrcAS, f.InInterface, f.OutInterface = 174, f.OutInterface, f.InInterface }),
	})
	type candidate struct{ Relation string }
	f.equal("candidates", ask[struct{ Candidates []candidate }](f, "peering", append(secondHour, "filter", "src_as = 174")...).Candidates, []candidate{{"provider"}})
}
