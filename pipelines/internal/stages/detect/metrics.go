package detect

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/attacklog"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

// maxAttackSeries bounds the attacks that have metrics of their own. The latest do.
const maxAttackSeries = 100

var (
	activeDesc = prometheus.NewDesc("weir_attacks_active", "Attacks under way. Only the active detector has it.", []string{"direction"}, nil)
	bpsDesc    = prometheus.NewDesc("weir_attack_bps", "Bits a second of an attack under way.", []string{"id", "target", "direction", "kind"}, nil)
	ppsDesc    = prometheus.NewDesc("weir_attack_pps", "Packets a second of an attack under way.", []string{"id", "target", "direction", "kind"}, nil)
)

type metrics struct {
	attacks atomic.Pointer[attacklog.Reader] // nil on a standby
	lag     atomic.Int64

	// These belong to the goroutine that reads flows.
	lagSince, lagNoted time.Time

	flows                 prometheus.Counter
	started               *prometheus.CounterVec
	targets, backlog      prometheus.Gauge
	untracked, unrecorded *telemetry.Counter
}

func newMetrics(d *detector) *metrics {
	env := d.env
	m := &metrics{
		flows:   env.NewCounter("weir_detect_flows_total", "Flows to or from a protected address that the detector has judged as they came."),
		started: env.NewCounterVec("weir_attacks_total", "Attacks that this detector has found.", "direction", "kind"),
		targets: env.NewGauge("weir_detect_targets", "Hosts, prefixes and customers that are busy enough to be tracked."),
		backlog: env.NewGauge("weir_detect_backlog_datagrams", "Datagrams from before the detector's start that it has yet to read."),
		untracked: env.Dropped("detect", "too_many_targets",
			"More targets were near their thresholds than the detector can track, so it followed the busiest. If no attack explains that, raise detect.host and detect.prefix."),
		unrecorded: env.Dropped("detect", "too_many_attacks",
			"1,000 attacks were under way, and further ones got no record. Raise detect.host and detect.prefix."),
	}
	env.NewGaugeFunc("weir_detect_active", "1 on the active detector, and 0 on a standby.", func() float64 { return telemetry.OneIf(m.attacks.Load() != nil) })
	env.NewGaugeFunc("weir_detect_protected_prefixes", "Prefixes that are protected, after joining neighbours.",
		func() float64 { return float64(len(d.plan.Load().Networks())) })
	env.NewGaugeFunc("weir_detect_lag_seconds", "The age of the newest flows, when the detector read them.", func() float64 { return m.currentLag().Seconds() })
	env.Metrics.MustRegister(m)
	return m
}

func (m *metrics) currentLag() time.Duration {
	if m.attacks.Load() == nil {
		return 0
	}
	return time.Duration(m.lag.Load())
}

// noteLag takes the receive time of a tick's newest flow, or 0. The lag is the least
// of the last seconds, so that one late site does not count while others are on time.
func (m *metrics) noteLag(newest schemas.Timestamp) time.Duration {
	now, lag := time.Now(), time.Duration(m.lag.Load())
	switch age := max(now.Sub(newest.Time()), 0); {
	case newest == 0:
		if now.Sub(m.lagNoted) > 2*time.Second {
			lag = 0
		}
	case age <= lag || now.Sub(m.lagSince) > 2*time.Second:
		lag, m.lagSince, m.lagNoted = age, now, now
	default:
		m.lagNoted = now
	}
	m.lag.Store(int64(lag))
	return lag
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{activeDesc, bpsDesc, ppsDesc} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	attacks := m.attacks.Load()
	if attacks == nil {
		return
	}
	active, shown := map[attack.Direction]float64{attack.Inbound: 0, attack.Outbound: 0}, 0
	for _, a := range attacks.List() {
		if a.State != attack.Active || a.Imported {
			continue
		}
		active[a.Direction]++
		if shown++; shown <= maxAttackSeries {
			labels := []string{a.ID, a.Target.String(), string(a.Direction), string(a.Kind)}
			out <- prometheus.MustNewConstMetric(bpsDesc, prometheus.GaugeValue, a.BPS, labels...)
			out <- prometheus.MustNewConstMetric(ppsDesc, prometheus.GaugeValue, a.PPS, labels...)
		}
	}
	for direction, n := range active {
		out <- prometheus.MustNewConstMetric(activeDesc, prometheus.GaugeValue, n, string(direction))
	}
}

// report tells `weir status` when attacks would go unseen.
func (d *detector) report(r *status.Report) {
	problem := func(what, advice string) { r.AddProblem("detector "+d.env.Node, what, advice) }
	// A process that also stores flows may be run for that alone.
	if len(d.plan.Load().Networks()) == 0 && !d.env.Runs.Worker {
		problem("No network is protected, so it finds no attacks.", "Set detect.networks, or give networks the role own or customer in enrich.networks.")
	}
	if stall := d.retrier.Stall(); stall != nil && time.Since(stall.Since) > saveInterval {
		problem(fmt.Sprintf("It has not worked for %v: %v", time.Since(stall.Since).Round(time.Second), stall.Err), "Check Kafka, and the detector's rights in it.")
	}
	if lag := d.metrics.currentLag(); lag > freshFor {
		problem(fmt.Sprintf("The newest flows that it reads are %v old, so attacks are found late and trigger no mitigation.", lag.Round(time.Second)),
			"Check the clocks of the collectors and the detector, the relays, and the detector's CPU.")
	}
	if attacks := d.metrics.attacks.Load(); attacks != nil && attacks.Unreadable() > 0 {
		problem(fmt.Sprintf("%d records of %s are damaged, or from a newer release.", attacks.Unreadable(), schemas.TopicAttacks), "Upgrade this detector.")
	}
}
