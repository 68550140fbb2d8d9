package respond

import (
	"fmt"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/respond/announce"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

// unsentGrace is how long a new rule may take to reach a router.
const unsentGrace = 3 * time.Second

// snapshot is what the status and the metrics show. They must not wait for a save.
type snapshot struct {
	sessions []*announce.Session
	rules    map[mitigation.State]int
	unsent   []string // the targets of rules in force that no router has
	firing   map[string]int
	unknown  map[string]bool
}

func (a *active) publish(now time.Time) {
	s := &snapshot{sessions: a.sessions, rules: map[mitigation.State]int{}, firing: map[string]int{}, unknown: maps.Clone(a.unknown)}
	for _, r := range a.machine.Current() {
		if s.rules[r.State]++; r.State == mitigation.Active && len(r.Peers) == 0 && now.Sub(r.Changed) > unsentGrace {
			s.unsent = append(s.unsent, fmt.Sprintf("%v (%s)", r.Target, r.Method))
		}
	}
	for _, x := range a.alerts {
		if x.State == attackview.Firing {
			s.firing[x.Name]++
		}
	}
	a.reported.Store(s)
}

func (r *Responder) report(report *status.Report) {
	r.problems.Report(report)
	s := r.reported.Load()
	if s == nil {
		return
	}
	if mode := r.config.Mitigation.Mode; mode != config.ModeSuggest && len(s.sessions) == 0 {
		report.AddProblem("mitigation", "Its mode is "+mode+", but it has no BGP peers, so no router gets its rules.", "Set detect.mitigation.peers.")
	}
	for _, session := range s.sessions {
		if err := session.State().Err; err != nil {
			report.AddProblem("mitigation peer "+session.Peer.Address.String(), "Its BGP session is down, so it gets no rules: "+err.Error()+".",
				"Check that the router expects this host as a neighbour, with the same AS numbers and password. "+
					"If it also sends Weir its routes over BGP, give this peer a local_address that the other session does not use.")
		}
	}
	if len(s.unsent) > 0 {
		report.AddProblem("mitigation", fmt.Sprintf("No router has %d of the rules in force, such as the one for %s.", len(s.unsent), s.unsent[0]),
			"Check that a session is up, and that the router has that address family turned on for it.")
	}
	if n := s.rules[mitigation.Pending]; n > 0 {
		report.AddProblem("mitigation", fmt.Sprintf("Rules that wait for approval: %d.", n), "See weir attacks rules, and then weir attacks approve.")
	}
}

var (
	rulesMetric   = prometheus.NewDesc("weir_mitigation_rules", "Rules that are in force or proposed, by state.", []string{"state"}, nil)
	unsentMetric  = prometheus.NewDesc("weir_mitigation_unsent_rules", "Rules in force that no router has.", nil, nil)
	sessionMetric = prometheus.NewDesc("weir_mitigation_session_up", "Whether the BGP session to a mitigation peer is up.", []string{"peer"}, nil)
	downMetric    = prometheus.NewDesc("weir_mitigation_sessions_down", "Mitigation peers whose BGP session is down.", nil, nil)
	firingMetric  = prometheus.NewDesc("weir_alerts_firing", "The groups of an alert that are firing.", []string{"alert"}, nil)
	unknownMetric = prometheus.NewDesc("weir_alert_unknown", "Whether an alert could not be judged in its last round.", []string{"alert"}, nil)
)

// collector gives the metrics that only the active detector has.
type collector struct{ *Responder }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{rulesMetric, unsentMetric, sessionMetric, downMetric, firingMetric, unknownMetric} {
		out <- d
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := c.reported.Load()
	if s == nil {
		return
	}
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	for _, state := range []mitigation.State{mitigation.Suggested, mitigation.Pending, mitigation.Refused, mitigation.Active} {
		gauge(rulesMetric, float64(s.rules[state]), string(state))
	}
	gauge(unsentMetric, float64(len(s.unsent)))
	down := 0.0
	for _, session := range s.sessions {
		up := telemetry.OneIf(session.State().Up)
		gauge(sessionMetric, up, session.Peer.Address.String())
		down += 1 - up
	}
	gauge(downMetric, down)
	for _, w := range c.watches {
		gauge(firingMetric, float64(s.firing[w.Name]), w.Name)
		gauge(unknownMetric, telemetry.OneIf(s.unknown[w.Name]), w.Name)
	}
}
