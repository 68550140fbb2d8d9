package processor

import (
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

const (
	stageName = "decode"
	// maxLabelled bounds the exporters with series of their own, since anyone
	// can forge a sender. The rest count as "other".
	maxLabelled = 4096
)

var advice = map[string]string{
	ingest.ReasonMalformed:     "An exporter sent bad datagrams. The log names it and the field; the datagrams stay in Kafka.",
	ingest.ReasonUnknown:       "Something other than NetFlow v5 or v9, IPFIX or sFlow v5 reached a flow port. The log names the sender.",
	ingest.ReasonExporterLimit: "There are more exporters than the decode section of the config allows. Raise it, or set collect.allow.",
	ingest.ReasonTemplateLimit: "An exporter has more templates than the decode section of the config allows. Raise it.",
	ingest.ReasonOptionsLimit:  "An exporter has more options records than the decode section of the config allows. Raise it.",
	ingest.ReasonHeldExpired:   "Data waited for a template that never came. Make the exporter send its templates every minute.",
	ingest.ReasonMemoryLimit:   "Exporters sent more templates and options than decode.memory holds. The log names those that lost some. Set collect.allow, or raise it.",
	ingest.ReasonImplausible:   "Records had counters or a sampling rate that no link could carry, and were not stored. Check the exporter, or force its rate in enrich.sampling.",
	ingest.ReasonHeldEvicted:   "Too much data waited for templates. Make the exporters send their templates every minute.",
}

type metrics struct {
	log                 *slog.Logger
	flows, repeated     prometheus.Counter
	natEvents           prometheus.Counter
	problems            *prometheus.CounterVec
	byReason            map[string]*telemetry.Counter
	badRecords          *telemetry.Counter
	rejected, resampled *telemetry.Counter
	tooOld              atomic.Uint64
	logLimit            *rate.Sometimes

	mu       sync.Mutex
	labelled map[netip.Addr]string
}

func newMetrics(t *telemetry.Telemetry) *metrics {
	m := &metrics{
		log:       t.Log,
		flows:     t.NewCounter("weir_enrich_flows_total", "Flows decoded and enriched."),
		repeated:  t.NewCounter("weir_decode_repeated_records_total", "Records that were in Kafka twice, and were read once."),
		natEvents: t.NewCounter("weir_decode_nat_events_total", "NAT events decoded."),
		problems:  t.NewCounterVec("weir_decode_problems_total", "Datagrams or data sets that could not be decoded.", "exporter", "reason"),
		byReason:  map[string]*telemetry.Counter{},
		badRecords: t.Dropped(stageName, "unreadable_record",
			"Another program, or a newer Weir, wrote to weir.flows. Upgrade the workers, then run `weir replay`."),
		rejected: t.Dropped("enrich", "rejected",
			"Rules in enrich.classifiers rejected flows. If one should not have, correct it and run `weir replay`."),
		resampled: t.Dropped("enrich", "rate_limit",
			"An exporter sent more flows than its rate_limit in enrich.sampling. Those that were kept stand for the rest, so totals are right but coarser. `weir coverage` names it."),
		logLimit: retry.Occasionally(),
		labelled: map[netip.Addr]string{},
	}
	for reason, text := range advice {
		m.byReason[reason] = t.Dropped(stageName, reason, text)
	}
	promauto.With(t.Metrics).NewCounterFunc(prometheus.CounterOpts{
		Name: "weir_enrich_flows_before_history_total",
		Help: "Flows older than the route history in memory, which got the oldest routes known.",
	}, func() float64 { return float64(m.tooOld.Load()) })
	t.Status.Add(m.report)
	return m
}

func (m *metrics) enriched(flows, tooOld int) {
	m.flows.Add(float64(flows))
	if tooOld > 0 {
		m.tooOld.Add(uint64(tooOld))
	}
}

func (m *metrics) problem(p ingest.Problem) {
	m.byReason[p.Reason].Add(1)
	m.problems.WithLabelValues(m.label(p.Exporter), p.Reason).Inc()
	m.logLimit.Do(func() {
		m.log.Warn("could not decode", "site", p.Site, "exporter", p.Exporter, "reason", p.Reason, "error", p.Err)
	})
}

func (m *metrics) label(exporter netip.Addr) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	label, ok := m.labelled[exporter]
	if !ok {
		if len(m.labelled) >= maxLabelled {
			return "other"
		}
		label = exporter.String()
		m.labelled[exporter] = label
	}
	return label
}

func (m *metrics) unreadable(r *kgo.Record, err error) {
	m.badRecords.Add(1)
	m.logLimit.Do(func() {
		m.log.Error("skipping an unreadable record", "topic", r.Topic, "partition", r.Partition, "offset", r.Offset, "error", err)
	})
}

func (m *metrics) report(r *status.Report) {
	if n := m.tooOld.Load(); n > 0 {
		r.AddProblem("worker "+r.Node,
			fmt.Sprintf("%d flows were older than the route history in memory, and may have a later route.", n),
			"Run `weir replay` for the hours of the backlog.")
	}
}
