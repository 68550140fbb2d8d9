package rib_test

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/schemas"
)

const ownAS = 3

type naiveVRP struct {
	prefix    netip.Prefix
	maxLength int
	as        uint32
}

type naiveUpdate struct {
	time, expires int
	vrps          []naiveVRP
}

type naiveRoute struct {
	prefix netip.Prefix
	path   []uint32
	set    bool
}

// naiveRPKI is RFC 6811 as it is written, over whole sets.
type naiveRPKI [2][]naiveUpdate

func (m *naiveRPKI) state(r naiveRoute, at int) (state schemas.RPKIState) {
	origin := uint32(ownAS)
	if len(r.path) > 0 {
		origin = r.path[len(r.path)-1]
	}
	var vrps []naiveVRP
	for _, updates := range m {
		for _, u := range slices.Backward(updates) {
			if u.time <= at {
				if at < u.expires {
					vrps, state = append(vrps, u.vrps...), schemas.RPKINotFound
				}
				break
			}
		}
	}
	for _, v := range vrps {
		if v.prefix.Bits() <= r.prefix.Bits() && v.prefix.Contains(r.prefix.Addr()) {
			if state = schemas.RPKIInvalid; !r.set && v.as != 0 && v.as == origin && r.prefix.Bits() <= v.maxLength {
				return schemas.RPKIValid
			}
		}
	}
	return state
}

// crowdedPrefix draws from few prefixes, which nest, and span several of the cache's blocks.
func crowdedPrefix(rng *rand.Rand) netip.Prefix {
	some := func() byte { return byte(rng.IntN(2) << 7) }
	if rng.IntN(2) == 0 {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{byte(10 + rng.IntN(2)), some(), some(), some()}), []int{7, 9, 16, 17, 24, 25, 32}[rng.IntN(7)]).Masked()
	}
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0x2a, some(), some(), some(), 8: some(), 15: some()}), []int{8, 12, 24, 32, 64, 65, 128}[rng.IntN(7)]).Masked()
}

// nextUpdate takes some VRPs out of a source's last set, and adds some.
func nextUpdate(rng *rand.Rand, earlier []naiveUpdate, now int) naiveUpdate {
	next := naiveUpdate{time: now, expires: now + 5 + rng.IntN(60)}
	if n := len(earlier); n > 0 {
		next.vrps = slices.DeleteFunc(slices.Clone(earlier[n-1].vrps), func(naiveVRP) bool { return rng.IntN(12) == 0 })
	}
	for range rng.IntN(3) {
		p := crowdedPrefix(rng)
		next.vrps = append(next.vrps, naiveVRP{p, min(p.Bits()+[]int{0, 1, 8, 128}[rng.IntN(4)], p.Addr().BitLen()), rng.Uint32N(4)})
	}
	return next
}

func TestRPKIStatesMatchANaiveModel(t *testing.T) {
	seen := map[schemas.RPKIState]int{}
	for seed := range uint64(20) {
		rng, r := rand.New(rand.NewPCG(seed, 19)), rib.New(rib.Config{})
		routes := loadCrowdedRoutes(t, r, rng)
		var model naiveRPKI
		var history rpki.History
		reader := r.NewReader()
		for now := 100; now < 400; now += rng.IntN(12) {
			source := rng.IntN(len(model))
			next := nextUpdate(rng, model[source], now)
			publish(t, &history, string(rune('a'+source)), next, len(model[source]) == 0 || rng.IntN(8) == 0)
			model[source] = append(model[source], next)
			r.SetVRPs(history.Table())

			flows := make([]schemas.Flow, 150)
			for i := range flows {
				at := now + 5 - rng.IntN([]int{1, 8, 90}[i/50])
				flows[i] = schemas.Flow{Time: second(at).Add(time.Second - 1), Site: site, Exporter: routerID(1 + rng.IntN(2)).Addr,
					SrcAddr: crowdedPrefix(rng).Addr(), DstAddr: crowdedPrefix(rng).Addr()}
			}
			reader.Enrich(flows)
			for _, f := range flows {
				want := func(addr netip.Addr, prefix netip.Prefix, a *schemas.Attributes) schemas.RPKIState {
					if a == nil {
						return 0
					}
					at := int(f.Time / 1e9)
					state := model.state(naiveRoute{prefix, a.ASPath, a.EndsInSet}, at)
					if state == schemas.RPKIInvalid && slices.ContainsFunc(routes, func(r naiveRoute) bool {
						return r.prefix.Contains(addr) && model.state(r, at) != schemas.RPKIInvalid
					}) {
						state = schemas.RPKIInvalidCovered
					}
					seen[state]++
					return state
				}
				if src, dst := want(f.SrcAddr, f.SrcPrefix, f.SrcAttributes), want(f.DstAddr, f.DstPrefix, f.DstAttributes); f.SrcRPKI != src || f.DstRPKI != dst {
					t.Fatalf("seed %d, at %d of %d: %v to %v is %q and %q, want %q and %q", seed, f.Time/1e9, now, f.SrcPrefix, f.DstPrefix, f.SrcRPKI, f.DstRPKI, src, dst)
				}
			}
		}
	}
	for state := range schemas.RPKIInvalidCovered + 1 {
		if seen[state] < 1000 {
			t.Errorf("only %d routes were %q", seen[state], state)
		}
	}
}

// loadCrowdedRoutes gives two routers routes from two peers each, some with empty paths or final sets.
func loadCrowdedRoutes(t *testing.T, r *rib.RIB, rng *rand.Rand) (routes []naiveRoute) {
	for n := range 4 {
		w, taken := routerOf(t, r, routerID(1+n/2)), map[netip.Prefix]bool{}
		apply(t, w, &schemas.RouteUpdate{Time: 1, Action: schemas.PeerUp, Peer: peer(n), RIB: schemas.AdjInPost, LocalAS: ownAS})
		for range 8 {
			route, a := naiveRoute{prefix: crowdedPrefix(rng)}, &schemas.Attributes{}
			if taken[route.prefix] {
				continue
			}
			if rng.IntN(5) > 0 {
				a.AddSegment(schemas.ASSequence, []uint32{9, 1 + rng.Uint32N(3)})
			}
			if rng.IntN(6) == 0 {
				a.AddSegment(schemas.ASSet, []uint32{1 + rng.Uint32N(3)})
			}
			u := announce(1, 0, route.prefix)
			if u.Peer, u.Attributes = peer(n), a; route.prefix.Addr().Is6() {
				u.Family = schemas.IPv6Unicast
			}
			apply(t, w, u)
			taken[route.prefix], routes = true, append(routes, naiveRoute{route.prefix, a.ASPath, a.EndsInSet})
		}
	}
	return routes
}

// publish passes an update through its stored form.
func publish(t *testing.T, h *rpki.History, source string, next naiveUpdate, snapshot bool) {
	var list []rpki.VRP
	for _, v := range next.vrps {
		vrp, err := rpki.NewVRP(v.prefix, v.maxLength, v.as)
		check(t, err)
		list = append(list, vrp)
	}
	set, at, expires := rpki.NewSet(list), second(next.time).Time(), second(next.expires).Time()
	u := rpki.Change(source, h.Table().Latest(source), set, at, expires)
	if snapshot {
		u = rpki.Snapshot(source, set, at, expires)
	}
	u, err := rpki.ParseUpdate(u.Append(nil))
	check(t, err)
	check(t, h.Apply(u))
}

func TestRPKICoverAndOriginCases(t *testing.T) {
	const day = 86400
	aggregate, specific := prefixes("10.0.0.0/16")[0], prefixes("10.0.1.0/24")[0]
	with := func(u *schemas.RouteUpdate, change func(*schemas.RouteUpdate)) *schemas.RouteUpdate {
		change(u)
		return u
	}
	for _, tc := range []struct {
		name     string
		other    *schemas.RouteUpdate
		at       int
		imported bool
		want     schemas.RPKIState
	}{
		{"a valid aggregate covers", announce(1, 1, aggregate), 2 * day, false, schemas.RPKIInvalidCovered},
		{"a default route covers", announce(1, 9, prefixes("0.0.0.0/0")...), 2 * day, false, schemas.RPKIInvalidCovered},
		{"a later route does not", announce(second(2*day+1), 1, aggregate), 2 * day, false, schemas.RPKIInvalid},
		{"a rejected route does not", with(announce(1, 1, aggregate), func(u *schemas.RouteUpdate) { u.RIB = schemas.AdjInPre }), 2 * day, false, schemas.RPKIInvalid},
		{"a VPN's route does not", with(announce(1, 1, aggregate), func(u *schemas.RouteUpdate) { u.Family, u.Routes[0].RD = schemas.IPv4VPN, 7 }), 2 * day, false, schemas.RPKIInvalid},
		{"our route is unknown without our AS", with(announce(1, 1, specific), func(u *schemas.RouteUpdate) {
			u.Attributes, u.Peer = &schemas.Attributes{}, schemas.Peer{Addr: peer(2).Addr}
		}), 2 * day, false, 0},
		{"a flow before the first set has none", announce(1, 1, specific), 2*day - 1, false, 0},
		{"unless it was imported", announce(1, 1, specific), day, true, schemas.RPKIInvalid},
		{"and is not much older", announce(1, 1, specific), day - 1, true, 0},
	} {
		r := rib.New(rib.Config{})
		apply(t, routerOf(t, r, routerID(1)), announce(1, 2, specific), tc.other)
		var history rpki.History
		publish(t, &history, "a", naiveUpdate{2 * day, 3 * day, []naiveVRP{{aggregate, 16, 1}}}, true)
		r.SetVRPs(history.Table())
		flows := []schemas.Flow{{Time: second(tc.at), Imported: tc.imported, Site: site, Exporter: routerID(1).Addr, DstAddr: specific.Addr()}}
		if r.NewReader().Enrich(flows); flows[0].DstRPKI != tc.want || flows[0].DstPrefix != specific {
			t.Errorf("%s: %v is %q, want %q", tc.name, flows[0].DstPrefix, flows[0].DstRPKI, tc.want)
		}
	}
}
