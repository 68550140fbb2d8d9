package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// TopQuery asks which values of some columns had the most traffic in [From, To).
type TopQuery struct {
	Columns  []*schemas.Column
	Filter   filter.Filter
	From, To time.Time
	By       string // bytes, packets or flows
	Limit    int
}

// Talker is one row of the answer. Bytes and packets are scaled by the sampling rate.
type Talker struct {
	Values                []any
	Bytes, Packets, Flows uint64
	Share                 float64 // of all that matched, by the measure ranked on
}

// Top answers q.
func (s *Store) Top(ctx context.Context, q TopQuery) ([]Talker, error) {
	var params filter.Params
	where := q.Filter.SQL(&params)
	var names []string
	for _, c := range q.Columns {
		names = append(names, "`"+c.Name+"`")
	}
	keys := strings.Join(names, ", ")
	var parts []string
	plan := s.plan(q)
	for _, p := range plan {
		sums := "f.bytes AS top_bytes, f.packets AS top_packets, f.flows AS top_flows"
		if p.table.Bucket == 0 {
			sums = "f.bytes * sampling_rate AS top_bytes, f.packets * sampling_rate AS top_packets, toUInt64(1) AS top_flows"
		}
		during := p.table.During(p.from, p.to)
		if p.table.Bucket == 0 && len(plan) > 1 { // beside rollups, which spread their flows
			since, until := spread.Progress(fmt.Sprint(p.from.Unix()*1000)), spread.Progress(fmt.Sprint(p.to.Unix()*1000))
			sums = fmt.Sprintf("%s AS top_bytes, %s AS top_packets, toUInt64(%s) AS top_flows",
				spread.Share("f.bytes * sampling_rate", since, until), spread.Share("f.packets * sampling_rate", since, until), during)
			during = fmt.Sprintf("%s AND Began < %d AND NOT ignore(%s)", p.table.During(p.from, p.to.Add(spread.Longest)), p.to.Unix()*1000, spread.Aliases)
		}
		parts = append(parts, fmt.Sprintf("SELECT %s, %s FROM %s AS f WHERE %s AND (%s)", keys, sums, s.Qualified(p.table.Name), during, where))
	}
	sql := fmt.Sprintf("SELECT %[1]s, sum(top_bytes), sum(top_packets), sum(top_flows), sum(top_%[2]s) / greatest(1, sum(sum(top_%[2]s)) OVER ()) "+
		"FROM (%[3]s) GROUP BY %[1]s HAVING sum(top_flows + top_bytes) > 0 ORDER BY sum(top_%[2]s) DESC, %[1]s LIMIT %[4]d",
		keys, q.By, strings.Join(parts, " UNION ALL "), q.Limit)
	var talkers []Talker
	n := len(q.Columns)
	err := s.Select(ctx, sql, params, nil, func(row []any) error {
		talkers = append(talkers, Talker{row[:n:n], row[n].(uint64), row[n+1].(uint64), row[n+2].(uint64), row[n+3].(float64)})
		return nil
	})
	return talkers, err
}

// segment is a part of a time range, and the table that answers for it.
type segment struct {
	table    *Table
	from, to time.Time
}

// plan covers the range with the coarsest buckets that fit in it, and its ragged
// ends with ever finer ones.
func (s *Store) plan(q TopQuery) []segment {
	tables := []*Table{s.Table(schemas.TableFlows)}
	if q.Filter.InRollups() && !slices.ContainsFunc(q.Columns, func(c *schemas.Column) bool { return !c.Rollup }) {
		tables = append(tables, s.Rollups()...)
	}
	return s.cover(tables, q.From, q.To)
}

func (s *Store) cover(tables []*Table, from, to time.Time) []segment {
	coarsest, finer := tables[len(tables)-1], tables[:len(tables)-1]
	switch {
	case !from.Before(to):
		return nil
	case len(finer) == 0:
		return []segment{{coarsest, from, to}}
	}
	first, last := from.Add(coarsest.Bucket-1).Truncate(coarsest.Bucket), to.Truncate(coarsest.Bucket)
	lacks := func(t *Table) bool { return first.Before(s.Oldest(t.Name, time.Now())) }
	if !first.Before(last) || lacks(coarsest) && slices.ContainsFunc(finer, func(t *Table) bool { return !lacks(t) }) {
		return s.cover(finer, from, to)
	}
	return slices.Concat(s.cover(finer, from, first), []segment{{coarsest, first, last}}, s.cover(finer, last, to))
}
