package demo

import (
	"math"
	"net/netip"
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
		if f.Direction == schemas.Ingress && f.InInterface.Boundary == "external" {
			bytes += float64(f.IPBytes) * float64(f.SamplingRate)
		}
		if !f.Time.Time().Before(h.end) || f.DstAttributes == nil {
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

func TestDemoNetworkHasWhatMakesCountingHard(t *testing.T) {
	h := NewNetwork().newHistory("default", time.Date(2026, 1, 2, 3, 4, 30, 0, time.UTC))
	past := newPastTraffic(h)
	var live, stored []schemas.Flow
	for i := range 2000 {
		flow, to, hops := past.live.next(h.end)
		for f, hop := range sightings(flow, hops) {
			live = append(live, exported(f, to, hop))
		}
		if i < 10 {
			stored = append(stored, past.minute(h.start.Add(time.Duration(i)*time.Minute), 0)...)
		}
	}
	if i := slices.IndexFunc(stored, func(f schemas.Flow) bool { return f.DstAttributes == nil }); i >= 0 {
		t.Errorf("a flow has no route: %+v", stored[i])
	}
	for what, match := range map[string]func(schemas.Flow) bool{
		"comes to Amsterdam over the core": func(f schemas.Flow) bool { return f.InIf == h.core[0].Index },
		"comes to Frankfurt over the core": func(f schemas.Flow) bool { return f.InIf == h.core[1].Index },
		"is sampled at egress":             func(f schemas.Flow) bool { return f.Direction == schemas.Egress },
		"lasts two minutes":                func(f schemas.Flow) bool { return f.FlowEnd.Time().Sub(f.FlowStart.Time()) > 119*time.Second },
		"is in the first VRF": func(f schemas.Flow) bool {
			return f.InVRF == 2 && offices[0] == netip.PrefixFrom(f.DstAddr, 16).Masked().String()
		},
		"is in the second VRF": func(f schemas.Flow) bool {
			return f.InVRF == 3 && offices[0] == netip.PrefixFrom(f.DstAddr, 16).Masked().String()
		},
	} {
		if !slices.ContainsFunc(live, match) || !slices.ContainsFunc(stored, match) {
			t.Errorf("the live traffic or the history has no flow that %s", what)
		}
	}
}
