package telemetry

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
)

// Counter counts one kind of loss.
type Counter struct {
	n      atomic.Uint64
	advice string
}

// Add counts n more.
func (c *Counter) Add(n uint64) { c.n.Add(n) }

// Dropped returns the counter of what a stage gives up on for one reason. It
// shows as weir_dropped_total, and in `weir status` with the advice once it is
// above zero. Look it up once, not for each drop.
func (t *Telemetry) Dropped(stage, reason, advice string) *Counter {
	stored, loaded := t.drops.LoadOrStore(status.Drop{Stage: stage, Reason: reason}, &Counter{advice: advice})
	c, _ := stored.(*Counter)
	if !loaded {
		t.Metrics.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name:        "weir_dropped_total",
			Help:        "Datagrams, messages or records given up on, by stage and reason.",
			ConstLabels: prometheus.Labels{"stage": stage, "reason": reason},
		}, func() float64 { return float64(c.n.Load()) }))
	}
	return c
}

func (t *Telemetry) reportDrops(r *status.Report) {
	for key, value := range t.drops.Range {
		drop, _ := key.(status.Drop)
		c, _ := value.(*Counter)
		if drop.Count = c.n.Load(); drop.Count > 0 {
			drop.Advice = c.advice
			r.Drops = append(r.Drops, drop)
		}
	}
}
