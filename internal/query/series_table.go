package query

import (
	"slices"
	"time"
)

// seriesPart is one of a series' graphs, with the time that it covers.
type seriesPart struct {
	*Graph
	name, period   string
	from, to       time.Time
	times, seconds []int64
}

func (s *Series) parts() []seriesPart {
	parts := []seriesPart{{s.Forward, "forward", "selected", s.From, s.To, s.Times, s.Seconds}}
	if s.Reverse != nil {
		parts = append(parts, seriesPart{s.Reverse, "reverse", "selected", s.From, s.To, s.Times, s.Seconds})
	}
	if e := s.Earlier; e != nil {
		parts = append(parts, seriesPart{s.Previous, "previous", "earlier", e.From, e.To, e.Times, e.Seconds})
	}
	return parts
}

// local writes a time with the offset of the series' zone.
func (s *Series) local(t time.Time) string { return t.In(s.zone).Format(time.RFC3339) }

// Table has a row for each group and bucket, which suits a pivot table, or else the groups' statistics.
func (s *Series) Table() *Table {
	if s.statistics {
		return s.statisticsTable()
	}
	t := &Table{Columns: slices.Concat([]string{"time", "seconds", "graph"}, s.By, []string{rateColumn(s.Unit), "traffic", "period"}), Notes: s.Notes}
	for _, part := range s.parts() {
		for _, line := range part.Rows {
			key := keyValues(line.Group, len(s.By))
			for i, point := range line.Points {
				t.add(slices.Concat([]any{s.local(unix(part.times[i])), part.seconds[i], part.name}, key, []any{point.value(), part.Direction, part.period})...)
			}
		}
	}
	return t
}

// statisticsTable is the table that Explore shows, with its figures unrounded.
func (s *Series) statisticsTable() *Table {
	t := &Table{Columns: []string{"traffic", "period", "from", "to"}, Notes: s.Notes}
	for i, name := range s.By {
		if s.Reverse != nil && s.Reverse.By[i] != name {
			name += "_or_" + s.Reverse.By[i]
		}
		if t.Columns = append(t.Columns, name); hasNames(s.By[i]) {
			t.Columns = append(t.Columns, name+"_label")
		}
	}
	for _, figure := range []string{"min_", "avg_", "max_", "p95_"} {
		t.Columns = append(t.Columns, figure+rateColumn(s.Unit))
	}
	t.Columns = append(t.Columns, "total_"+s.Unit.volumeName(), "bucket_seconds")
	if s.Earlier != nil {
		t.Columns = append(t.Columns, "change_percent")
	}
	if s.Rank == ByLatest {
		t.Columns = append(t.Columns, "last_"+rateColumn(s.Unit))
	}
	for _, part := range s.parts() {
		for i, line := range part.withTotal() {
			row := slices.Concat([]any{part.Direction, part.period, s.local(part.from), s.local(part.to)}, namedKey(line.Group, s.By),
				[]any{line.Min.value(), line.Avg.value(), line.Max.value(), line.P95.value(), line.Volume.value(), s.Step})
			if s.Earlier != nil {
				change := unknown
				if before := s.Previous.withTotal()[i].Avg; part.Graph == s.Forward && s.Earlier.Comparable && before > 0 {
					change = 100 * (line.Avg - before) / before
				}
				row = append(row, change.value())
			}
			if s.Rank == ByLatest {
				row = append(row, line.Last.value())
			}
			t.add(row...)
		}
	}
	return t
}

// withTotal returns the rows, and their total if they are groups.
func (g *Graph) withTotal() []Line {
	if len(g.By) == 0 {
		return g.Rows
	}
	return append(slices.Clip(g.Rows), g.Total)
}

func hasNames(column string) bool {
	_, has := namesOf(column)
	return has
}

// namedKey returns a group's values, each followed by its name if the column has names.
func namedKey(g Group, by []string) (values []any) {
	for i, column := range by {
		cell := Cell{Value: "(total)"}
		if g.Other {
			cell.Value = "(other)"
		} else if i < len(g.Key) {
			cell = g.Key[i]
		}
		if values = append(values, cell.Value); hasNames(column) {
			values = append(values, cell.Name)
		}
	}
	return values
}
