package relay

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

type metrics struct {
	batches  prometheus.Histogram
	events   *prometheus.CounterVec
	exported *prometheus.CounterVec
	imported *prometheus.CounterVec
	lag      *prometheus.GaugeVec

	trimmed, oversized, malformed, foreign *telemetry.Counter
	counted                                uint64 // the last Stats.Malformed that was added to malformed
}

func newMetrics(env *stage.Env) *metrics {
	return &metrics{
		batches: promauto.With(env.Metrics).NewHistogram(prometheus.HistogramOpts{
			Name: "weir_overlay_processing_seconds", Help: "Time to check, deliver and forward one batch.",
			Buckets: prometheus.ExponentialBuckets(1e-6, 4, 10),
		}),
		events:    env.NewCounterVec("weir_overlay_events_total", "Overlay events, by kind.", "event"),
		exported:  env.NewCounterVec("weir_relay_exported_records_total", "Records sent, by topic and receiving node.", "topic", "node"),
		imported:  env.NewCounterVec("weir_relay_imported_records_total", "Records written to this site's Kafka, by topic and source site.", "topic", "site"),
		lag:       env.NewGaugeVec("weir_relay_lag_records", "Records that wait in Kafka for a joined node, by topic and node.", "topic", "node"),
		trimmed:   env.Dropped("relay", "trimmed", "Kafka deleted records before they were sent to a site. Raise the topic's retention, or repair outages sooner."),
		oversized: env.Dropped("relay", "too_large", "A record above 15 MiB cannot be relayed. Make the producer split it."),
		foreign:   env.Dropped("relay", "foreign_site", "A site exported records under another site's name; the log names both. Correct site at its collectors, or add that site to its certificate."),
		malformed: env.Dropped("overlay", "malformed", "A node sent channel messages that this one cannot read. Check that all run the same release."),
	}
}

func (m *metrics) observeBatch(d time.Duration) { m.batches.Observe(d.Seconds()) }

func (m *metrics) countDrops(s overlay.Stats) {
	m.malformed.Add(s.Malformed - m.counted)
	m.counted = s.Malformed
}

// registerMetrics exports the node's own counters. Messages that a hop discards are
// retransmitted, so they are not among the drops that `weir status` reports as loss.
func (r *relay) registerMetrics() {
	env, node := r.env, r.node
	const messages, bytes, discarded = "Messages, by what this node did with them.", "Bytes on links, by direction.", "Messages discarded on the way, by reason. Channels send theirs again."
	for _, c := range []struct {
		name, help string
		labels     prometheus.Labels
		read       func(overlay.Stats) uint64
	}{
		{"weir_overlay_messages_total", messages, prometheus.Labels{"action": "delivered"}, func(s overlay.Stats) uint64 { return s.Delivered }},
		{"weir_overlay_messages_total", messages, prometheus.Labels{"action": "forwarded"}, func(s overlay.Stats) uint64 { return s.Forwarded }},
		{"weir_overlay_messages_total", messages, prometheus.Labels{"action": "resent"}, func(s overlay.Stats) uint64 { return s.Resent }},
		{"weir_overlay_bytes_total", bytes, prometheus.Labels{"direction": "sent"}, func(s overlay.Stats) uint64 { return s.BytesSent }},
		{"weir_overlay_bytes_total", bytes, prometheus.Labels{"direction": "received"}, func(s overlay.Stats) uint64 { return s.BytesReceived }},
		{"weir_overlay_discarded_total", discarded, prometheus.Labels{"reason": "no_path"}, func(s overlay.Stats) uint64 { return s.NoPath }},
		{"weir_overlay_discarded_total", discarded, prometheus.Labels{"reason": "queue_full"}, func(s overlay.Stats) uint64 { return s.QueueFull }},
		{"weir_overlay_discarded_total", discarded, prometheus.Labels{"reason": "unauthentic"}, func(s overlay.Stats) uint64 { return s.Unauthentic }},
		{"weir_overlay_discarded_total", discarded, prometheus.Labels{"reason": "replayed"}, func(s overlay.Stats) uint64 { return s.Replayed }},
		{"weir_overlay_untrusted_adverts_total", "Adverts ignored for their signature or certificate.", nil, func(s overlay.Stats) uint64 { return s.UntrustedAdverts }},
		{"weir_overlay_refused_total", "Connections closed for a failed handshake or a protocol error.", nil, func(s overlay.Stats) uint64 { return s.Refused }},
	} {
		promauto.With(env.Metrics).NewCounterFunc(prometheus.CounterOpts{Name: c.name, Help: c.help, ConstLabels: c.labels},
			func() float64 { return float64(c.read(node.Stats())) })
	}
	env.Metrics.MustRegister(presenceMetrics{r})
	env.NewGaugeFunc("weir_overlay_certificate_expiry_timestamp_seconds", "When this node's certificate or its authority expires. Infinite without TLS.", r.expiry)
	env.NewGaugeFunc("weir_relay_refused_imports", "Imports that the other site's relay.export_to, or its certificate, does not allow.", func() (n float64) {
		for range r.refusals.Range {
			n++
		}
		return n
	})
	env.NewGaugeFunc("weir_overlay_links", "This node's links that are up.",
		func() float64 { return float64(len(node.Nodes()[0].Peers)) })
	env.NewGaugeFunc("weir_overlay_nodes", "Other nodes that this one can reach.",
		func() float64 { return float64(len(node.Nodes()) - 1) })
}
