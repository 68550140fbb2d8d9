package follower

import (
	"fmt"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// routerView joins what the RIB and the session know of a router.
type routerView struct {
	rib.RouterStats
	session *tracker.Session
	heard   schemas.Timestamp
}

// view takes no router's lock, so it never waits for a writer.
func (f *Follower) view() (rib.Stats, []routerView) {
	stats := f.RIB().Stats()
	var views []routerView
	for _, s := range stats.Routers {
		if r := f.tracker.Find(s.ID); r != nil && r.Published().Phase != "" {
			views = append(views, routerView{s, r.Published(), schemas.Timestamp(f.feed(r).heard.Load())})
		}
	}
	return stats, views
}

func (v *routerView) state() string {
	switch {
	case v.session.Phase != tracker.PhaseUp:
		return "down"
	case v.session.Incomplete || v.Refused > 0:
		return "incomplete"
	}
	return "up"
}

// SetForgotten says when `weir status forget` retired each exporter. If an exporter's
// router was down by then, that is no longer a problem either.
func (f *Follower) SetForgotten(at map[schemas.ExporterID]time.Time) { f.forgotten.Store(&at) }

func (f *Follower) isRetired(v *routerView) bool {
	forgotten := f.forgotten.Load()
	if forgotten == nil || v.session.Phase == tracker.PhaseUp {
		return false
	}
	for exporter, at := range *forgotten {
		if id, _ := f.RIB().Match(exporter, ""); id == v.ID && at.After(v.session.Watermark.Time()) {
			return true
		}
	}
	return false
}

func (f *Follower) reportRouters(report *status.Report) {
	_, views := f.view()
	for _, v := range views {
		s := v.session
		row := status.Router{
			Site: v.ID.Site, Addr: v.ID.Addr, Name: s.Name, State: v.state(),
			Since: s.Opened.Time(), LastSeen: s.Watermark.Time(), Routes: v.Routes, Skipped: s.Skipped,
		}
		if s.Phase != tracker.PhaseUp {
			row.Since = row.LastSeen
		}
		if v.ID.Source() == schemas.SourceMRT {
			row.Name = "MRT import"
		}
		for _, peer := range v.Peers {
			if peer.Up {
				row.Peers++
			}
		}
		report.Routers = append(report.Routers, row)
		if what, advice := v.problem(f.config.RIB.Grace, schemas.At(time.Now())); what != "" && !f.isRetired(&v) {
			report.AddProblem("router "+v.ID.Label(), what, advice)
		}
	}
	if f.overMemoryLimit.Load() {
		report.AddProblem("routes",
			fmt.Sprintf("The RIB is larger than rib.memory_limit (%v), so flows in a backlog get newer routes.", f.config.RIB.MemoryLimit),
			"Raise the limit, or keep less with rib.kinds, rib.rds, rib.keep_as_paths and rib.keep_communities.")
	}
}

const resendAdvice = "Its collector has been asked to close the session, so that the router sends its tables again. " +
	"If this lasts, as at a site that does not import weir.resend, reset the session on the router."

func (v *routerView) problem(grace time.Duration, now schemas.Timestamp) (what, advice string) {
	switch s := v.session; {
	case v.ID.Source() == schemas.SourceCapture && s.Phase != tracker.PhaseUp: // every capture ends
	case s.Phase == tracker.PhaseClosed:
		end, effect := s.Watermark.Add(grace), "Its routes are used until"
		if end < now {
			effect = "Its routes have not been used since"
		}
		return fmt.Sprintf("Its %s session has ended. %s %s.", s.Protocol(), effect, end.Time().Format(time.RFC3339)),
			"Check the router's settings. The collector's log says why the session ended. If the router is gone for good, this clears by itself once its routes are freed."
	case s.Phase == tracker.PhaseSilent:
		return fmt.Sprintf("Nothing has come from its collector since %s.", s.Watermark.Time().Format(time.RFC3339)),
			"Check that the collector runs and reaches Kafka, and any relay on the way."
	case s.Incomplete && v.Outdated:
		return "An earlier release saved its VPN routes without their route targets, so some flows in VRFs get no route.", resendAdvice
	case s.Incomplete:
		return "Part of its session is missing from Kafka, so some routes may be absent or out of date.", resendAdvice
	case v.Refused > 0:
		return fmt.Sprintf("%d of its routes were refused.", v.Refused), tracker.LimitAdvice
	case s.Retried > 0:
		return "Its use of ADD-PATH differs from what its Peer Up messages say.",
			"Weir tries the other encoding for such messages, which can give wrong routes. Set rib.add_path for this router."
	}
	return "", ""
}

func (f *Follower) matchExporters(report *status.Report) {
	for i := range report.Exporters {
		e := &report.Exporters[i]
		if id, match := f.RIB().Match(schemas.ExporterID{Site: e.Site, Addr: e.Addr}, e.Name); match != rib.NoMatch {
			e.Router = id.Addr
		}
	}
}
