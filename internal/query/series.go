package query

import (
	"cmp"
	"context"
	"time"
)

// MaxBuckets is the most points in a line. Two months of 5-minute buckets fit.
const MaxBuckets = 18_000

// SeriesQuestion asks for rates over time.
type SeriesQuestion struct {
	Traffic
	Buckets
	Limit   int64
	Both    bool   // add the reverse direction
	Compare string // "previous", "day", "week", "month", "year" or empty

	Round      bool // a long range may start up to a minute earlier
	Statistics bool // the answer's table has a row for each group, and not for each bucket
}

// Series is rates over time.
type Series struct {
	Answer
	Unit     Unit     `json:"unit"`
	By       []string `json:"by"`
	Step     int64    `json:"step" doc:"The seconds in a bucket. A day has more or fewer when the clocks change, and a month stands here as 30 days."`
	Months   int      `json:"months,omitempty" doc:"The months in a bucket, if it is of months."`
	Rank     Rank     `json:"rank" enum:"avg,max,last,p95" doc:"The figure by which the rows were chosen and ordered."`
	Times    []int64  `json:"times" doc:"When each bucket starts, in Unix seconds. The first may start before the range."`
	Seconds  []int64  `json:"seconds" doc:"How much of each bucket the range covers."`
	Forward  *Graph   `json:"forward"`
	Reverse  *Graph   `json:"reverse,omitempty" doc:"With both: the same rows, for traffic going the other way."`
	Previous *Graph   `json:"previous,omitempty" doc:"With compare: the same rows, for the earlier period and in its buckets."`
	Earlier  *Earlier `json:"earlier,omitempty" doc:"With compare: the earlier period."`

	Counters        []Rate `json:"counters,omitempty" doc:"If the filter selects only links: what their interface counters show in each bucket, from samples of five minutes."`
	ReverseCounters []Rate `json:"reverse_counters,omitempty" doc:"The same for the reverse direction."`

	statistics bool
	zone       *time.Location
}

// Series answers with the top groups' rates over time.
func (e *Engine) Series(ctx context.Context, q SeriesQuestion, now time.Time) (*Series, error) {
	if q.Round && q.Compare != "previous" {
		q.Period = q.rounded()
	}
	j, t := e.beginTraffic(q.Traffic, now)
	earlier := t
	earlier.Period = q.earlierPeriod(t.Period)
	shift := t.From - earlier.From
	var err error
	if q.Step.Seconds, err = chooseStep(q.Step.Seconds, t.Period, j.tablesFor(t), shift); err != nil {
		return nil, err
	} else if earlier.From < 0 {
		return nil, Invalid("compare", "the earlier period would start before 1970")
	}
	earlier.Period = j.tablesFor(t).widen(earlier.Period)
	g := j.layOut(t, q.Buckets)
	s := &Series{
		Unit: t.Unit, By: columnNames(t.By), Step: q.Step.Seconds, Months: q.Step.Months, Rank: cmp.Or(t.Rank, ByAverage),
		Times: g.starts(), Seconds: g.covered(t.Period), statistics: q.Statistics, zone: q.zone(),
	}

	views, targets := []Traffic{t}, []**Graph{&s.Forward}
	if q.Both {
		views, targets = append(views, t.reverse(e.Columns)), append(targets, &s.Reverse)
	}
	if shift > 0 {
		views, targets = append(views, earlier), append(targets, &s.Previous)
	}
	graphs, err := j.graphs(ctx, views, q.Limit, q.Buckets)
	for i, graph := range graphs {
		*targets[i] = graph
	}
	if s.Previous != nil {
		s.Earlier = newEarlier(s, earlier.Period, j.layOut(earlier, q.Buckets), shift)
	}
	if err == nil {
		s.Counters, err = j.counterLine(ctx, views[0], g)
	}
	if err == nil && q.Both {
		s.ReverseCounters, err = j.counterLine(ctx, views[1], g)
	}
	s.Answer = j.Answer
	return s, err
}

func chooseStep(step int64, p Period, ts tables, shift int64) (int64, error) {
	grain := ts.grain(p.From - shift)
	if step == 0 {
		step = ceil(autoStep(p, grain), grain)
	}
	switch {
	case step%grain != 0:
		return 0, Invalid("step", "only buckets of %v are kept that far back; choose a multiple of that", time.Duration(grain)*time.Second)
	case p.seconds()/step > MaxBuckets:
		return 0, Invalid("step", "that makes %d buckets, and the limit is %d; choose longer buckets or a shorter range", p.seconds()/step, MaxBuckets)
	}
	return step, nil
}

// graphs makes a graph of each view. All have the groups that lead in the first,
// and those that lead in a view of another period, so that one that has vanished is named.
func (j *job) graphs(ctx context.Context, views []Traffic, limit int64, b Buckets) ([]*Graph, error) {
	var err error
	for i := range views {
		if views[i], err = j.prepare(ctx, views[i], j.layOut(views[i], b).grain); err != nil {
			return nil, err
		}
	}
	counted, keys, err := j.countLeading(ctx, views, limit, b)
	if err != nil {
		return nil, err
	}
	var graphs []*Graph
	var cells []namedCell
	for i, view := range views {
		ts := counted[i]
		if ts.scope, err = j.inspect(ctx, view, ts.carriers(), ts.lacksAny(keys)); err != nil {
			return nil, err
		}
		if ts.blind && leads(views, i) {
			if ts.blind, err = j.blindBeside(ctx, ts, counted); err != nil {
				return nil, err
			}
		}
		g := ts.graph(keys)
		g.Direction = view.direction(j.Columns)
		for _, row := range g.Rows {
			cells = append(cells, row.cells(view.By)...)
		}
		graphs = append(graphs, g)
	}
	dropEmptyRest(graphs)
	if views[0].Unit.interfaceColumn() != "" {
		j.note("Each row is a share of the summed speed of the interfaces that carried it. Interfaces of unknown speed are left out.")
	}
	j.name(ctx, cells)
	return graphs, nil
}
