// Package alert watches console queries, and reports when a group crosses a threshold.
// A group whose rate is unknown neither fires nor resolves.
package alert

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/calendar"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

const (
	defaultWindow = 5 * time.Minute
	// maxGroups is how many of a query's largest groups are watched.
	maxGroups    = 1000
	maxExporters = 10_000
	// maxChanges bounds the groups that fire in one evaluation, and maxFiring those that do at once.
	maxChanges, maxFiring = 50, 200
	// hysteresis is how far a rate must be back past its level to resolve, so that it does not flap.
	hysteresis = 0.05
	// frozenFor is how long a group is compared with the window before it fired. The
	// window that is previous by now would soon have the change in it too.
	frozenFor = 24 * time.Hour
	// carrierShare is the share of a group's traffic from which an exporter's silence makes the group unknown.
	carrierShare = 0.05
	// exporterLookback is how far back, in seconds, an exporter counts as one that carries a group.
	exporterLookback = 24 * 3600
)

// ErrUnknown says that there is too little data to judge an alert.
var ErrUnknown = errors.New("there is too little data")

// Engine is the part of query.Engine that alerts need.
type Engine interface {
	CompleteUntil(context.Context, query.Traffic, time.Time) (int64, error)
	Series(context.Context, query.SeriesQuestion, time.Time) (*query.Series, error)
	Top(context.Context, query.TopQuestion, time.Time) (*query.Top, error)
}

// Watch is an entry of detect.alerts, ready to be evaluated.
type Watch struct {
	config.Alert
	traffic query.Traffic
	columns schemas.Columns
}

// Compile checks the alerts' filters, columns and units.
func Compile(c *config.Config) (watches []*Watch, err error) {
	columns, err := schemas.FlowColumns(c.Enrich.CustomColumns(), c.Enrich.DisabledColumns)
	if err != nil {
		return nil, err
	}
	for i, a := range c.Detect.Alerts {
		a.Window = cmp.Or(a.Window, defaultWindow).Truncate(time.Second)
		r := request.New("an alert", request.Top, url.Values{"filter": {a.Filter}, "by": {strings.Join(a.By, ",")}, "unit": {a.Unit}, "count": {a.Count}}, columns, time.Now())
		watches = append(watches, &Watch{a, r.Traffic(), columns})
		if mistake, ok := errors.AsType[*query.InputError](r.Err()); ok {
			return nil, fmt.Errorf("detect.alerts[%d].%w", i, mistake)
		}
	}
	return watches, nil
}

// Owns reports whether a stored alert came from this watch as it is now.
func (w *Watch) Owns(a *attackview.Alert) bool {
	return a.Name == w.Name && a.Unit == w.traffic.Unit && a.Filter == w.filterOf(a.Key) && (a.Baseline > 0) == (w.Compare != "") &&
		len(a.Group) == len(w.traffic.By) && !slices.ContainsFunc(w.traffic.By, func(c *schemas.Column) bool { _, has := a.Group[c.Name]; return !has })
}

// Interval is the time between two evaluations.
func (w *Watch) Interval() time.Duration { return min(max(w.Window/10, 2*time.Second), time.Minute) }

// evaluation is one run of a Watch.
type evaluation struct {
	*Watch
	engine          Engine
	now             time.Time
	asked           query.SeriesQuestion
	reportedSeconds map[string]int64 // how much of the window each exporter has traffic in, by its filter
}

// reading is a group's rate in the window, and in the earlier one.
type reading struct {
	query.Group
	value, baseline query.Rate
}

// Evaluate returns the alerts that fire or resolve now, given those that are firing.
func (w *Watch) Evaluate(ctx context.Context, e Engine, firing []attackview.Alert, now time.Time) (changed []attackview.Alert, err error) {
	r := &evaluation{Watch: w, engine: e, now: now, asked: query.SeriesQuestion{Traffic: w.traffic, Limit: maxGroups, Compare: w.Compare}}
	// The window ends where routers have reported all, or every rate would look too low.
	r.asked.Period = query.Period{From: now.Add(-time.Hour).Unix(), To: now.Unix()}
	end, err := e.CompleteUntil(ctx, r.asked.Traffic, now)
	if err != nil {
		return nil, err
	}
	if r.asked.Period = (query.Period{From: end - r.seconds(), To: end}); w.Below.Set && len(w.By) > 0 {
		r.asked.Compare = cmp.Or(w.Compare, "previous") // which also names the groups that have vanished
	}
	readings, count, err := r.read(ctx, r.asked)
	if err != nil {
		return nil, err
	}
	r.asked.Count = count // so that a question about one group counts as this one did
	for _, a := range firing {
		if resolved, err := r.resolve(ctx, &a, readings); err != nil {
			return changed, err
		} else if resolved {
			changed = append(changed, a)
		}
	}
	room := min(maxChanges, maxFiring-len(firing))
	for _, g := range readings {
		if room <= 0 || slices.ContainsFunc(firing, func(a attackview.Alert) bool { return a.Key == g.Filter }) {
			continue
		}
		if a, err := r.fire(ctx, g); err != nil {
			return changed, err
		} else if a != nil {
			changed, room = append(changed, *a), room-1
		}
	}
	return changed, nil
}

func (r *evaluation) seconds() int64 { return int64(r.Window / time.Second) }

func (r *evaluation) read(ctx context.Context, q query.SeriesQuestion) (readings []reading, _ query.Count, _ error) {
	s, err := r.engine.Series(ctx, q, r.now)
	if err != nil {
		return nil, "", err
	}
	if 2*s.Forward.KnownSeconds < r.seconds() {
		return nil, "", ErrUnknown
	}
	for i, line := range s.Forward.Rows {
		g := reading{Group: line.Group, value: line.Avg}
		if s.Previous != nil && 2*s.Previous.KnownSeconds >= r.seconds() {
			g.baseline = s.Previous.Rows[i].Avg
		}
		if !line.Other {
			readings = append(readings, g)
		}
	}
	return readings, s.Forward.Count, nil
}

// level returns the rate at which a group fires on one side, if that is known.
func (r *evaluation) level(l config.Level, baseline query.Rate) (rate float64, known bool) {
	if r.Compare == "" {
		return l.Value, l.Set
	}
	return l.Value / 100 * float64(baseline), l.Set && baseline > 0
}

func (r *evaluation) fire(ctx context.Context, g reading) (*attackview.Alert, error) {
	value := float64(g.value)
	if !g.value.Known() || max(value, float64(g.baseline)) < float64(r.MinRate) {
		return nil, nil
	}
	a := &attackview.Alert{
		ID:   fmt.Sprintf("a-%.5x", sha256.Sum256(fmt.Appendf(nil, "%q %q %d", r.Name, g.Filter, r.now.UnixNano()))),
		Name: r.Name, Group: map[string]string{}, Key: g.Filter, Filter: r.filterOf(g.Filter), Count: string(r.asked.Count), Unit: r.traffic.Unit,
		State: attackview.Firing, Value: value, Start: r.now,
	}
	if level, known := r.level(r.Above, g.baseline); known && value > level {
		a.Side, a.Level = "above", level
	} else if level, known := r.level(r.Below, g.baseline); known && value < level {
		if fullyReported, err := r.fullyReported(ctx, g.Filter); !fullyReported {
			return nil, err
		}
		a.Side, a.Level = "below", level
	} else {
		return nil, nil
	}
	var words []string
	for i, cell := range g.Key {
		a.Group[r.traffic.By[i].Name], words = cell.Value, append(words, strings.TrimSpace(cmp.Or(cell.Value, "(none)")+" "+cell.Name))
	}
	a.Label = strings.Join(words, " ")
	if a.Summary = fmt.Sprintf("%s is %s, %s %s", subject(a), r.text(value), a.Side, r.text(a.Level)); r.Compare != "" {
		a.Baseline = float64(g.baseline)
		a.Summary = fmt.Sprintf("%s is %s, %.0f%% of the %s %s", subject(a), r.text(value), 100*value/a.Baseline, r.text(a.Baseline),
			map[string]string{"previous": "just before", "day": "a day before", "week": "a week before"}[r.Compare])
	}
	return a, nil
}

// resolve ends an alert if its rate is known to be back.
func (r *evaluation) resolve(ctx context.Context, a *attackview.Alert, readings []reading) (bool, error) {
	i := slices.IndexFunc(readings, func(g reading) bool { return g.Filter == a.Key })
	if i < 0 { // it has left the top groups, or has no traffic
		q := r.asked
		var err error
		if q.Traffic, err = r.narrowed(a.Key); err != nil {
			return false, err
		}
		if readings, _, err = r.read(ctx, q); errors.Is(err, ErrUnknown) {
			return false, nil
		} else if i = 0; err != nil {
			return false, err
		}
	}
	g, limit := readings[i], map[string]config.Level{"above": r.Above, "below": r.Below}[a.Side]
	if r.Compare == "previous" && r.now.Sub(a.Start) < frozenFor {
		g.baseline = query.Rate(a.Baseline)
	}
	value := float64(g.value)
	level, known := r.level(limit, g.baseline)
	back := a.Side == "above" && value <= level*(1-hysteresis) || a.Side == "below" && value >= level*(1+hysteresis)
	vanished := r.Compare != "" && r.now.Sub(a.Start) >= frozenFor && g.baseline == 0 && value == 0
	if limit.Set && !vanished && (!known || !back) || !g.value.Known() {
		return false, nil
	}
	if a.Side == "above" {
		if fullyReported, err := r.fullyReported(ctx, a.Key); !fullyReported {
			return false, err
		}
	}
	a.State, a.End, a.Value, a.Summary = attackview.Resolved, r.now, value, fmt.Sprintf("%s is now %s", subject(a), r.text(value))
	return true, nil
}

// fullyReported reports whether a group's low rate is real, because the exporters that usually
// carry it reported traffic throughout the window. A silent exporter's traffic is unknown, not zero.
func (r *evaluation) fullyReported(ctx context.Context, group string) (bool, error) {
	if err := r.countReportedSeconds(ctx); err != nil {
		return false, err
	}
	t, err := r.narrowed(group)
	if err != nil {
		return false, err
	}
	t.By, t.Unit = []*schemas.Column{r.columns.Find("exporter")}, query.Bits
	periods := []query.Period{{From: t.From - exporterLookback, To: t.To}}
	if back := map[string]int64{"day": 24 * 3600, "week": 7 * 24 * 3600}[r.Compare]; back > 0 {
		periods = append(periods, query.Period{From: t.From - back, To: t.To - back})
	}
	for _, t.Period = range periods {
		top, err := r.engine.Top(ctx, query.TopQuestion{Traffic: t, Limit: maxGroups}, r.now)
		if err != nil {
			return false, err
		}
		for _, row := range top.Rows {
			if !row.Other && row.Avg > carrierShare*top.Total && 10*r.reportedSeconds[row.Filter] <= 8*r.seconds() {
				return false, nil
			}
		}
	}
	return true, nil
}

// countReportedSeconds looks for gaps in each exporter's whole traffic. The engine's own
// coverage would bridge a pause that is a large part of a short window.
func (r *evaluation) countReportedSeconds(ctx context.Context) error {
	if r.reportedSeconds != nil {
		return nil
	}
	step := r.seconds() / 10
	if r.Window >= defaultWindow { // the rollups serve whole minutes
		step = max(step/60, 1) * 60
	}
	t := query.Traffic{Period: r.asked.Period, Count: query.All, Unit: query.Bits, By: []*schemas.Column{r.columns.Find("exporter")}}
	s, err := r.engine.Series(ctx, query.SeriesQuestion{Traffic: t, Limit: maxExporters, Buckets: query.Buckets{Step: calendar.Step{Seconds: step}}}, r.now)
	if err != nil {
		return err
	}
	r.reportedSeconds = map[string]int64{}
	for _, line := range s.Forward.Rows {
		for i, rate := range line.Points {
			if rate > 0 && !line.Other {
				r.reportedSeconds[line.Filter] += s.Seconds[i]
			}
		}
	}
	return nil
}

func (w *Watch) filterOf(group string) string {
	if strings.TrimSpace(w.Filter) == "" || group == "" {
		return cmp.Or(group, w.Filter)
	}
	return "(" + w.Filter + ") and " + group
}

// narrowed returns the question for one group.
func (r *evaluation) narrowed(group string) (t query.Traffic, err error) {
	t = r.asked.Traffic
	t.By = nil
	t.Filter, err = filter.Parse(r.filterOf(group), r.columns)
	return t, err
}

func subject(a *attackview.Alert) string { return a.Name + ": " + cmp.Or(a.Label, "the traffic") }

func (r *evaluation) text(rate float64) string { return attackview.RateText(rate, r.traffic.Unit) }
