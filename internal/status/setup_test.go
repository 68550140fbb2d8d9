package status

import (
	"net/netip"
	"strings"
	"testing"
)

func TestNextStepIsTheFirstThatIsNotDone(t *testing.T) {
	done := Exporter{Addr: netip.MustParseAddr("192.0.2.1"), Name: "edge1", Datagrams: 1, Flows: 9, Naming: Naming{Interfaces: 3}}
	with := func(change func(*Exporter)) Exporter {
		e := done
		change(&e)
		return e
	}
	unnamed := with(func(e *Exporter) { e.Naming.Unnamed, e.Naming.Unclassified, e.Naming.FirstUnnamed = 2, 2, 7 })
	unclassified := with(func(e *Exporter) {
		e.Naming.Unclassified, e.Naming.FirstUnclassified, e.Naming.Description = 1, "ae4", "to acme"
	})
	routers := []Router{{Routes: 1}}
	for _, tc := range []struct {
		overview Overview
		number   int
		what     string
	}{
		{Overview{}, 1, "No flows have arrived"},
		{Overview{Exporters: []Exporter{with(func(e *Exporter) { e.Imported = true })}}, 1, "No flows have arrived"},
		{Overview{Drops: []Drop{{Reason: "not_allowed", Count: 1}}}, 1, "collect.allow"},
		{Overview{Partitions: []Partition{{Lag: 1}}}, 1, "wait for a worker"},
		{Overview{Exporters: []Exporter{with(func(e *Exporter) { e.Flows = 0 })}}, 1, "no flow yet"},
		{Overview{Exporters: []Exporter{unnamed, with(func(e *Exporter) { e.SamplingSource = "unknown" })}}, 2, "no sampling rate"},
		{Overview{Exporters: []Exporter{with(func(e *Exporter) { e.Name = "" })}}, 3, "192.0.2.1 has no name."},
		{Overview{Exporters: []Exporter{unclassified, unnamed, unnamed}}, 3, "2 of its 3 interfaces, such as ifIndex 7. This step is also left for 1 other exporter."},
		{Overview{Exporters: []Exporter{done, unclassified}}, 4, `ae4, whose description is "to acme"`},
		{Overview{Exporters: []Exporter{done}, Routers: []Router{{State: "up"}}}, 5, "no routes"},
		{Overview{Exporters: []Exporter{done, done}, Routers: routers}, 0, "2 exporters and 6 interfaces"},
	} {
		if got := tc.overview.NextStep(); got.Number != tc.number || !strings.Contains(got.What, tc.what) {
			t.Errorf("got %+v, want step %d with %q", got, tc.number, tc.what)
		}
	}
}
