package demo

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

func TestHistoryLeadsIntoTheLiveTraffic(t *testing.T) {
	h := NewNetwork().newHistory("default", time.Date(2026, 1, 2, 3, 4, 30, 0, time.UTC))
	past, peer := newPastTraffic(h), routegen.Popular[0].AS
	var bytes float64
	for _, f := range past.minute(h.end.Truncate(time.Minute), 0) {
		if bytes += float64(f.Bytes) * float64(f.SamplingRate); !f.Time.Time().Before(h.end) || f.DstAttributes == nil {
			t.Fatalf("a flow is too late, or has no route: %+v", f)
		}
	}
	if ratio := bytes / 30 / past.bytesPerSecond; math.Abs(ratio-1) > 0.05 {
		t.Errorf("the history ends at %.2f of the live rate", ratio)
	}
	for ago, want := range map[time.Duration]string{2 * time.Hour: PNI, 30 * time.Minute: Transit, time.Minute: PNI} {
		flows := past.minute(h.end.Add(-ago).Truncate(time.Minute), 0)
		f := flows[slices.IndexFunc(flows, func(f schemas.Flow) bool { return f.DstAS == peer })]
		if path := f.DstAttributes.ASPath; f.OutInterface.Connectivity != want || (len(path) == 1) != (want == PNI) {
			t.Errorf("%v ago, the peer's traffic left over %s with path %v", ago, f.OutInterface.Connectivity, path)
		}
	}
}
