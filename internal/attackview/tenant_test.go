package attackview

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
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
	wider := attack.Target{Prefix: netip.MustParsePrefix("192.0.0.0/22")}
	all := &State{
		Attacks: []*attack.Attack{
			{ID: "own", Target: target, Scope: attack.ScopePrefix, Customer: "acme", Normal: normal, ThresholdBPS: 3e9, ThresholdPPS: 3e6},
			{ID: "shared", Target: wider},
		},
		Rules: []mitigation.Rule{{ID: "own", Attack: "own", Target: target, NormalShare: new(0.5)}, {ID: "wider", Attack: "own", Target: wider}},
	}
	got := all.ForTenant("acme", scope)
	if own := got.Attacks; len(own) != 1 || own[0].ID != "own" || own[0].Normal != nil {
		t.Errorf("the tenant sees the attacks %+v", own)
	}
	if text, err := json.Marshal(got.Attacks); err != nil || strings.Contains(string(text), "threshold") {
		t.Errorf("a hidden threshold is not left out of %s: %v", text, err)
	}
	if len(got.Rules) != 1 || got.Rules[0].ID != "own" || got.Rules[0].NormalShare != nil {
		t.Errorf("the tenant sees the rules %+v", got.Rules)
	}
}
