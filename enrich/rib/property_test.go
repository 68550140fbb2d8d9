package rib_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

const staleTime = 40 * time.Second

// Few of everything, so that updates collide.
var (
	worldRouters = []schemas.RouterID{routerID(1), routerID(2), {}}
	worldHops    = []netip.Addr{ip("192.0.2.1"), ip("192.0.2.2"), ip("2001:db8::1")}
	worldPeers   = []schemas.Peer{
		peer(1), peer(2), peer(3),
		{Type: schemas.RDPeer, RD: 1, Addr: peer(1).Addr, BGPID: peer(4).BGPID},
		{Type: schemas.LocRIBPeer, BGPID: peer(5).BGPID},
		{Type: schemas.LocRIBPeer, RD: 2, BGPID: peer(6).BGPID},
	}
	// Only the first four go into VRFs. Global flows to them would get guesses,
	// which the model leaves to TestEnrichVPNFlows.
	worldPrefixes = prefixes("10.0.0.0/8", "10.1.0.0/24", "10.1.0.128/25", "fd00::/64",
		"0.0.0.0/0", "20.0.0.0/8", "20.1.0.0/22", "20.1.1.0/24", "20.1.1.7/32", "2001:db8::/32", "2001:db8:1::/48", "2001:db8:1::1/128")
)

// world applies the same random history to a RIB and to the model.
type world struct {
	*rand.Rand
	t            *testing.T
	rib          *rib.RIB
	model        model
	now, horizon schemas.Timestamp
}

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }

func (w *world) update() schemas.RouteUpdate {
	u := schemas.RouteUpdate{
		Time: w.now, Action: schemas.Announce, Peer: pick(w, worldPeers...), NextHop: pick(w, worldHops...),
		RIB:    pick(w, schemas.AdjInPre, schemas.AdjInPre, schemas.AdjInPost, schemas.AdjInPost, schemas.AdjOutPost),
		Family: pick(w, schemas.IPv4Unicast, schemas.IPv4Unicast, schemas.IPv4VPN),
	}
	if u.Peer.Type == schemas.LocRIBPeer && w.IntN(3) == 0 {
		u.RIB = schemas.LocRIB
	}
	switch n := w.IntN(30); {
	case n == 0:
		u.Action = schemas.PeerDown
		return u
	case n < 4:
		u.Action = schemas.EndOfRIB
		return u
	case n < 12:
		u.Action = schemas.Withdraw
	}
	u.Attributes = &schemas.Attributes{
		ASPath: []uint32{1 + w.Uint32N(2), 100 + w.Uint32N(50)}, MED: w.Uint32N(3),
		PathLength: pick[uint16](w, 2, 2, 2, 2, 3), Origin: pick[uint8](w, 0, 0, 0, 0, 2), LocalPref: pick[uint32](w, 100, 100, 100, 100, 90),
		Communities:      pick(w, nil, []schemas.Community{1, 2}),
		LargeCommunities: pick(w, nil, []schemas.LargeCommunity{{Global: 1, Local1: 2, Local2: 3}}),
	}
	n := schemas.NLRI{PathID: pick[uint32](w, 0, 0, 7)}
	if u.Family == schemas.IPv4VPN {
		n.RD, n.Label = pick[schemas.RD](w, 1, 2), w.Uint32N(2)
	}
	for _, n.Prefix = range w.prefixesOf(n.RD | u.Peer.RD) {
		if w.IntN(3) == 0 {
			u.Routes = append(u.Routes, n)
		}
	}
	return u
}

func (w *world) prefixesOf(vrf schemas.RD) []netip.Prefix {
	if vrf != 0 {
		return worldPrefixes[:4]
	}
	return worldPrefixes[4:]
}

func (w *world) step() {
	w.now = w.now.Add(pick(w, 0, 0, time.Second))
	id := pick(w, worldRouters...)
	router := routerOf(w.t, w.rib, id)
	switch n := w.IntN(100); {
	case n < 3:
		router.Opened(w.now)
		w.model.opened(id, w.now)
	case n < 4:
		grace := pick(w, 0, 10*time.Second, time.Minute)
		router.Closed(w.now, grace)
		w.model.closed(id, w.now, grace)
	case n < 8:
		w.horizon += schemas.Timestamp(w.Int64N(int64(w.now-w.horizon) + 1))
		router.Release(w.horizon)
	case n < 12:
		router.Compact()
	case n < 13:
		var saved bytes.Buffer
		check(w.t, router.Checkpoint(&saved))
		check(w.t, router.Restore(&saved))
		w.horizon = w.now
	default:
		u := w.update()
		check(w.t, router.Apply(&u))
		router.Publish()
		w.model.apply(id, u)
	}
}

func (w *world) flow() schemas.Flow {
	f := schemas.Flow{
		Time: max(w.horizon, w.now.Add(time.Second*time.Duration(pick(w, 0, 0, w.IntN(120)-60)))),
		Site: site, Exporter: routerID(1 + w.IntN(3)).Addr, InRD: pick[schemas.RD](w, 0, 0, 1, 2),
		NextHop: pick(w, netip.Addr{}, pick(w, worldHops...)), SrcAS: 7, DstAS: 8,
	}
	addr := func() netip.Addr {
		for {
			a := routegen.RandomAddr(w.Rand, pick(w, w.prefixesOf(f.InRD)...))
			if f.InRD != 0 || !worldPrefixes[0].Contains(a) {
				return a
			}
		}
	}
	f.SrcAddr, f.DstAddr = addr(), addr()
	return f
}

func (w *world) compare(reader *rib.Reader, n int) (routed int) {
	flows, want := make([]schemas.Flow, n), make([]schemas.Flow, n)
	for i := range flows {
		flows[i] = w.flow()
		if i > 0 && w.IntN(n) > n/20 { // most flows share a datagram with the one before
			flows[i].Time, flows[i].Exporter = flows[i-1].Time, flows[i-1].Exporter
		}
		want[i] = w.model.enrich(flows[i])
	}
	f := flows[0]
	e := w.rib.Explain(rib.Query{Addr: f.DstAddr, Time: f.Time, Exporter: schemas.ExporterID{Site: site, Addr: f.Exporter}, RD: f.InRD, NextHop: f.NextHop})
	var explained *schemas.Attributes
	if len(e.Candidates) > 0 && e.Candidates[0].Chosen {
		explained = &e.Candidates[0].Attributes
	}
	if !reflect.DeepEqual(explained, want[0].DstAttributes) {
		w.t.Fatalf("explained %+v, want %+v", e, want[0].DstAttributes)
	}
	if old := reader.Enrich(flows); old != 0 {
		w.t.Fatalf("%d flows count as too old", old)
	}
	for i := range flows {
		if !reflect.DeepEqual(flows[i], want[i]) {
			w.t.Fatalf("at %d:\n got %+v %+v\nwant %+v %+v", w.now, flows[i], flows[i].DstAttributes, want[i], want[i].DstAttributes)
		}
		if flows[i].DstAttributes != nil {
			routed++
		}
	}
	return routed
}

func (w *world) compareCounts() {
	for _, id := range worldRouters {
		routerOf(w.t, w.rib, id).Release(w.now)
	}
	for _, stats := range w.rib.Stats().Routers {
		want, byPeer := 0, 0
		w.model.edit(stats.ID, w.now, func(r *modelRoute) {
			if r.Prefix.IsValid() {
				want++
			}
		})
		for _, p := range stats.Peers {
			byPeer += p.Routes
		}
		if stats.Routes != want || byPeer != want {
			w.t.Errorf("%v has %d routes, %d by peer, want %d", stats.ID, stats.Routes, byPeer, want)
		}
	}
}

func TestRIBAgreesWithModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, rib: rib.New(rib.Config{Settle: staleTime}), now: second(100), horizon: second(50)}
			w.model.ends, w.model.up = map[schemas.RouterID]schemas.Timestamp{}, map[modelPeer]bool{}
			reader, routed := w.rib.NewReader(), 0
			for range 800 {
				w.step()
				routed += w.compare(reader, 4)
			}
			w.compare(reader, 300) // more than one batch
			w.compareCounts()
			if routed < 1000 {
				t.Errorf("only %d flows had a route, so the test shows little", routed)
			}
		})
	}
}
