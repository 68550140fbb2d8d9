package attackview

import (
	"net/netip"
	"testing"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

func TestForTenantHidesSharedAttacksAndNeighboursTraffic(t *testing.T) {
	columns, err := schemas.FlowColumns(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	scope, err := filter.Parse("dst_net_tenant = acme", columns)
	if err != nil {
		t.Fatal(err)
	}
	target, normal := attack.Target{Prefix: netip.MustParsePrefix("192.0.2.0/24")}, []attack.Sample{{Src: netip.MustParseAddr("198.51.100.1"), Share: 1}}
	all := &State{Attacks: []*attack.Attack{{ID: "own", Target: target, Customer: "acme", Normal: normal}, {ID: "shared", Target: target}}}
	if own := all.ForTenant("acme", scope).Attacks; len(own) != 1 || own[0].ID != "own" || own[0].Normal != nil {
		t.Errorf("the tenant sees %+v", own)
	}
}
