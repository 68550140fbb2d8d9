package worker

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

const lagInterval = 2 * time.Second

type metrics struct {
	stored, failures, reconciled, output prometheus.Counter
	warmup                               prometheus.Counter
	insertTime                           prometheus.Histogram
	partitions                           prometheus.Gauge
	lag, stalled                         *prometheus.GaugeVec
	expired, truncated, discarded        *telemetry.Counter

	readings                  prometheus.Counter
	counterGaps, counterPolls *prometheus.CounterVec
	mismatches                *prometheus.GaugeVec
}

func newMetrics(env *stage.Env) *metrics {
	return &metrics{
		stored:     env.NewCounter("weir_worker_stored_flows_total", "Flows that this worker stored, or found stored, in ClickHouse."),
		output:     env.NewCounter("weir_worker_output_flows_total", "Flows that Kafka has acknowledged in worker.output_topic, repeats included."),
		failures:   env.NewCounter("weir_worker_insert_failures_total", "Inserts that failed. Each is tried again."),
		reconciled: env.NewCounter("weir_worker_uncertain_inserts_total", "Batches checked against ClickHouse after a failure or a takeover."),
		warmup:     env.NewCounter("weir_worker_warmup_seconds_total", "The time that partitions have waited for a first poll or a first table."),
		insertTime: promauto.With(env.Metrics).NewHistogram(prometheus.HistogramOpts{
			Name: "weir_worker_insert_seconds", Help: "The time that a successful insert takes.",
		}),
		partitions: env.NewGauge("weir_worker_partitions", "Flow partitions that this worker owns."),
		lag:        env.NewGaugeVec("weir_worker_lag_records", "Datagrams in Kafka whose flows are not yet stored.", "partition"),
		stalled:    env.NewGaugeVec("weir_worker_partition_stalled", "1 while a partition cannot go on; `weir status` says why.", "partition"),
		expired: env.Dropped("enrich", "retention",
			"Kafka deleted datagrams before a worker read them. Raise kafka.retention, or add workers."),
		discarded: env.Dropped("enrich", "held_unverified",
			"A worker had to rebuild its decoder without a checkpoint, and assumed that data with no template was already stored. Whenever you mirror or restore weir.flows, include weir.state."),
		truncated: env.Dropped("enrich", "log_truncated",
			"Kafka lost the end of a partition. Check its replication and unclean leader elections."),

		readings: env.NewCounter("weir_counter_readings_total", "Readings of interfaces' counters that were taken from Kafka, repeats included."),
		counterGaps: env.NewCounterVec("weir_counter_gaps_total",
			"Times between two readings that are unknown, by reason: restart, renumbered, missed or implausible.", "reason"),
		counterPolls: env.NewCounterVec("weir_counter_polls_total", "Polls of exporters' counters, by source (snmp or gnmi) and result (ok or failed).", "source", "result"),
		mismatches: env.NewGaugeVec("weir_interface_mismatches",
			"Directions of ports whose flows differed from their counters in the last hour, by likely cause.", "cause"),
	}
}

func (m *metrics) forget(partition int32) {
	m.lag.DeleteLabelValues(strconv.Itoa(int(partition)))
	m.stalled.DeleteLabelValues(strconv.Itoa(int(partition)))
}

// watchLag keeps the gauges current, also while a partition waits and fetches nothing.
func (w *worker) watchLag(ctx context.Context) error {
	for retry.Sleep(ctx, lagInterval) {
		ask, cancel := context.WithTimeout(ctx, 2*lagInterval)
		spans, _ := kafka.Spans(ask, w.admin, schemas.TopicFlows) // without Kafka, the last lag stands
		cancel()
		w.mu.Lock()
		for n, p := range w.owned {
			label := strconv.Itoa(int(n))
			if acknowledged := p.acknowledged.Load(); acknowledged >= 0 && int(n) < len(spans) {
				w.metrics.lag.WithLabelValues(label).Set(float64(max(0, spans[n].End-acknowledged)))
			}
			w.metrics.stalled.WithLabelValues(label).Set(telemetry.OneIf(p.lastingStall() != nil))
		}
		w.mu.Unlock()
	}
	return nil
}

var (
	exporterLabels = []string{"site", "exporter"}
	exporterFlows  = prometheus.NewDesc("weir_exporter_flows_total", "Flows decoded, by exporter.", exporterLabels, nil)
	exporterMissed = prometheus.NewDesc("weir_exporter_missed_total",
		"Sequence numbers that never arrived: flows or datagrams lost before Weir.", exporterLabels, nil)
	exporterSeen = prometheus.NewDesc("weir_exporter_last_seen_timestamp_seconds",
		"When a collector last heard an exporter. It outlasts restarts, until weir status forget.", exporterLabels, nil)
)

// exporterMetrics gives each exporter of the owned partitions its own series.
type exporterMetrics struct{ *worker }

func (exporterMetrics) Describe(out chan<- *prometheus.Desc) {
	out <- exporterFlows
	out <- exporterMissed
	out <- exporterSeen
}

func (m exporterMetrics) Collect(out chan<- prometheus.Metric) {
	type counts struct{ flows, missed uint64 }
	sums := map[[2]string]counts{} // through two replicators, one exporter can reach two partitions
	for _, e := range m.ownExporters() {
		labels := [2]string{e.Site, e.Addr.String()}
		sums[labels] = counts{sums[labels].flows + e.Flows, sums[labels].missed + e.missed}
		if metric, err := prometheus.NewConstMetric(exporterSeen, prometheus.GaugeValue, float64(e.LastSeen.Unix()), labels[:]...); err == nil && e.remembered {
			out <- metric
		}
	}
	for labels, sum := range sums {
		for desc, n := range map[*prometheus.Desc]uint64{exporterFlows: sum.flows, exporterMissed: sum.missed} {
			metric, err := prometheus.NewConstMetric(desc, prometheus.CounterValue, float64(n), labels[:]...)
			if err == nil { // a site that is not UTF-8 cannot be a label
				out <- metric
			}
		}
	}
}
