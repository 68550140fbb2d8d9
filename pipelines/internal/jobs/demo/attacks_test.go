package demo

import (
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/schemas"
)

func TestTrafficRaisesNoAlarm(t *testing.T) {
	n, start := NewNetwork(), time.Date(2026, 1, 2, 3, 4, 30, 0, time.UTC)
	engine := detection.New(detection.Config{
		Plan: detection.NewPlan(detection.Policy{Networks: n.Protected()}), QuietTime: time.Minute,
		Describe: func([]schemas.Flow) {}, ASName: func(uint32) string { return "" },
	}, start)
	for now, flows := range n.Traffic(start) {
		engine.Advance(now)
		engine.Add(flows)
		for _, a := range engine.Tick(now, false) {
			t.Fatalf("after %v: %s %s on %v, %v pps and %v bps", now.Sub(start), a.Direction, a.Kind, a.Target, a.PeakPPS, a.PeakBPS)
		}
		if now.Sub(start) > 6*time.Minute {
			break
		}
	}
	if stats := engine.Stats(); stats.Flows < 3*60*FlowsPerSecond || stats.Baselines == 0 {
		t.Errorf("the traffic was too little to tell: %+v", stats)
	}
}
