package statusreport

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/status"
)

func TestMergeCountsEachThingOnce(t *testing.T) {
	addr, now := netip.MustParseAddr("192.0.2.1"), time.Now()
	worker := func(name string, seen time.Time, routes int) *status.Report {
		return &status.Report{
			Node:      name,
			Exporters: []status.Exporter{{Addr: addr, Flows: 10, LastSeen: seen}},
			Routers:   []status.Router{{Addr: addr, Routes: routes, LastSeen: seen}},
			Drops:     []status.Drop{{Stage: "decode", Reason: "malformed", Count: 2}},
			Problems:  []status.Problem{{Subject: "router", What: "down"}},
		}
	}
	o := merge([]*status.Report{worker("b", now, 7), worker("a", now.Add(-time.Second), 5)})
	if len(o.Nodes) != 2 || o.Nodes[0].Name != "a" || len(o.Problems) != 1 ||
		len(o.Exporters) != 1 || o.Exporters[0].Flows != 20 ||
		len(o.Routers) != 1 || o.Routers[0].Routes != 7 ||
		len(o.Drops) != 1 || o.Drops[0].Count != 4 {
		t.Errorf("%+v", o)
	}
}
