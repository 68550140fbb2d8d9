package relay

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

type metrics struct {
	factory  promauto.Factory
	batches  prometheus.Histogram
	events   *prometheus.CounterVec
	exported *prometheus.CounterVec
	imported *prometheus.CounterVec
	lag      *prometheus.GaugeVec

	trimmed, oversized, malformed *stage.Counter
	counted                       uint64 // of Stats.Malformed
}

func newMetrics(env *stage.Env) *metrics {
	f := promauto.With(env.Metrics)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &metrics{
		factory: f,
		batches: f.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_overlay_processing_seconds", Help: "Time to check, deliver and forward one batch.",
			Buckets: prometheus.ExponentialBuckets(1e-6, 4, 10),
		}),
		events:   counters("weir_overlay_events_total", "Overlay events, by kind.", "event"),
		exported: counters("weir_relay_exported_records_total", "Records sent, by topic and receiving node.", "topic", "node"),
		imported: counters("weir_relay_imported_records_total", "Records written to this site's Kafka, by topic and source site.", "topic", "site"),
		lag: f.NewGaugeVec(prometheus.GaugeOpts{
			Name: "weir_relay_lag_records", Help: "Records that wait in Kafka for a joined node, by topic and node.",
		}, []string{"topic", "node"}),
		trimmed:   env.Dropped("relay", "trimmed", "Kafka deleted records before a site had taken them. Raise the topic's retention, or mend outages sooner."),
		oversized: env.Dropped("relay", "too_large", "A record above 15 MiB cannot be relayed. Make the producer split it."),
		malformed: env.Dropped("overlay", "malformed", "A node sent channel messages that this one cannot read. Check that all run the same release."),
	}
}

func (m *metrics) observeBatch(d time.Duration) { m.batches.Observe(d.Seconds()) }

func (m *metrics) countDrops(s overlay.Stats) {
	m.malformed.Add(s.Malformed - m.counted)
	m.counted = s.Malformed
}

// watch exports a node's own counters. Messages that a hop discards are sent
// again, so they are not among the drops that `weir status` reports as loss.
func (m *metrics) watch(node *overlay.Node) {
	const messages, bytes, discarded = "Messages, by what this node did with them.", "Bytes on links, by direction.", "Messages discarded on the way, by reason. Channels send theirs again."
	for _, c := range []struct {
		name, help string
		labels     prometheus.Labels
		read       func(overlay.Stats) uint64
	}{
		{"messages", messages, prometheus.Labels{"action": "delivered"}, func(s overlay.Stats) uint64 { return s.Delivered }},
		{"messages", messages, prometheus.Labels{"action": "forwarded"}, func(s overlay.Stats) uint64 { return s.Forwarded }},
		{"messages", messages, prometheus.Labels{"action": "resent"}, func(s overlay.Stats) uint64 { return s.Resent }},
		{"bytes", bytes, prometheus.Labels{"direction": "sent"}, func(s overlay.Stats) uint64 { return s.BytesSent }},
		{"bytes", bytes, prometheus.Labels{"direction": "received"}, func(s overlay.Stats) uint64 { return s.BytesReceived }},
		{"discarded", discarded, prometheus.Labels{"reason": "no_path"}, func(s overlay.Stats) uint64 { return s.NoPath }},
		{"discarded", discarded, prometheus.Labels{"reason": "queue_full"}, func(s overlay.Stats) uint64 { return s.QueueFull }},
		{"refused", "Connections closed for breaking a rule.", nil, func(s overlay.Stats) uint64 { return s.Refused }},
	} {
		m.factory.NewCounterFunc(prometheus.CounterOpts{Name: "weir_overlay_" + c.name + "_total", Help: c.help, ConstLabels: c.labels},
			func() float64 { return float64(c.read(node.Stats())) })
	}
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_overlay_links", Help: "This node's links that are up."},
		func() float64 { return float64(len(node.Nodes()[0].Peers)) })
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_overlay_nodes", Help: "Other nodes that this one can reach."},
		func() float64 { return float64(len(node.Nodes()) - 1) })
}

// troubles holds the latest failure of each job that is being retried.
type troubles struct {
	mu   sync.Mutex
	what map[string]string
}

// set reports whether the failure is news.
func (t *troubles) set(subject, what string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.what == nil {
		t.what = map[string]string{}
	}
	before := t.what[subject]
	t.what[subject] = what
	return before != what
}

func (t *troubles) clear(subject string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.what, subject)
}

func (t *troubles) problems() (problems []status.Problem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, subject := range slices.Sorted(maps.Keys(t.what)) {
		problems = append(problems, status.Problem{Subject: subject, What: t.what[subject], Advice: "Mend the cause. The relay keeps trying, and resumes where it stopped."})
	}
	return problems
}

func (r *relay) trouble(subject string, err error) {
	if r.troubles.set(subject, err.Error()) {
		r.env.Log.Warn(subject+" is held up; will keep trying", "reason", err)
	}
}

func (r *relay) report(report *status.Report) {
	problem := func(subject, what, advice string) {
		report.Problems = append(report.Problems, status.Problem{Subject: subject, What: what, Advice: advice})
	}
	nodes := r.node.Nodes()
	offered := map[string]bool{}
	for _, n := range nodes {
		for _, peer := range n.Peers {
			if n.ID < peer && !IsVisitor(n.ID) && !IsVisitor(peer) {
				report.Links = append(report.Links, status.Link{From: n.ID, To: peer})
			}
		}
		for _, topic := range Exports(n) {
			offered[topic] = offered[topic] || n.ID != r.node.ID()
		}
	}
	peers := r.node.Peers()
	slices.SortFunc(peers, func(a, b overlay.Peer) int { return strings.Compare(a.Address, b.Address) })
	for _, p := range peers {
		if p.Err != nil {
			problem("overlay peer "+p.Address, fmt.Sprintf("%s has no link to it: %v", r.node.ID(), p.Err),
				"Check that the relay there is running, and the network between. Traffic takes another path if there is one, and otherwise waits in Kafka.")
		}
	}
	for _, topic := range r.env.Config.Relay.Import {
		if !offered[topic] {
			problem("import of "+topic, "no reachable site exports it", "Check `weir overlay peers`, and relay.export at the other sites.")
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{NetworksStore}, r.env.Config.Relay.Stores...)))) {
		if masters := r.node.Masters(name); len(masters) > 1 {
			problem("store "+name, "it has several masters: "+strings.Join(masters, ", "), "Name it in relay.stores at one relay only, and delete the topic "+storeTopicPrefix+name+" at the other sites.")
		}
	}
	report.Problems = append(report.Problems, r.troubles.problems()...)
}
