package follower

import (
	"fmt"
	"net/netip"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

type metrics struct {
	waited, timeouts, checkpoints prometheus.Counter
}

func (f *Follower) register() {
	f.metrics = &metrics{
		waited:      f.telemetry.NewCounter("weir_rib_wait_seconds_total", "Time that flows have waited for routes."),
		timeouts:    f.telemetry.NewCounter("weir_rib_wait_timeouts_total", "Waits for routes that ended at worker.route_wait."),
		checkpoints: f.telemetry.NewCounter("weir_rib_checkpoints_total", "Checkpoints of routes that this process has written."),
	}
	f.telemetry.Metrics.MustRegister(collector{f})
	f.telemetry.Status.Add(f.reportRouters)
	f.telemetry.Status.Annotate(f.matchExporters)
}

// collector reads the RIB's own counts at each scrape.
type collector struct{ *Follower }

// Describe sends nothing, since the series come and go with routers and peers.
func (collector) Describe(chan<- *prometheus.Desc) {}

// series writes metrics that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), prometheus.GaugeValue, value)
}

func (s series) counter(name, help string, value uint64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), prometheus.CounterValue, float64(value))
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	stats, views := c.view()
	all := series{out: out}
	all.gauge("weir_rib_prefixes", "Distinct prefixes over all routers.", float64(stats.Prefixes))
	all.gauge("weir_rib_index_bytes", "Memory of the prefix index that all routers share.", float64(stats.Bytes))
	for _, p := range c.parts {
		s := series{out, prometheus.Labels{"partition": strconv.Itoa(int(p.partition))}}
		s.gauge("weir_rib_lag_records", "Records of weir.bmp that are not yet applied.", float64(p.lag.Load()))
	}
	for _, v := range views {
		v.collect(out)
	}
}

func (v *routerView) collect(out chan<- prometheus.Metric) {
	s := series{out, prometheus.Labels{"site": v.ID.Site, "router": v.ID.Label()}}
	s.gauge("weir_rib_router_up", "1 while the router's BMP session is up.", telemetry.OneIf(v.session.Phase == tracker.PhaseUp))
	s.gauge("weir_rib_router_incomplete", "1 while some of the router's routes are known to be missing.", telemetry.OneIf(v.state() == "incomplete"))
	s.gauge("weir_rib_routes", "The router's present routes.", float64(v.Routes))
	s.gauge("weir_rib_attribute_sets", "The router's distinct sets of path attributes.", float64(v.Attributes))
	s.gauge("weir_rib_bytes", "Memory of the router's routes and their history.", float64(v.Bytes))
	s.counter("weir_rib_updates_total", "Routes announced or withdrawn.", v.Updates)
	s.counter("weir_rib_compactions_total", "Times that the router's memory was rebuilt.", v.Compactions)
	s.counter("weir_rib_skipped_messages_total", "Messages that could not be parsed.", v.session.Skipped)
	s.counter("weir_rib_add_path_retries_total", "Messages that parsed only with the opposite ADD-PATH encoding.", v.session.Retried)
	s.counter("weir_rib_unsupported_messages_total", "Messages with routes of a family that Weir does not read.", v.session.Ignored)
	if v.ID.Source().HasSessions() && v.heard != 0 {
		s.gauge("weir_rib_lag_seconds", "How old the router's latest record was when it was applied.", max(0, v.heard.Sub(v.session.Watermark).Seconds()))
	}
	sharing := map[netip.Addr]int{}
	for _, p := range v.Peers {
		if p.Peer.MayShareAddr() {
			sharing[p.Peer.Addr]++
		}
	}
	for _, p := range v.Peers {
		labels := prometheus.Labels{
			"site": v.ID.Site, "router": v.ID.Label(),
			"peer": "loc", "peer_type": strconv.Itoa(int(p.Peer.Type)), "peer_rd": p.Peer.RD.String(),
		}
		if p.Peer.Type != schemas.LocRIBPeer {
			labels["peer"] = p.Peer.Addr.String()
		}
		// Two series with the same labels would fail the whole scrape.
		if sharing[p.Peer.Addr] > 1 {
			labels["peer"] += fmt.Sprintf(" (AS%d, %v)", p.Peer.AS, p.Peer.BGPID)
		}
		if p.Peer.RD.Canonical() != p.Peer.RD {
			labels["peer_rd"] += " (type 2)"
		}
		s := series{out, labels}
		s.gauge("weir_rib_peer_up", "1 while the BGP peer is up.", telemetry.OneIf(p.Up))
		s.gauge("weir_rib_peer_routes", "The peer's present routes.", float64(p.Routes))
		s.counter("weir_rib_peer_updates_total", "Routes that the peer announced or withdrew.", p.Updates)
	}
}
