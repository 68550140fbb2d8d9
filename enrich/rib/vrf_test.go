package rib_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

// Router 1 has the VRF red. Each provider edge has its own distinguishers.
const (
	red schemas.RD = 64496<<32 + iota + 1
	redOnPE2
	blueOnPE2
	redOnPE3

	redTarget schemas.RouteTarget = 64496<<32 + iota + 100
	blueTarget
	sharedTarget

	// The origins.
	redSite, redRemote, blueRemote, redDefault, internet = 11, 12, 22, 10, 99
)

var (
	reflector = peer(9)
	redCE     = schemas.Peer{Type: schemas.RDPeer, RD: red, Addr: ip("10.9.9.9"), AS: redSite}
	redLocRIB = schemas.Peer{Type: schemas.LocRIBPeer, RD: red}
	pe1       = routerID(1).Addr
	pe2, pe3  = ip("192.0.2.2"), ip("192.0.2.3")
)

func labelOf(rd schemas.RD) uint32 { return 24000 + uint32(rd&0xff) }

func vpnRoute(rd schemas.RD, prefix string, hop netip.Addr, as uint32, targets ...schemas.RouteTarget) message {
	return route(reflector, post, prefix, as).with(func(m *message) {
		m.Family += schemas.IPv4VPN - schemas.IPv4Unicast
		m.Routes[0].RD, m.Routes[0].Label, m.NextHop, m.RouteTargets = rd, labelOf(rd), hop, targets
	})
}

func named(p schemas.Peer, kind schemas.RIBKind, name string) message {
	return messageOf(schemas.PeerUp, p, kind).with(func(m *message) { m.TableName = name })
}

type vpnAddresses struct{ all, site, remote, specific, addr string }

var vpnFamilies = []vpnAddresses{
	{"0.0.0.0/0", "10.1.0.0/16", "10.2.0.0/16", "10.2.0.0/24", "10.2.0.1"},
	{"::/0", "fd01::/16", "fd02::/16", "fd02::/64", "fd02::1"},
}

func TestVRFImportsByRouteTarget(t *testing.T) {
	for _, ips := range vpnFamilies {
		var (
			own       = vpnRoute(red, ips.site, pe1, redSite, redTarget)
			remote    = vpnRoute(redOnPE2, ips.remote, pe2, redRemote, redTarget)
			blue      = vpnRoute(blueOnPE2, ips.specific, pe2, blueRemote, blueTarget)
			cover     = route(redCE, post, ips.all, redDefault)
			global    = route(transit, post, ips.specific, internet)
			second    = vpnRoute(redOnPE3, ips.remote, pe3, 13, redTarget)
			hub       = vpnRoute(redOnPE3, ips.all, pe3, 13, sharedTarget)
			targets   = func(t ...schemas.RouteTarget) func(*message) { return func(m *message) { m.RouteTargets = t } }
			prePolicy = func(m *message) { m.RIB = pre }
		)
		for _, tc := range []struct {
			scenario
			hop   netip.Addr
			label schemas.RD
		}{
			{scenario{name: "among other customers and the global table", messages: []message{own, remote, blue, global}, want: redRemote}, pe2, 0},
			{scenario: scenario{name: "more specific than the VRF's own", messages: []message{own, remote, blue, cover}, want: redRemote}},
			{scenario: scenario{name: "only others have the address", messages: []message{own, blue, global}}},
			{scenario{name: "the VRF's targets are unknown", messages: []message{remote, blue, global}}, pe2, 0},
			{scenario: scenario{name: "one of a route's targets", messages: []message{own, cover, remote.with(targets(sharedTarget, redTarget))}, want: redRemote}},
			{scenario: scenario{name: "one of the VRF's targets", messages: []message{own.with(targets(redTarget, sharedTarget)), cover, remote}, want: redRemote}},
			{scenario{name: "a management target that customers share", want: redRemote,
				messages: []message{own.with(targets(redTarget, sharedTarget)), remote, blue.with(targets(blueTarget, sharedTarget))}}, pe2, 0},
			{scenario: scenario{name: "only another customer with the management target has the address",
				messages: []message{own.with(targets(redTarget, sharedTarget)), blue.with(targets(blueTarget, sharedTarget))}}},
			{scenario: scenario{name: "the same, beside a default route", want: redDefault,
				messages: []message{own.with(targets(redTarget, sharedTarget)), cover, blue.with(targets(blueTarget, sharedTarget))}}},
			{scenario{name: "the same, for a flow to another edge",
				messages: []message{own.with(targets(redTarget, sharedTarget)), blue.with(targets(blueTarget, sharedTarget))}}, pe3, 0},
			{scenario{name: "the same, for a flow with another label",
				messages: []message{own.with(targets(redTarget, sharedTarget)), blue.with(targets(blueTarget, sharedTarget))}}, pe2, redOnPE2},
			{scenario{name: "some targets of each, and the flow's next hop", want: redRemote,
				messages: []message{own.with(targets(redTarget, sharedTarget)), cover, remote.with(targets(redTarget, blueTarget))}}, pe2, 0},
			{scenario: scenario{name: "the remote route is withdrawn", messages: []message{own, cover, remote, remote.withdrawn()}, want: redDefault, ordered: true}},
			{scenario: scenario{name: "the remote route changes its target", want: redDefault, ordered: true,
				messages: []message{own, cover, remote, remote.with(targets(blueTarget))}}},
			{scenario: scenario{name: "the VRF changes its target", want: blueRemote, ordered: true,
				messages: []message{own, remote, blue, own.with(targets(blueTarget))}}},
			{scenario: scenario{name: "the VRF's last route is withdrawn", messages: []message{own, remote, blue, own.withdrawn()}, want: redRemote, ordered: true}},
			{scenario: scenario{name: "the reflector goes down", want: redDefault, ordered: true,
				messages: []message{own, cover, remote, messageOf(schemas.PeerDown, reflector, post)}}},
			{scenario: scenario{name: "the remote route is rejected", messages: []message{own, cover, remote.with(prePolicy)}, want: redDefault}},
			{scenario{name: "a rejected route has the label", messages: []message{own, cover, remote.with(prePolicy)}, want: redDefault}, pe2, redOnPE2},
			{scenario: scenario{name: "a site claims another customer's target", want: redDefault,
				messages: []message{cover.with(prePolicy).with(targets(blueTarget)), blue}}},
			{scenario{name: "two edges: the flow's next hop", messages: []message{own, remote, second}, want: 13}, pe3, 0},
			{scenario: scenario{name: "two edges: local preference", want: 13,
				messages: []message{own, remote, second.with(func(m *message) { m.Attributes.LocalPref = 200 })}}},
			{scenario: scenario{name: "two edges: MED", want: 13, messages: []message{own,
				remote.with(func(m *message) { m.Attributes.ASPath, m.Attributes.MED = []uint32{7, redRemote}, 9 }),
				second.with(func(m *message) { m.Attributes.ASPath, m.Attributes.MED = []uint32{7, 13}, 1 })}}},
			{scenario{name: "two paths of one route", want: 13,
				messages: []message{own, remote, second.with(func(m *message) { m.Routes[0].RD, m.Routes[0].PathID = redOnPE2, 2 })}}, pe3, 0},
			{scenario: scenario{name: "only the reflector has VPN routes", want: redRemote, messages: []message{
				route(redCE, post, "10.0.0.0/8", redDefault), route(redCE, post, "fd00::/8", redDefault),
				own.with(onReflector), remote.with(onReflector), blue.with(onReflector)}}},
			{scenario: scenario{name: "the exporter has no BMP", messages: []message{own.with(onReflector), remote.with(onReflector), blue.with(onReflector)}, want: redRemote}},
			{scenario: scenario{name: "another customer has the same distinguisher", want: redRemote,
				messages: []message{own, remote, blue.with(func(m *message) { m.Routes[0].RD = red })}}},
			{scenario{name: "the flow left by the VRF's own cover", messages: []message{own, cover, remote}, want: redDefault}, redCE.Addr, 0},
			{scenario{name: "a label beats the VRF's own cover", want: redRemote, messages: []message{cover, remote.with(targets()), blue}}, pe2, redOnPE2},
			{scenario{name: "a label beats a backup of the same length", want: redRemote,
				messages: []message{route(redCE, post, ips.remote, redSite), remote}}, pe2, redOnPE2},
			{scenario{name: "a spoke's label names the hub", messages: []message{own, remote, hub}, want: 13}, pe3, redOnPE3},
			{scenario: scenario{name: "a spoke's Loc-RIB has the hub", messages: []message{own, remote, route(redLocRIB, loc, ips.all, 13)}, want: 13}},
			{scenario: scenario{name: "a spoke's configuration names the hub", messages: []message{own, remote, hub}, want: 13,
				vrfs: []rib.VRF{{RD: red, Imports: []schemas.RouteTarget{sharedTarget}}}}},
			{scenario{name: "a Loc-RIB lacks a pre-policy route of its distinguisher", want: redDefault,
				messages: []message{route(redLocRIB, loc, ips.all, redDefault), vpnRoute(red, ips.remote, pe2, redRemote).with(prePolicy)}}, pe2, red},
		} {
			tc.name, tc.flow = ips.addr+": "+tc.name, to(ips.addr)
			if tc.flow.InRD, tc.flow.NextHop = red, tc.hop; tc.label != 0 {
				tc.flow.MPLSLabels = []uint32{16, labelOf(tc.label)}
			}
			if !tc.hop.IsValid() { // the source has no next hop either, and so the same answer
				tc.flow.SrcAddr, tc.wantSrc = tc.flow.DstAddr, tc.want
			}
			tc.run(t)
		}
	}
}

func TestVRFWithoutADistinguisher(t *testing.T) {
	for _, ips := range vpnFamilies {
		var (
			name     = named(redCE, post, "red")
			local    = route(redCE, post, ips.remote, redSite)
			global   = route(transit, post, ips.specific, internet)
			blue     = vpnRoute(blueOnPE2, ips.specific, pe2, blueRemote, blueTarget)
			remote   = vpnRoute(redOnPE2, ips.remote, pe2, redRemote, redTarget)
			blueCE   = schemas.Peer{Type: schemas.RDPeer, RD: blueOnPE2, Addr: redCE.Addr}
			instance = schemas.Peer{Type: schemas.LocalPeer, RD: 5, Addr: redCE.Addr}
			v4, v6   = schemas.Peer{Type: schemas.LocRIBPeer, RD: 4}, schemas.Peer{Type: schemas.LocRIBPeer, RD: 6}
		)
		inRed, numbered := schemas.Flow{InVRF: 7, InVRFName: "red"}, schemas.Flow{InVRF: 0x60000000, OutVRF: 0x60000002}
		labelled, byHop := inRed, numbered
		labelled.NextHop, labelled.MPLSLabels, byHop.NextHop = pe2, []uint32{labelOf(redOnPE2)}, redCE.Addr
		for _, s := range []scenario{
			{name: "by name", flow: inRed, messages: []message{name, local, global, blue}, want: redSite},
			{name: "by the egress name", flow: schemas.Flow{InVRFName: "default", OutVRFName: "red"}, messages: []message{name, local, global}, want: redSite},
			{name: "by a Loc-RIB's name", flow: inRed, messages: []message{named(redLocRIB, loc, "red"), route(redLocRIB, loc, ips.all, redSite), global}, want: redSite},
			{name: "by the names of Junos's tables", flow: inRed, want: redSite, messages: []message{
				named(v4, loc, "red.inet.0"), named(v6, loc, "red.inet6.0"), route(v4, loc, "0.0.0.0/0", redSite), route(v6, loc, "::/0", redSite)}},
			{name: "imports, after its only site has gone", flow: inRed, want: redRemote, ordered: true,
				messages: []message{name, vpnRoute(red, ips.site, pe1, redSite, redTarget), remote, blue, messageOf(schemas.PeerDown, redCE, post)}},
			{name: "an unknown name", flow: inRed, messages: []message{local, global, blue}},
			{name: "an unknown name on a router with no VRFs", flow: inRed, messages: []message{global}},
			{name: "an unknown name and a label", flow: labelled, messages: []message{remote, global, blue}, want: redRemote},
			{name: "another router's name", flow: inRed, messages: []message{global, name.with(onReflector), local.with(onReflector)}},
			{name: "another router's instance of the same number", flow: inRed,
				messages: []message{named(instance, post, "red"), route(instance, post, ips.remote, blueRemote).with(onReflector)}},
			{name: "the name moves to another distinguisher", flow: inRed, want: blueRemote, ordered: true,
				messages: []message{name, local, blue, named(blueCE, post, "red")}},
			{name: "the distinguisher moves to another name", flow: inRed, messages: []message{name, local, named(redCE, post, "blue")}, ordered: true},
			{name: "the global table's name", flow: schemas.Flow{InVRF: 0x60000000, InVRFName: "default"}, messages: []message{name, local, global}, want: internet},
			{name: "Nokia's base router", flow: schemas.Flow{InVRF: 1, OutVRF: 1}, messages: []message{local, global}, want: internet},
			{name: "only an id", flow: numbered, messages: []message{global, blue}},
			{name: "only an id and a next hop", flow: byHop, messages: []message{local, global, blue}, want: redSite},
			{name: "a configured id", flow: numbered, messages: []message{local, global, blue}, want: redSite,
				vrfs: []rib.VRF{{Exporters: prefixes("192.0.2.0/24")[0], ID: 0x60000002, RD: blueOnPE2}, {ID: 0x60000002, RD: red}}},
			{name: "a VRF that BGP shows as global", flow: inRed, messages: []message{global}, want: internet, vrfs: []rib.VRF{{Name: "red"}}},
		} {
			s.name, s.flow.DstAddr, s.flow.SrcAddr, s.wantSrc = ips.addr+": "+s.name, ip(ips.addr), ip(ips.addr), s.want
			s.run(t)
		}
	}
}

func TestEnrichCompletesAFlowsVRF(t *testing.T) {
	s := scenario{messages: []message{named(redCE, post, "red")}}
	r := s.load(t, false, nil)
	s.flow = schemas.Flow{InVRFName: "red", OutRD: red}
	if f := s.enrich(r, 0); f.InRD != red || f.OutVRFName != "red" {
		t.Errorf("got the VRFs %+v and %+v", f.SrcVRF(), f.DstVRF())
	}
}

func TestExplainListsAVRFsAlternatives(t *testing.T) {
	s := scenario{flow: schemas.Flow{DstAddr: ip("10.2.0.1"), InVRFName: "red", NextHop: pe2}, messages: []message{
		named(redCE, post, "red"), route(redCE, post, "0.0.0.0/0", redDefault), route(transit, post, "0.0.0.0/0", internet),
		vpnRoute(red, "10.1.0.0/16", pe1, redSite, redTarget), vpnRoute(redOnPE2, "10.2.0.0/16", pe2, redRemote, redTarget),
		vpnRoute(redOnPE3, "10.2.0.0/16", pe3, 13, redTarget), vpnRoute(blueOnPE2, "10.2.0.0/16", pe2, blueRemote, blueTarget),
	}}
	got := s.explain(t)
	for origin, want := range map[uint32]struct {
		usable bool
		reason string
	}{
		redRemote:  {true, "VPN route that the VRF imports by its route target"},
		13:         {true, "not the flow's next hop"},
		redDefault: {true, "shorter prefix"},
		blueRemote: {false, "in another VRF"},
		internet:   {false, "in the global table, and the flow is not"},
	} {
		if c := got[origin]; c.Usable != want.usable || c.Reason != want.reason {
			t.Errorf("AS%d: usable %t, %q; want %v", origin, c.Usable, c.Reason, want)
		}
	}
	if targets := got[redRemote].Targets; !slices.Equal(targets, []schemas.RouteTarget{redTarget}) {
		t.Errorf("targets %v", targets)
	}
}

func TestImportDoesNotAllocate(t *testing.T) {
	s := scenario{messages: []message{
		named(redCE, post, "red"), vpnRoute(red, "10.1.0.0/16", pe1, redSite, redTarget),
		vpnRoute(redOnPE2, "10.2.0.0/16", pe2, redRemote, redTarget), vpnRoute(redOnPE3, "10.2.0.0/16", pe3, 13, redTarget),
	}}
	reader, flows := s.load(t, false, nil).NewReader(), make([]schemas.Flow, 1)
	n := testing.AllocsPerRun(10, func() {
		flows[0] = schemas.Flow{Site: site, Exporter: pe1, InVRFName: "red", SrcAddr: ip("10.1.0.1"), DstAddr: ip("10.2.0.1"), NextHop: pe3}
		reader.Enrich(flows)
	})
	if n != 0 || flows[0].DstAS != 13 || flows[0].SrcAS != redSite {
		t.Errorf("%v allocations; from AS%d to AS%d", n, flows[0].SrcAS, flows[0].DstAS)
	}
}
