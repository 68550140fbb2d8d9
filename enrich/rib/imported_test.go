package rib_test

import (
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

func TestEnrichGivesOldImportedFlowsNoCurrentRoute(t *testing.T) {
	const day = 86400
	r := rib.New(rib.Config{})
	w := routerOf(t, r, routerID(1))
	apply(t, w, announce(second(9*day), 1, host(1)), announce(second(9*day+1), 2, host(1)))
	w.Release(second(10 * day))
	for at, want := range map[int]uint32{day: 64500, 11 * day: 2} {
		flows := []schemas.Flow{{Time: second(at), Imported: true, Site: site, Exporter: routerID(1).Addr, SrcAddr: ip("10.0.0.1"), DstAddr: ip("10.0.0.1"), SrcAS: 64500, DstAS: 64500}}
		if old := r.NewReader().Enrich(flows); flows[0].SrcAS != want || flows[0].DstAS != want || old != 0 {
			t.Errorf("on day %d: AS%d to AS%d, and %d too old", at/day, flows[0].SrcAS, flows[0].DstAS, old)
		}
	}
}
