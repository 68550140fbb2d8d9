package detect

import (
	"net/netip"
	"testing"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

func TestPolicyGivesACustomerOnlyItsOwnAddresses(t *testing.T) {
	rows := []struct{ prefix, vrf, name, role, tenant, want string }{
		{"198.18.0.0/16", "", "acme", "customer", "", "acme"},
		{"198.18.1.0/24", "", "beta", "", "", "beta"}, // it inherits the role, and has its own name
		{"198.18.2.0/24", "", "routers", "own", "", ""},
		{"198.18.3.0/24", "internet", "hosting", "", "gamma", "gamma"},
		{"198.18.4.0/24", "internet", "unassigned", "", "", ""}, // it inherits only within its VRF

		{"198.19.0.0/16", "", "campus", "customer", "delta", "delta"},
		{"198.19.1.0/24", "", "lab", "customer", "", "delta"},
		{"198.19.2.0/24", "", "", "", "zeta", "zeta"},
		{"198.19.2.0/24", "", "shop", "customer", "", "zeta"},

		{"10.0.0.0/16", "blue", "offices", "customer", "acme", ""},
		{"10.0.1.0/24", "", "management", "own", "noc", ""},
		{"10.1.0.0/16", "", "lab", "customer", "acme", "acme"},
		{"192.0.2.0/24", "blue", "offices", "customer", "acme", ""},
		{"192.0.2.0/24", "red", "shops", "customer", "globex", ""},
	}
	var list []enrich.NetworkEntry
	for _, r := range rows {
		list = append(list, enrich.NetworkEntry{
			Prefix: netip.MustParsePrefix(r.prefix), VRF: r.vrf, Network: schemas.Network{Name: r.name, Role: r.role, Tenant: r.tenant},
		})
	}
	customers := map[string]string{}
	for _, l := range policyOf(&config.Detect{}, [][]enrich.NetworkEntry{list}).Labels {
		customers[l.Prefix.String()] = l.Customer
	}
	for _, r := range rows {
		if got, ok := customers[r.prefix]; !ok || got != r.want {
			t.Errorf("%s belongs to %q (labelled: %v), want %q", r.prefix, got, ok, r.want)
		}
	}
}
