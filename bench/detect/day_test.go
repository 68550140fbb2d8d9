package detect

import (
	"flag"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/pipelines/internal/jobs/demo"
	"github.com/weirflow/weir/schemas"
)

var dayLength = flag.Duration("day", 24*time.Hour, "how much of the demo's traffic DemoDay plays")

// BenchmarkDemoDay starts at the night's low, so that the traffic outgrows what was learned first.
// The clock is injected, so fastnetmon cannot take part.
func BenchmarkDemoDay(b *testing.B) {
	network, start := demo.NewNetwork(), time.Date(2026, 1, 2, 7, 0, 0, 0, time.UTC)
	engine := detection.New(detection.Config{
		Plan: detection.NewPlan(detection.Policy{Networks: network.Protected()}), QuietTime: time.Minute,
		Describe: func([]schemas.Flow) {}, ASName: func(uint32) string { return "" },
	}, start)
	alarms := 0
	for now, flows := range network.Traffic(start) {
		engine.Advance(now)
		engine.Add(flows)
		for _, a := range engine.Tick(now, false) {
			if len(a.Events) == 1 && a.Events[0].Type == attack.EventStart && a.Updated.Equal(a.Detected) {
				alarms++
				b.Logf("after %v: %s %s on %v, %v pps and %v bps", now.Sub(start), a.Direction, a.Kind, a.Target, a.PeakPPS, a.PeakBPS)
			}
		}
		if now.Sub(start)%time.Hour == 0 {
			b.Logf("%d alarms after %v", alarms, now.Sub(start))
		}
		if now.Sub(start) >= *dayLength {
			break
		}
	}
	result.AtMost(b, "alarms in a day of the demo's traffic", float64(alarms), 0, "%d flows, with the default thresholds and no boundaries", engine.Stats().Flows)
}
