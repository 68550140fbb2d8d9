package statusreport

import (
	"testing"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/schemas"
)

func TestBacklogIsAProblemUnlessTheSiteOnlyRelays(t *testing.T) {
	for _, tc := range []struct {
		name       string
		exports    string
		hasWorkers bool
		problems   int
	}{
		{"a relay-only site", schemas.TopicFlows, false, 0},
		{"its own workers have stopped", schemas.TopicFlows, true, 1},
		{"it relays only routes", schemas.TopicBMP, false, 1},
	} {
		var o status.Overview
		backlog{[]status.Partition{{Lag: 9}}, tc.hasWorkers}.addTo(&o, []*status.Report{{Exports: []string{tc.exports}}})
		if len(o.Problems) != tc.problems || len(o.Partitions) != tc.problems || o.WhyUnknown("exporters") == "" {
			t.Errorf("%s: %+v", tc.name, o)
		}
	}
}
