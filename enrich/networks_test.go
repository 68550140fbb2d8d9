package enrich

import (
	"testing"

	"github.com/weirflow/weir/schemas"
)

func TestNetworksInheritAndLaterListsOverride(t *testing.T) {
	e := enricherOf(&Knowledge{ASOrder: []schemas.RouteSource{schemas.RouteNetworks}, Networks: NewNetworks([]NetworkEntry{
		{Prefix: prefix("10.1.1.0/24"), Network: schemas.Network{Name: "rack"}},
		{Prefix: prefix("10.0.0.0/8"), Network: schemas.Network{Name: "all", Role: "own", Tenant: "us"}, ASN: 65000},
		{Prefix: prefix("10.1.0.0/16"), Network: schemas.Network{Site: "fra", Role: "lab"}},
		{Prefix: prefix("::/0"), Network: schemas.Network{Name: "six"}},
	}, []NetworkEntry{{Prefix: prefix("10.1.0.0/16"), Network: schemas.Network{Site: "ams"}, ASN: 65001}})})
	for address, want := range map[string]NetworkEntry{
		"10.1.1.255": {Network: schemas.Network{Name: "rack", Role: "lab", Site: "ams", Tenant: "us"}, ASN: 65001},
		"10.1.2.0":   {Network: schemas.Network{Name: "all", Role: "lab", Site: "ams", Tenant: "us"}, ASN: 65001},
		"10.2.0.0":   {Network: schemas.Network{Name: "all", Role: "own", Tenant: "us"}, ASN: 65000},
		"2001:db8::": {Network: schemas.Network{Name: "six"}},
	} {
		if f := run(e, schemas.Flow{DstAddr: addr(address)}); *f.DstNetwork != want.Network || f.DstAS != want.ASN {
			t.Errorf("%s is %+v in AS%d, want %+v", address, *f.DstNetwork, f.DstAS, want)
		}
	}
	if f := run(e, schemas.Flow{DstAddr: addr("11.0.0.0")}); f.DstNetwork != nil {
		t.Errorf("an address outside them all is %+v", *f.DstNetwork)
	}
}

func TestNetworksStayWithinTheirVRF(t *testing.T) {
	const blue, red1, red2, elsewhere = schemas.RD(65000<<32 | 1), schemas.RD(65000<<32 | 2), schemas.RD(65000<<32 | 3), schemas.RD(9)
	entry := func(p, vrf string, rd schemas.RD, name, tenant string) NetworkEntry {
		return NetworkEntry{Prefix: prefix(p), VRF: vrf, RD: rd, Network: schemas.Network{Name: name, Tenant: tenant}}
	}
	global := []NetworkEntry{entry("10.0.0.0/8", "", 0, "management", "us"), entry("203.0.113.0/24", "Global", 0, "public", "")}
	e := enricherOf(&Knowledge{Networks: NewNetworks(global, []NetworkEntry{
		entry("10.1.0.0/16", "Blue", blue, "blue", "b"),
		entry("10.1.1.0/24", "blue", 0, "blue lab", ""),
		entry("fd00::/64", "", blue, "blue six", ""),
		entry("10.1.0.0/16", "red", red1, "first red", ""),
		entry("10.1.0.0/16", "red", red2, "second red", ""),
		entry("10.2.0.0/16", "red", 0, "any red", ""),
		entry("203.0.113.0/25", "green", 0, "green", ""),
	})})
	label := func(n *schemas.Network) string {
		if n == nil {
			return ""
		}
		return n.Name + "/" + n.Tenant
	}
	for _, tc := range []struct {
		vrf           schemas.VRF
		address, want string
	}{
		{schemas.VRF{}, "10.1.1.1", "management/us"},
		{schemas.VRF{Name: "default"}, "203.0.113.1", "public/"},
		{schemas.VRF{Name: "BLUE"}, "10.1.0.1", "blue/b"},
		{schemas.VRF{RD: blue}, "10.1.1.1", "blue lab/b"},
		{schemas.VRF{RD: 2<<48 | 65000<<16 | 1}, "10.1.0.1", "blue/b"},
		{schemas.VRF{RD: elsewhere, Name: "blue"}, "fd00::1", "blue six/"},
		{schemas.VRF{Name: "blue"}, "10.9.0.1", ""},
		{schemas.VRF{Name: "blue"}, "203.0.113.1", "public/"},
		{schemas.VRF{RD: red1, Name: "red"}, "10.1.0.1", "first red/"},
		{schemas.VRF{RD: red2}, "10.1.0.1", "second red/"},
		{schemas.VRF{RD: red2}, "10.2.0.1", "any red/"},
		{schemas.VRF{Name: "red"}, "10.1.0.1", ""},
		{schemas.VRF{Name: "red"}, "10.2.0.1", "any red/"},
		{schemas.VRF{Name: "green"}, "203.0.113.1", "green/"},
		{schemas.VRF{Name: "unlisted"}, "10.1.0.1", ""},
		{schemas.VRF{ID: 7}, "10.1.0.1", ""},
	} {
		a := addr(tc.address)
		f := run(e, schemas.Flow{SrcAddr: a, DstAddr: a, InVRF: tc.vrf.ID, InRD: tc.vrf.RD, InVRFName: tc.vrf.Name})
		if src, dst := label(f.SrcNetwork), label(f.DstNetwork); src != tc.want || dst != tc.want {
			t.Errorf("%s in %+v is %q as a source and %q as a destination, want %q", tc.address, tc.vrf, src, dst, tc.want)
		}
	}
	flows := []schemas.Flow{{SrcAddr: addr("10.1.0.1"), DstAddr: addr("10.1.0.1"), InVRFName: "BLUE", OutRD: red1}}
	if allocations := testing.AllocsPerRun(10, func() { e.Before(flows); e.After(flows) }); allocations > 0 {
		t.Errorf("a flow in a VRF costs %v allocations", allocations)
	}
	if src, dst := label(flows[0].SrcNetwork), label(flows[0].DstNetwork); src != "blue/b" || dst != "first red/" {
		t.Errorf("a flow between two VRFs goes from %q to %q", src, dst)
	}
	plain := enricherOf(&Knowledge{Networks: NewNetworks(global)})
	if got := label(run(plain, schemas.Flow{DstAddr: addr("10.1.0.1"), InVRFName: "blue"}).DstNetwork); got != "management/us" {
		t.Errorf("with a list that has no VRFs, a flow in one gets %q", got)
	}
}
