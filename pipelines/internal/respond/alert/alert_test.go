package alert

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// provider has a rate now, a day before and a week before. One router carries it.
type provider struct {
	name           string
	now, day, week query.Rate
	silent         bool // its router
}

// providers is an Engine.
type providers []provider

func (providers) CompleteUntil(_ context.Context, _ query.Traffic, now time.Time) (int64, error) {
	return now.Unix(), nil
}

func (p *provider) group() query.Group {
	return query.Group{Key: []query.Cell{{Value: p.name}}, Filter: "in_if_provider = " + p.name}
}

func (list providers) Series(_ context.Context, q query.SeriesQuestion, _ time.Time) (*query.Series, error) {
	known := query.Basis{KnownSeconds: q.To - q.From}
	s := &query.Series{Seconds: []int64{known.KnownSeconds}, Forward: &query.Graph{Basis: known}, Previous: &query.Graph{Basis: known}}
	for _, p := range list {
		line := query.Line{Group: p.group(), Avg: p.now}
		if q.By[0].Name == "exporter" {
			if line.Filter = "the router of " + p.name; !p.silent {
				line.Points = []query.Rate{1}
			}
		}
		s.Forward.Rows = append(s.Forward.Rows, line)
		s.Previous.Rows = append(s.Previous.Rows, query.Line{Avg: map[string]query.Rate{"day": p.day, "week": p.week}[q.Compare]})
	}
	return s, nil
}

func (list providers) Top(_ context.Context, t query.TopQuestion, _ time.Time) (*query.Top, error) {
	holds, top := t.Filter.Holds(), &query.Top{Total: 1}
	for _, p := range list {
		if holds(func(string) (string, bool) { return p.name, true }) {
			top.Rows = append(top.Rows, query.TopRow{Share: query.Share{Group: query.Group{Filter: "the router of " + p.name}, Avg: 1}})
		}
	}
	return top, nil
}

func TestEvaluateComparesWithADayOrAWeekBefore(t *testing.T) {
	for compare, want := range map[string][]string{"day": {"halved below", "surged above"}, "week": {"fading below", "surged above"}} {
		c := config.Default()
		c.Detect.Alerts = []config.Alert{{
			Name: "change", By: []string{"in_if_provider"}, Compare: compare, MinRate: 100e6,
			Below: config.Level{Value: 50, Set: true, Percent: true}, Above: config.Level{Value: 300, Set: true, Percent: true},
		}}
		watches, err := Compile(c)
		if err != nil {
			t.Fatal(err)
		}
		engine := providers{
			{name: "halved", now: 50e6, day: 1e9, week: 60e6}, // below min_rate only now
			{name: "fading", now: 1e9, day: 1.2e9, week: 4e9},
			{name: "surged", now: 1e9, day: 1e6, week: 1e6},
			{name: "small", now: 1e6, day: 90e6, week: 90e6},
			{name: "new", now: 1e9},
			{name: "unheard", day: 1e9, week: 1e9, silent: true},
		}
		evaluate := func(firing []attackview.Alert, state string, want ...string) []attackview.Alert {
			t.Helper()
			changed, err := watches[0].Evaluate(t.Context(), engine, firing, time.Unix(2e9, 0))
			var got []string
			for _, a := range changed {
				if got = append(got, a.Label+" "+a.Side); a.State != state {
					t.Errorf("%s: %s is %s, want %s", compare, a.Label, a.State, state)
				}
			}
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("%s: got %q and %v, want %q", compare, got, err, want)
			}
			return changed
		}
		firing := evaluate(nil, "firing", want...)
		evaluate(firing, "")
		engine[0].now, engine[1].now, engine[2].now = 1e9, 3e9, 2e6
		engine[0].week = 1e9
		evaluate(firing, "resolved", want...)
	}
}
