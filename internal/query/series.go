package query

import (
	"context"
	"time"

	"github.com/weirflow/weir/schemas"
)

// MaxBuckets is the most points in a line. Two months of 5-minute buckets fit.
const MaxBuckets = 18_000

// SeriesQuestion asks for rates over time.
type SeriesQuestion struct {
	Traffic
	Limit   int64
	Step    int64  // seconds; 0 picks one
	Both    bool   // add the reverse direction
	Compare string // "previous", "day", "week" or empty

	Round      bool // a long range may start up to a minute earlier
	Statistics bool // the answer's table has a row for each group, and not for each bucket
}

// Series is rates over time.
type Series struct {
	Answer
	Unit     Unit     `json:"unit"`
	By       []string `json:"by"`
	Step     int64    `json:"step" doc:"The seconds in a bucket."`
	Times    []int64  `json:"times" doc:"When each bucket starts, in Unix seconds. The first may start before the range."`
	Seconds  []int64  `json:"seconds" doc:"How much of each bucket the range covers."`
	Forward  *Graph   `json:"forward"`
	Reverse  *Graph   `json:"reverse,omitempty" doc:"With both: the same rows, for traffic going the other way."`
	Previous *Graph   `json:"previous,omitempty" doc:"With compare: the same rows, for the earlier period and in its buckets."`
	Earlier  *Earlier `json:"earlier,omitempty" doc:"With compare: the earlier period."`

	Counters        []Rate `json:"counters,omitempty" doc:"If the filter selects only links: what their interface counters show in each bucket, from samples of five minutes."`
	ReverseCounters []Rate `json:"reverse_counters,omitempty" doc:"The same for the reverse direction."`

	statistics bool
}

// Series answers with the top groups' rates over time.
func (e *Engine) Series(ctx context.Context, q SeriesQuestion, now time.Time) (*Series, error) {
	if q.Round && q.Compare != "previous" && q.seconds() >= worthRounding {
		q.From = floor(q.From, minute)
	}
	j, t := e.beginTraffic(q.Traffic, now)
	shift := map[string]int64{"previous": t.seconds(), "day": day, "week": 7 * day}[q.Compare]
	step, err := chooseStep(q.Step, t.Period, j.tablesFor(t), shift)
	if err != nil {
		return nil, err
	}
	s := &Series{Unit: t.Unit, By: columnNames(t.By), Step: step, statistics: q.Statistics}
	s.Times, s.Seconds = buckets(t.Period, step)

	earlier := t
	if shift > t.From {
		return nil, Invalid("compare", "the earlier period would start before 1970")
	}
	earlier.Period = j.tablesFor(t).widen(Period{t.From - shift, t.To - shift})
	views, targets := []Traffic{t}, []**Graph{&s.Forward}
	if q.Both {
		views, targets = append(views, t.reverse(e.Columns)), append(targets, &s.Reverse)
	}
	if shift > 0 {
		views, targets = append(views, earlier), append(targets, &s.Previous)
	}
	graphs, err := j.graphs(ctx, views, q.Limit, step)
	for i, g := range graphs {
		*targets[i] = g
	}
	if s.Previous != nil {
		s.Earlier = newEarlier(s, earlier.Period, shift)
	}
	if err == nil {
		s.Counters, err = j.counterLine(ctx, views[0], step)
	}
	if err == nil && q.Both {
		s.ReverseCounters, err = j.counterLine(ctx, views[1], step)
	}
	s.Answer = j.Answer
	return s, err
}

// beginTraffic starts the work on t, and returns t with the period that can be read.
func (e *Engine) beginTraffic(t Traffic, now time.Time) (*job, Traffic) {
	j := e.begin(t.Period, now)
	if widened := j.tablesFor(t).widen(t.Period); widened != t.Period {
		j.note("The range was widened to whole buckets, because finer data has expired.")
		t.Period, j.From, j.To = widened, unix(widened.From), unix(widened.To)
	}
	return j, t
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
func (j *job) graphs(ctx context.Context, views []Traffic, limit, step int64) ([]*Graph, error) {
	var err error
	for i := range views {
		if views[i], err = j.prepare(ctx, views[i], step); err != nil {
			return nil, err
		}
	}
	counted, keys, err := j.countLeading(ctx, views, limit, step)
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

// Share is one group's rate over a whole range.
type Share struct {
	Group
	Avg Rate `json:"avg" doc:"Over the time that has data."`
}

// Top is the largest groups, then the rest as one.
type Top struct {
	Answer
	Unit  Unit     `json:"unit"`
	By    []string `json:"by"`
	Rows  []Share  `json:"rows"`
	Total Rate     `json:"total" doc:"The rate of all the traffic selected."`
	Basis
}

// Top answers with the top groups' average rates.
func (e *Engine) Top(ctx context.Context, t Traffic, limit int64, now time.Time) (*Top, error) {
	j, t := e.beginTraffic(t, now)
	graphs, err := j.graphs(ctx, []Traffic{t}, limit, 0)
	if err != nil {
		return nil, err
	}
	top := &Top{Answer: j.Answer, Unit: t.Unit, By: columnNames(t.By), Total: graphs[0].Total.Avg, Basis: graphs[0].Basis}
	for _, line := range graphs[0].Rows {
		top.Rows = append(top.Rows, Share{line.Group, line.Avg})
	}
	return top, nil
}

func columnNames(columns []*schemas.Column) []string {
	var names []string
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}
