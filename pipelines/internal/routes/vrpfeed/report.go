package vrpfeed

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

// report names the sources that fail. Only the worker that reads them knows.
func (f *Feed) report(r *status.Report) {
	for _, name := range f.sources() {
		value, _ := f.failures.Load(name)
		err, failed := value.(error)
		if !failed {
			continue
		}
		s := f.log.Table().Source(name)
		effect := "It has given no data yet."
		if end := s.Expires.Format(time.DateTime); s.Expires.After(time.Now()) {
			effect = fmt.Sprintf("Its last %d VRPs stay in force until %s UTC.", s.VRPs, end)
		} else if !s.Expires.IsZero() {
			effect = fmt.Sprintf("Its last data expired at %s UTC.", end)
		}
		r.AddProblem("RPKI source "+name, fmt.Sprintf("No new data: %v. %s", err, effect),
			"Check the validator, and enrich.rpki. While no source has data, flows get no RPKI state.")
	}
}

func (f *Feed) registerMetrics() {
	for _, name := range f.sources() {
		gauge := func(metric, help string, value func() float64) {
			f.telemetry.Metrics.MustRegister(prometheus.NewGaugeFunc(
				prometheus.GaugeOpts{Name: metric, Help: help, ConstLabels: prometheus.Labels{"source": name}}, value))
		}
		gauge("weir_rpki_vrps", "VRPs of a cache or file. 0 once they have expired.", func() float64 {
			s := f.log.Table().Source(name)
			return float64(s.VRPs) * telemetry.OneIf(s.Expires.After(time.Now()))
		})
		gauge("weir_rpki_expiry_timestamp_seconds", "When those VRPs expire, unless their source is heard again.", func() float64 {
			return float64(max(f.log.Table().Source(name).Expires.Unix(), 0))
		})
		gauge("weir_rpki_source_failing", "1 on the worker that reads a source, while that gives no new data.", func() float64 {
			err, _ := f.failures.Load(name)
			return telemetry.OneIf(err != nil)
		})
	}
}
