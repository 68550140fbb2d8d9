package enrich_test

import (
	"fmt"
	"net/netip"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/schemas"
)

// fixed is a Source whose metadata never changes.
type fixed struct{ k *enrich.Knowledge }

func (f fixed) Knowledge() *enrich.Knowledge { return f.k }
func (fixed) Seen(schemas.ExporterID, bool)  {}

func Example() {
	enricher := enrich.NewEnricher(fixed{&enrich.Knowledge{
		Networks: enrich.NewNetworks([]enrich.NetworkEntry{
			{Prefix: netip.MustParsePrefix("203.0.113.0/24"), Network: schemas.Network{Tenant: "acme"}, ASN: 64500},
			{Prefix: netip.MustParsePrefix("203.0.113.0/28"), Network: schemas.Network{Name: "office"}},
		}),
		ASOrder: []schemas.RouteSource{schemas.RouteRouter, schemas.RouteNetworks},
	}})
	flows := []schemas.Flow{{DstAddr: netip.MustParseAddr("203.0.113.9")}}
	enricher.Before(flows)
	// A rib.Reader would add the routes here.
	enricher.After(flows)
	fmt.Println(flows[0].DstNetwork.Name, flows[0].DstNetwork.Tenant, flows[0].DstAS)
	// Output: office acme 64500
}
