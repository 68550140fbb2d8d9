package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/flow/gaps"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

const (
	// troubleAfter keeps the brief failures of a rebalance out of the status.
	troubleAfter = 2 * time.Second
	lagInterval  = 2 * time.Second
)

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
			"A worker had to rebuild its decoder without a checkpoint, and took data with no template as stored. Keep weir.state with weir.flows."),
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

func (p *partition) lastingStall() *retry.Stall {
	if t := p.retrier.Stall(); t != nil && (time.Since(t.Since) > troubleAfter || clickhouse.Permanent(t.Err)) {
		return t
	}
	return nil
}

func (w *worker) report(r *status.Report) {
	for _, e := range w.ownExporters() {
		r.Exporters = append(r.Exporters, e.Exporter)
	}
	w.problems.Report(r)
	w.mu.Lock()
	defer w.mu.Unlock()
	var all gaps.List
	for _, n := range slices.Sorted(maps.Keys(w.owned)) {
		p := w.owned[n]
		if gap := p.repairable.Load(); gap != nil {
			all.Add(*gap)
		}
		if t := p.lastingStall(); t != nil {
			r.Problems = append(r.Problems, problem(n, t))
		}
	}
	if gap, found := all.Repairable(); found {
		r.AddProblem("early flows",
			"Some flows were stored before their exporter's first poll or their router's first table had come, and lack names, providers or routes.",
			"That has come since. To repair them, run `"+gap.Command()+"`.")
	}
}

func problem(partition int32, t *retry.Stall) status.Problem {
	p := status.Problem{Subject: fmt.Sprintf("partition %d", partition)}
	since := t.Since.UTC().Format(time.RFC3339)
	_, inserting := errors.AsType[insertError](t.Err)
	unrecognized, stopped := errors.AsType[*exactlyonce.UnrecognizedError](t.Err)
	switch {
	case stopped:
		p.What = fmt.Sprintf("Stopped since %s: it is unclear which of its records are stored: %s.", since, unrecognized.Reason)
		p.Advice = unrecognized.Advice()
	case clickhouse.Permanent(t.Err):
		p.What = fmt.Sprintf("Stopped since %s: ClickHouse refuses its batch: %v", since, t.Err)
		p.Advice = "Remove the cause in ClickHouse, or run `weir migrate`. Kafka keeps the flows, and the worker then goes on by itself."
	case inserting || errors.Is(t.Err, exactlyonce.ErrLedger):
		p.What = fmt.Sprintf("Waiting for ClickHouse since %s: %v", since, t.Err)
		p.Advice = "Bring ClickHouse back within kafka.retention, and nothing is lost."
	default:
		p.What = fmt.Sprintf("Waiting since %s: %v", since, t.Err)
		p.Advice = "Check Kafka and ClickHouse. The worker keeps trying."
	}
	return p
}
