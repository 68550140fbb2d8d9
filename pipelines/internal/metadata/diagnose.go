package metadata

import (
	"fmt"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/schemas"
)

const (
	maxSkew     = 30 * time.Second
	silentAfter = 10 * time.Minute
)

// setProblems replaces a source's problems, and logs those that are new.
func (m *Service) setProblems(source string, found ...status.Problem) {
	for _, problem := range m.problems.Set(source, found...) {
		m.telemetry.Log.Warn(problem.What, "subject", problem.Subject)
	}
}

// ExporterSubject names an exporter in a problem.
func ExporterSubject(id schemas.ExporterID) string {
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
		diagnoseExporter(&r.Exporters[i], r)
	}
	if err := m.snapshot.Load().Classifier.Err(); err != nil {
		r.AddProblem("classifiers", "A rule failed as it ran, and was skipped: "+err.Error(), "Correct it in enrich.classifiers.")
	}
	m.problems.Report(r)
}

func diagnoseExporter(e *status.Exporter, r *status.Report) {
	add := func(advice, format string, args ...any) {
		r.AddProblem(ExporterSubject(schemas.ExporterID{Site: e.Site, Addr: e.Addr}), fmt.Sprintf(format, args...), advice)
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
	if e.Imported { // the rest is advice for a router that is sending
		return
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
		add("Check its export and the path to the collector, unless its partition has a backlog. If it is retired, run `weir status forget` with its address.",
			"Nothing from it has been read since %s.", e.LastSeen.UTC().Format(time.RFC3339))
	}
}
