package enrich

import (
	"testing"

	"github.com/weirflow/weir/schemas"
)

func TestNetworksInheritAndLaterListsOverride(t *testing.T) {
	e := enricherOf(&Knowledge{ASOrder: []schemas.RouteSource{schemas.RouteNetworks}, Networks: NewNetworks([]NetworkEntry{
		{prefix("10.1.1.0/24"), schemas.Network{Name: "rack"}, 0},
		{prefix("10.0.0.0/8"), schemas.Network{Name: "all", Role: "own", Tenant: "us"}, 65000},
		{prefix("10.1.0.0/16"), schemas.Network{Site: "fra", Role: "lab"}, 0},
		{prefix("::/0"), schemas.Network{Name: "six"}, 0},
	}, []NetworkEntry{{prefix("10.1.0.0/16"), schemas.Network{Site: "ams"}, 65001}})})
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
