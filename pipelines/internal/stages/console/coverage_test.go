package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestCoverageFindsAnExporterByName(t *testing.T) {
	f := newFixture(t, heardForTwoHours())
	row := func(n int) string { return fmt.Sprintf("%d, 'ams', toIPv6('::ffff:192.0.2.%d')", start.Unix(), n) }
	for n := 2; n <= 3; n++ {
		f.sql("INSERT INTO exporter_health (time, site, exporter, datagrams, flows) SELECT %s, 1, 1", row(n))
	}
	f.sql("INSERT INTO flows_1h (time, site, exporter, exporter_name, flows) SELECT %s, 'edge2', 1", row(2))
	f.sql("INSERT INTO interface_counters (time, site, exporter, exporter_name, source) SELECT %s, 'edge3', 'snmp'", row(3))
	for exporter, want := range map[string]string{"Edge2": "192.0.2.2", "edge3": "192.0.2.3", "192.0.2.3": "192.0.2.3"} {
		// Both have been silent for hours by then.
		got := ask[struct {
			Samples []struct{ Exporter, State string }
		}](f, "coverage", "exporter", exporter, "from", at(3*time.Hour), "to", at(3*time.Hour+5*time.Minute))
		if fmt.Sprint(got.Samples) != "[{"+want+" silent}]" {
			t.Errorf("%s has the samples %v", exporter, got.Samples)
		}
	}
	if w := f.request("coverage", "exporter", "edge4"); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), "no exporter is named") {
		t.Errorf("an unknown name gives %d %s", w.Code, w.Body)
	}
}
