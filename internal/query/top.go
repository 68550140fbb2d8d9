package query

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// Share is one group's rate over a whole range.
type Share struct {
	Group
	Avg Rate `json:"avg" doc:"Over the time that has data."`
}

// TopRow is a Share, with the figure that ranks it.
type TopRow struct {
	Share
	Ranked *Rate `json:"ranked,omitempty" doc:"The maximum, latest value or 95th percentile, if that is what ranks the rows."`
}

// TopQuestion asks for the largest groups. Its buckets matter only to a rank that needs them.
type TopQuestion struct {
	Traffic
	Buckets
	Limit int64
}

// rankingBuckets returns the buckets in which to rank t, which are none for an average.
func (j *job) rankingBuckets(t Traffic, b Buckets) (_ Buckets, err error) {
	if !t.Rank.needsBuckets() {
		return Buckets{}, nil
	}
	b.Step.Seconds, err = chooseStep(b.Step.Seconds, t.Period, j.tablesFor(t), 0)
	return b, err
}

// Top is the largest groups, then the rest as one.
type Top struct {
	Answer
	Unit  Unit     `json:"unit"`
	By    []string `json:"by"`
	Rank  Rank     `json:"rank" enum:"avg,max,last,p95" doc:"The figure by which the rows were chosen and ordered."`
	Step  int64    `json:"step,omitempty" doc:"The seconds in a bucket, unless that figure is the average."`
	Rows  []TopRow `json:"rows"`
	Total Rate     `json:"total" doc:"The rate of all the traffic selected."`
	Basis
}

// Top answers with the top groups' average rates.
func (e *Engine) Top(ctx context.Context, q TopQuestion, now time.Time) (*Top, error) {
	j, t := e.beginTraffic(q.Traffic, now)
	b, err := j.rankingBuckets(t, q.Buckets)
	if err != nil {
		return nil, err
	}
	graphs, err := j.graphs(ctx, []Traffic{t}, q.Limit, b)
	if err != nil {
		return nil, err
	}
	top := &Top{Answer: j.Answer, Unit: t.Unit, By: columnNames(t.By), Rank: cmp.Or(t.Rank, ByAverage), Step: b.Step.Seconds, Total: graphs[0].Total.Avg, Basis: graphs[0].Basis}
	for _, line := range graphs[0].Rows {
		row := TopRow{Share: Share{line.Group, line.Avg}}
		if t.Rank.needsBuckets() {
			row.Ranked = new(t.Rank.of(line))
		}
		top.Rows = append(top.Rows, row)
	}
	return top, nil
}

// Table returns the answer as rows.
func (top *Top) Table() *Table {
	t := &Table{Columns: slices.Concat(top.By, []string{rateColumn(top.Unit)}), Notes: top.Notes}
	if top.Rank.needsBuckets() {
		t.Columns = append(t.Columns, string(top.Rank)+"_"+rateColumn(top.Unit))
	}
	for _, row := range top.Rows {
		values := append(keyValues(row.Group, len(top.By)), row.Avg.value())
		if row.Ranked != nil {
			values = append(values, row.Ranked.value())
		}
		t.add(values...)
	}
	return t
}
