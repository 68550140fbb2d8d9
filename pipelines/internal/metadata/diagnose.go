package metadata

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/schemas"
)

const (
	maxSkew     = 30 * time.Second
	silentAfter = 10 * time.Minute
)

// problems holds what is wrong now with each source.
type problems struct {
	mu       sync.Mutex
	bySource map[string][]status.Problem
}

// set replaces a source's problems, and logs those that are new.
func (p *problems) set(log *slog.Logger, source string, found ...status.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, problem := range found {
		if !slices.Contains(p.bySource[source], problem) {
			log.Warn(problem.What, "subject", problem.Subject)
		}
	}
	if p.bySource == nil {
		p.bySource = map[string][]status.Problem{}
	}
	if p.bySource[source] = found; len(found) == 0 {
		delete(p.bySource, source)
	}
}

func (p *problems) appendTo(all []status.Problem) []status.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, found := range p.bySource {
		all = append(all, found...)
	}
	return all
}

func exporterSubject(id schemas.ExporterID) string {
	if id.Site == "default" {
		return "exporter " + id.Addr.String()
	}
	return fmt.Sprintf("exporter %v at %s", id.Addr, id.Site)
}

func (m *Service) nameExporters(r *status.Report) {
	k := m.snapshot.Load()
	for i, e := range r.Exporters {
		r.Exporters[i].Name = k.Describe(schemas.ExporterID{Site: e.Site, Addr: e.Addr}, schemas.ExporterInfo{Name: e.Name}).Name
	}
}

// diagnose says in words what is wrong with the report's exporters, and with the sources.
func (m *Service) diagnose(r *status.Report) {
	for i := range r.Exporters {
		e := &r.Exporters[i]
		id := schemas.ExporterID{Site: e.Site, Addr: e.Addr}
		for _, problem := range exporterProblems(e, r) {
			problem.Subject = exporterSubject(id)
			r.Problems = append(r.Problems, problem)
		}
	}
	if err := m.snapshot.Load().Classifier.Err(); err != nil {
		r.Problems = append(r.Problems, status.Problem{
			Subject: "classifiers",
			What:    "A rule failed as it ran, and was skipped: " + err.Error(),
			Advice:  "Correct it in enrich.classifiers.",
		})
	}
	r.Problems = m.problems.appendTo(r.Problems)
}

func exporterProblems(e *status.Exporter, r *status.Report) (found []status.Problem) {
	add := func(advice, format string, args ...any) {
		found = append(found, status.Problem{What: fmt.Sprintf(format, args...), Advice: advice})
	}
	if e.Held > 0 {
		add("They are decoded when it comes. Set the router to resend templates every 60 seconds or less.",
			"It has sent no template yet for %d of its data sets.", e.Held)
	}
	if e.AwaitingRate > 0 {
		add("They are stored when it comes, or after decode.hold_time without it. Have the router send its sampler options every 60 seconds, or force the rate in enrich.sampling.",
			"It has sent no sampling rate yet for %d of its data sets.", e.AwaitingRate)
	}
	if e.Implausible > 0 {
		add("The worker's log has their values, and the datagrams are still in Kafka. If the sampling rate is at fault, force it in enrich.sampling and run weir replay.",
			"%d of its records were set aside, because no link could carry what they count.", e.Implausible)
	}
	if e.DroppedSamples > 0 {
		add("Totals stay right, but are coarser. Sample less often, or raise the switch's limit on samples.",
			"It dropped %d sFlow samples, so the others were stored with the higher rate that its sample pool shows.", e.DroppedSamples)
	}
	if e.Flows > 0 && e.SamplingSource == schemas.SamplingUnknown.String() {
		add("If it samples, have it export its sampler options, or give the rate in enrich.sampling. If it does not, set default: 1 there.",
			"It gives no sampling rate, so its flows are stored with a rate of 1.")
	}
	if e.Missed > 0 {
		add("Look for drops in the router's export queue, on the path, and at the collector's socket.",
			"Sequence gaps show that flows were lost before Weir: %d sequence numbers never arrived.", e.Missed)
	}
	if e.Malformed > 0 {
		add("The worker's log names the field at fault, and the datagrams are still in Kafka.",
			"%d of its datagrams were malformed.", e.Malformed)
	}
	if skew := e.ClockSkew.Round(time.Second); skew.Abs() > maxSkew {
		direction := "ahead of"
		if skew < 0 {
			direction = "behind"
		}
		add("Check NTP on both. The time column is not affected, since it is the collector's.",
			"Clock skew: its clock is %v %s the collector's.", skew.Abs(), direction)
	}
	if e.Flows > 0 && !e.Router.IsValid() {
		advice := "Send BMP from it to collect.bmp_listen, for AS paths and communities."
		if len(r.Routers) > 0 {
			advice = "Its flows use other routers' routes. Send BMP from it, or name its router in rib.aliases."
		}
		add(advice, "It has no matching BMP router.")
	}
	if !e.LastSeen.IsZero() && r.Time.Sub(e.LastSeen) > silentAfter {
		add("Check its export and the path to the collector, unless its partition has a backlog.",
			"Nothing from it has been read since %s.", e.LastSeen.UTC().Format(time.RFC3339))
	}
	return found
}
