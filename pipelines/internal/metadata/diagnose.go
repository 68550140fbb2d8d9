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

// countedProblems are the problems that an exporter has when one of its counts is above zero.
var countedProblems = []struct {
	count        func(*status.Exporter) uint64
	what, advice string // what has a %d for the count
}{{
	func(e *status.Exporter) uint64 { return uint64(e.Held) },
	"It has sent no template yet for %d of its data sets.",
	"They are decoded when it comes. Set the router to resend templates every 60 seconds or less.",
}, {
	func(e *status.Exporter) uint64 { return uint64(e.AwaitingRate) },
	"It has sent no sampling rate yet for %d of its data sets.",
	"They are stored when it comes, or after decode.hold_time without it. Have the router send its sampler options every 60 seconds, or force the rate in enrich.sampling.",
}, {
	func(e *status.Exporter) uint64 { return e.Implausible },
	"%d of its records were not stored, because they claim more traffic than a link can carry.",
	"The worker's log has their values, and the datagrams are still in Kafka. If the sampling rate is at fault, force it in enrich.sampling and run weir replay.",
}, {
	func(e *status.Exporter) uint64 { return e.DroppedSamples },
	"It dropped %d sFlow samples, so the others were stored with the higher rate that its sample pool shows.",
	"Totals stay right, but are coarser. Sample less often, or raise the switch's limit on samples.",
}, {
	func(e *status.Exporter) uint64 { return e.Missed },
	"Sequence gaps show that flows were lost before Weir: %d sequence numbers never arrived.",
	"Look for drops in the router's export queue, on the path, and at the collector's socket. Flows that were sent while no collector ran also count.",
}, {
	func(e *status.Exporter) uint64 { return e.Malformed },
	"%d of its datagrams were malformed.",
	"The worker's log names the field at fault, and the datagrams are still in Kafka.",
}}

func diagnoseExporter(e *status.Exporter, r *status.Report) {
	add := func(what, advice string) {
		r.AddProblem(ExporterSubject(schemas.ExporterID{Site: e.Site, Addr: e.Addr}), what, advice)
	}
	for _, p := range countedProblems {
		if n := p.count(e); n > 0 {
			add(fmt.Sprintf(p.what, n), p.advice)
		}
	}
	if e.Flows > 0 && e.SamplingSource == schemas.SamplingUnknown.String() {
		add("It gives no sampling rate, so its flows are stored with a rate of 1.",
			"If it samples, have it export its sampler options, or give the rate in enrich.sampling. If it does not, set default: 1 there.")
	}
	if e.Imported { // the rest is advice for a router that is sending
		return
	}
	if skew := e.ClockSkew.Round(time.Second); skew.Abs() > maxSkew {
		direction := "ahead of"
		if skew < 0 {
			direction = "behind"
		}
		add(fmt.Sprintf("Clock skew: its clock is %v %s the collector's.", skew.Abs(), direction),
			"Check NTP on both. The time column is not affected, since it is the collector's.")
	}
	if e.Flows > 0 && !e.Router.IsValid() {
		advice := "Send BMP from it to collect.bmp_listen, for AS paths and communities."
		if len(r.Routers) > 0 {
			advice = "Its flows use other routers' routes. Send BMP from it, or name its router in rib.aliases."
		}
		add("It has no matching BMP router.", advice)
	}
	if !e.LastSeen.IsZero() && r.Time.Sub(e.LastSeen) > silentAfter {
		add(fmt.Sprintf("Nothing from it has been read since %s.", e.LastSeen.UTC().Format(time.RFC3339)),
			"Check its export and the path to the collector, unless its partition has a backlog. If it is retired, run `weir status forget` with its address.")
	}
}
