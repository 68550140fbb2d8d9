package metadata

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/status"
)

func TestDiagnoseExporter(t *testing.T) {
	now := time.Now()
	healthy := status.Exporter{Flows: 1, SamplingSource: "options", Router: netip.MustParseAddr("192.0.2.1"), LastSeen: now, ClockSkew: time.Second}
	diagnose := func(e *status.Exporter) []status.Problem {
		r := status.Report{Time: now}
		diagnoseExporter(e, &r)
		return r.Problems
	}
	if found := diagnose(&healthy); found != nil {
		t.Errorf("a healthy exporter has %+v", found)
	}
	for want, spoil := range map[string]func(*status.Exporter){
		"no template yet":        func(e *status.Exporter) { *e = status.Exporter{Held: 2, SamplingSource: "unknown"} },
		"no sampling rate":       func(e *status.Exporter) { e.SamplingSource = "unknown" },
		"lost before Weir: 9":    func(e *status.Exporter) { e.Missed = 9 },
		"malformed":              func(e *status.Exporter) { e.Malformed = 1 },
		"2h0m0s behind":          func(e *status.Exporter) { e.ClockSkew = -2 * time.Hour },
		"no matching BMP router": func(e *status.Exporter) { e.Router = netip.Addr{} },
		"Nothing from it":        func(e *status.Exporter) { e.LastSeen = now.Add(-time.Hour) },
	} {
		e := healthy
		spoil(&e)
		if found := diagnose(&e); len(found) != 1 || !strings.Contains(found[0].What, want) || found[0].Advice == "" {
			t.Errorf("got %+v, want %s", found, want)
		}
	}
}
