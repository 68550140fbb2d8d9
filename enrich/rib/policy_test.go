package rib_test

import (
	"testing"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

const (
	pre  = schemas.AdjInPre
	post = schemas.AdjInPost
	loc  = schemas.LocRIB

	rightful = 10
	hijacker = 66
)

var (
	transit, customer = peer(1), peer(2)
	locRIB            = schemas.Peer{Type: schemas.LocRIBPeer, AS: 64496}
)

func TestRejectedRoutesEnrichNoFlow(t *testing.T) {
	for _, ips := range []struct{ cover, specific, addr, other, otherFamily string }{
		{"20.1.0.0/16", "20.1.5.0/24", "20.1.5.5", "30.0.0.0/8", "2001:db8::/32"},
		{"2001:db8::/32", "2001:db8:5::/48", "2001:db8:5::5", "3fff::/20", "30.0.0.0/8"},
	} {
		hijack, accepted, best := route(customer, pre, ips.specific, hijacker), route(transit, post, ips.cover, rightful), route(locRIB, loc, ips.cover, rightful)
		passed, own := route(customer, post, ips.specific, hijacker), route(customer, post, ips.other, 2)
		endOfRIB := func(p schemas.Peer, kind schemas.RIBKind) message {
			return messageOf(schemas.EndOfRIB, p, kind).with(func(m *message) { m.Family = hijack.Family })
		}
		vrfLocRIB := schemas.Peer{Type: schemas.LocRIBPeer, RD: red}
		for _, s := range []scenario{
			{name: "a Loc-RIB", messages: []message{hijack, best}, want: rightful},
			{name: "post-policy routes of the peer", messages: []message{hijack, accepted, own}, want: rightful},
			{name: "no accepted cover", messages: []message{hijack, own}},
			{name: "the peer's post-policy routes are of the other family", want: rightful,
				messages: []message{hijack, accepted, route(customer, post, ips.otherFamily, 2)}},
			{name: "only a post-policy Peer Up", messages: []message{messageOf(schemas.PeerUp, customer, post), hijack, accepted}, want: rightful},
			{name: "only a post-policy End-of-RIB", messages: []message{hijack, accepted, endOfRIB(customer, post)}, want: rightful, ordered: true},
			{name: "only a post-policy withdrawal", messages: []message{hijack, passed.withdrawn()}, ordered: true},
			{name: "accepted, then filtered", messages: []message{hijack, passed, accepted, passed.withdrawn()}, want: rightful, ordered: true},
			{name: "one path of two is accepted", want: 7, messages: []message{
				hijack.with(func(m *message) { m.Routes[0].PathID, m.Attributes.LocalPref = 1, 999 }),
				route(customer, post, ips.specific, 7).with(func(m *message) { m.Routes[0].PathID = 2 }),
			}},
			{name: "the only peer with accepted routes goes down", ordered: true,
				messages: []message{messageOf(schemas.PeerUp, customer, post), hijack, accepted, messageOf(schemas.PeerDown, transit, post)}},
			{name: "the peer comes back", want: rightful, ordered: true,
				messages: []message{best, hijack, messageOf(schemas.PeerDown, customer, pre), hijack}},
			{name: "the peer comes back, and sends its pre-policy routes first", want: rightful, ordered: true,
				messages: []message{accepted, own, messageOf(schemas.PeerDown, customer, pre), hijack}},
			{name: "the Loc-RIB goes down", messages: []message{hijack, best, messageOf(schemas.PeerDown, locRIB, loc)}, ordered: true},
			{name: "rejected on another router", want: rightful, messages: []message{
				hijack.with(onReflector), best.with(onReflector), route(transit, post, "0.0.0.0/0", 1), route(transit, post, "::/0", 1),
			}},

			// The router tells nothing better than the pre-policy route.
			{name: "post-policy routes of another peer", messages: []message{hijack, accepted}, want: hijacker},
			{name: "the Loc-RIB of another VRF", messages: []message{hijack, route(vrfLocRIB, loc, ips.cover, rightful)}, want: hijacker},
			{name: "the Loc-RIB of another family", messages: []message{hijack, route(locRIB, loc, ips.otherFamily, rightful)}, want: hijacker},
			{name: "FRR names views that it does not monitor", want: hijacker,
				messages: []message{messageOf(schemas.PeerUp, locRIB, loc), hijack, endOfRIB(customer, post), endOfRIB(locRIB, loc)}},
		} {
			s.flow, s.wantSrc = to(ips.addr), s.want
			s.flow.SrcAddr, s.flow.NextHop = s.flow.DstAddr, customer.Addr
			s.run(t)
		}
	}
}

func onReflector(m *message) { m.reflector = true }

func TestPrePolicyRoutesServeOnceANewSessionSendsNothingBetter(t *testing.T) {
	r := rib.New(rib.Config{Settle: time.Minute})
	w := routerOf(t, r, routerID(1))
	best, offered := route(locRIB, loc, "20.0.0.0/8", rightful), route(customer, pre, "20.1.0.0/16", 2)
	best.Time, offered.Time = second(1), second(11)
	apply(t, w, &best.RouteUpdate)
	w.Opened(second(10))
	apply(t, w, &offered.RouteUpdate, announce(second(200), 1, host(1)))
	wantAS(t, r, second(69), "20.1.0.1", rightful)
	wantAS(t, r, second(70), "20.1.0.1", 2)
}

func TestPrePolicyRoutesServeOnceALocRIBStaysDown(t *testing.T) {
	r := rib.New(rib.Config{Settle: time.Minute})
	w := routerOf(t, r, routerID(1))
	best, offered, down := route(locRIB, loc, "20.0.0.0/8", rightful), route(customer, pre, "20.1.0.0/16", 2), messageOf(schemas.PeerDown, locRIB, loc)
	best.Time, offered.Time, down.Time = second(1), second(2), second(10)
	apply(t, w, &best.RouteUpdate, &offered.RouteUpdate, &down.RouteUpdate)
	wantAS(t, r, second(69), "20.1.0.1", 0)
	wantAS(t, r, second(70), "20.1.0.1", 2)
}

func TestExplainMarksRejectedRoutes(t *testing.T) {
	renamed := func(as uint32) func(*message) { // so that each has an origin of its own
		return func(m *message) { m.Attributes.ASPath = []uint32{as} }
	}
	for kind, from := range map[schemas.RIBKind]schemas.Peer{loc: locRIB, post: customer} {
		offered := route(customer, pre, "20.1.0.0/16", 1)
		s := scenario{flow: to("20.1.5.5"), messages: []message{
			route(customer, pre, "20.1.5.0/24", hijacker), offered,
			offered.with(func(m *message) { m.Peer, m.RIB = from, kind }).with(renamed(rightful)),
			route(transit, post, "20.0.0.0/8", 3),
		}}
		got := s.explain(t)
		if c := got[hijacker]; !c.Rejected || c.Usable || c.Chosen {
			t.Errorf("%v: the hijack is %+v", kind, c)
		}
		if c := got[1]; c.Rejected || c.Usable {
			t.Errorf("%v: the accepted route, before policy, is %+v", kind, c)
		}
		if !got[rightful].Chosen || !got[rightful].Usable || !got[3].Usable || got[3].Chosen {
			t.Errorf("%v: the accepted routes are %+v and %+v", kind, got[rightful], got[3])
		}
	}
}

func TestPeersThatShareALinkLocalAddress(t *testing.T) {
	first := schemas.Peer{Addr: ip("fe80::1"), AS: 1, BGPID: ip("10.0.0.1")}
	for name, second := range map[string]schemas.Peer{
		"another AS":  {Addr: first.Addr, AS: 2, BGPID: ip("10.0.0.2")},
		"the same AS": {Addr: first.Addr, AS: 1, BGPID: ip("10.0.0.2")},
	} {
		kept := route(first, post, "2001:db8::/32", 1)
		other := route(second, post, "2001:db8::/32", 2).with(func(m *message) { m.Attributes.LocalPref = 200 })
		noID := schemas.Peer{Addr: second.Addr, AS: second.AS, BGPID: ip("0.0.0.0")}
		all := []scenario{
			{name: "both up", messages: []message{kept, other}, want: 2},
			{name: "a withdrawal", messages: []message{other, kept, other.withdrawn()}, want: 1, ordered: true},
			{name: "a Peer Down", messages: []message{kept, other, messageOf(schemas.PeerDown, second, post)}, want: 1, ordered: true},
			{name: "a Peer Up with no BGP id", ordered: true,
				messages: []message{messageOf(schemas.PeerUp, noID, post), other, messageOf(schemas.PeerDown, second, post)}},
		}
		if second.AS != first.AS {
			all = append(all, scenario{name: "a Peer Down with no BGP id", want: 1, ordered: true,
				messages: []message{kept, other, messageOf(schemas.PeerDown, noID, post)}})
		}
		for _, s := range all {
			s.name, s.flow = name+": "+s.name, to("2001:db8::1")
			s.run(t)
		}
	}
}

func TestOriginASOfAggregatesAndConfederations(t *testing.T) {
	up := messageOf(schemas.PeerUp, transit, post).with(func(m *message) { m.LocalAS = 64496 })
	path := func(sequence, set []uint32) message {
		return route(transit, post, "20.0.0.0/8", 0).with(func(m *message) {
			m.Attributes = &schemas.Attributes{}
			m.Attributes.AddSegment(schemas.ASConfedSequence, []uint32{65001})
			m.Attributes.AddSegment(schemas.ASSequence, sequence)
			m.Attributes.AddSegment(schemas.ASSet, set)
			m.ConfederationPath = []uint32{65001}
		})
	}
	external := []message{up.with(func(m *message) { m.Peer = customer }), route(customer, post, "20.0.0.0/8", 5)}
	for _, s := range []scenario{
		{name: "an aggregate", messages: []message{up, path([]uint32{1, 2}, []uint32{3, 4})}, want: 2},
		{name: "our own aggregate", messages: []message{up, path(nil, []uint32{3, 4})}, want: 64496},
		{name: "a member AS's route", messages: []message{up, path(nil, nil)}, want: 64496},
		{name: "eBGP beats a member AS", messages: append(external, up, path([]uint32{1}, nil)), want: 5},
	} {
		s.flow, s.ordered = to("20.0.0.1"), true
		s.run(t)
	}
}
