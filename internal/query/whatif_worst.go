package query

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/whatif"
)

// WorstCase is the failure that loads a link most, and how the link grows.
type WorstCase struct {
	Failure       string `json:"failure" doc:"What is down. Empty if no failure adds to the link."`
	Kind          string `json:"kind" enum:",link,router,provider"`
	Down          string `json:"down" doc:"The same as a filter."`
	Growth        Rate   `json:"growth_bps_per_day" doc:"The trend of each day's busiest hour, on the wire. Unknown with less than a week of history."`
	LoadDate      string `json:"load_date" doc:"The day on which that trend reaches the chosen load. The range's last day if it has, and empty if it is unknown or more than ten years away."`
	WorstLoadDate string `json:"worst_load_date" doc:"The first day on which a single failure in the busiest hour would make it do so."`
}

// horizon is the most days that a trend is followed for.
const horizon = 3652

// worst is the running maximum of one target.
type worst struct {
	load    whatif.Load
	doubt   float64
	single  whatif.Single
	unknown bool
	days    float64 // until a failure would bring it to the chosen load
}

func (a *WhatIf) tryAll(ctx context.Context, r *networkReader, n *whatif.Network) error {
	trends, err := r.readTrends(ctx)
	if err != nil {
		return err
	}
	daysUntil := func(link int, t whatif.Trend) float64 {
		if n.Links[link].Speed == 0 {
			return math.Inf(1)
		}
		return t.DaysUntil(n.Links[link].Speed * float64(r.Load) / 100)
	}
	cases := make([]worst, len(n.Targets))
	for link := range n.Links {
		cases[link] = worst{load: n.Before(link), days: daysUntil(link, trends[link])}
	}
	var doubts [whatif.Causes]float64
	for single, result := range n.Singles(r.Failures) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		a.Failures++
		for cause, rate := range result.Uncertain {
			doubts[cause] += rate
		}
		for target := range cases {
			w := &cases[target]
			after, known := result.After(target)
			// Of failures that do the same, the first is the smallest.
			if w.unknown = w.unknown || !known; after.Wire > w.load.Wire*(1+1e-9) {
				w.load, w.doubt, w.single = after, result.Doubt(target), single
			}
		}
		for link, trend := range result.Trends(trends) {
			cases[link].days = min(cases[link].days, daysUntil(link, trend))
		}
	}
	date := func(days float64) string {
		if days > horizon {
			return ""
		}
		return unix(r.whole.To + int64(days*day)).Format(time.DateOnly)
	}
	for target, w := range cases {
		row := newLinkLoad(n, target, w.load, !w.unknown, w.doubt)
		if row.Worst = (&WorstCase{Growth: unknown}); !w.unknown {
			row.Worst.Failure, row.Worst.Kind, row.Worst.Down = w.single.Name, string(w.single.Kind), labelsFilter(w.single.Labels)
		}
		if trend, known := trends[target]; known {
			row.Worst.Growth, row.Worst.LoadDate = Rate(trend.PerDay), date(daysUntil(target, trend))
		}
		if target < len(n.Links) && !w.unknown {
			row.Worst.WorstLoadDate = date(w.days)
		}
		if r.lists(row) {
			a.Links = append(a.Links, row)
		}
	}
	sortLinks(a.Links, func(x, y LinkLoad) int {
		return cmp.Or(cmp.Compare(y.AfterPercent, x.AfterPercent), cmp.Compare(y.After, x.After))
	})
	a.setDoubts(doubts)
	if !slices.ContainsFunc(a.Links, func(l LinkLoad) bool { return l.Worst.Growth.Known() }) {
		r.note("Growth is unknown, since no link has %d whole days of history.", whatif.LeastDays)
	}
	return nil
}
