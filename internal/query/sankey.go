package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Sankey is traffic on its way through the values of some columns.
type Sankey struct {
	Answer
	Unit    Unit           `json:"unit"`
	Columns []SankeyColumn `json:"columns"`
	Total   Rate           `json:"total" doc:"The rate of all the traffic selected. Each column's nodes add up to it."`
	Basis
}

// SankeyColumn is one column's top values, then the rest as one.
type SankeyColumn struct {
	Name  string       `json:"name"`
	Nodes []Share      `json:"nodes" doc:"Each has all the traffic with its value, whatever the other columns hold."`
	Links []SankeyLink `json:"links" doc:"To the next column."`
}

// SankeyLink is the traffic that two nodes in neighbouring columns have in common.
type SankeyLink struct {
	From int  `json:"from" doc:"The place of a node in this column, from 0."`
	To   int  `json:"to" doc:"The place of one in the next."`
	Avg  Rate `json:"avg"`
}

// sankeyPair is a node and one in the next column. A node is its value after a
// mark, or empty for the rest.
type sankeyPair struct{ from, to string }

const sankeyMark = "="

// Sankey ranks each column of t.By by itself, and answers with the traffic between their top values.
func (e *Engine) Sankey(ctx context.Context, t Traffic, limit int64, now time.Time) (*Sankey, error) {
	switch {
	case len(t.By) == 0:
		return nil, Invalid("by", "it needs at least one column")
	case t.Unit.interfaceColumn() != "":
		return nil, Invalid("unit", "shares of different speeds do not add up; choose bits, packets or flows")
	}
	j, t := e.beginTraffic(t, now)
	t, err := j.prepare(ctx, t, 0)
	if err != nil {
		return nil, err
	}
	amounts, exporters, err := j.countPairs(ctx, t, limit)
	if err != nil {
		return nil, err
	}
	scope, err := j.inspect(ctx, t, exporters, len(amounts[0]) == 0)
	if err != nil {
		return nil, err
	}
	s := &Sankey{Unit: t.Unit, Basis: Basis{t.Count, t.coverage.of(scope.exporters, t.read).within(t.read)}}
	if s.Total = per(sum(slices.Collect(maps.Values(amounts[0]))), s.KnownSeconds); scope.blind && s.Total == 0 {
		s.Total = unknown
	}
	s.addColumns(t, amounts)
	var cells []namedCell
	for i, column := range s.Columns {
		for _, node := range column.Nodes {
			cells = append(cells, node.cells(t.By[i:])...)
		}
	}
	j.name(ctx, cells)
	s.Answer = j.Answer
	return s, nil
}

// countPairs sums t, for each column, by its node and the next column's. It also
// returns the exporters that carried t, if it is local.
func (j *job) countPairs(ctx context.Context, t Traffic, limit int64) (amounts []map[sankeyPair]float64, exporters []string, err error) {
	var groups, nodes, parts []string
	for i, c := range t.By {
		alone := t
		alone.By = t.By[i : i+1]
		ranking, err := j.rank(ctx, alone, limit)
		if err != nil {
			return nil, nil, err
		}
		groups = append(groups, fmt.Sprintf("Key%d IN (%s) AS Ranked%[1]d, if(Ranked%[1]d, Key%[1]d, defaultValueOfArgumentType(Key%[1]d)) AS Kept%[1]d", i+1, ranking))
		nodes = append(nodes, fmt.Sprintf("if(Ranked%d, concat('%s', %s), '')", i+1, sankeyMark, asText(c, fmt.Sprintf("Kept%d", i+1))))
		amounts = append(amounts, map[sankeyPair]float64{})
	}
	carriers := "emptyArrayString()"
	if t.local() {
		groups, carriers = append(groups, "Carrier"), "groupUniqArray(toString(Carrier))"
	}
	for _, source := range j.sources(t, 0) {
		parts = append(parts, fmt.Sprintf("SELECT %s,\n  sum(Amount) AS Figure FROM %s\nGROUP BY ALL", strings.Join(groups, ",\n  "), nested(source)))
	}
	sql := fmt.Sprintf(`WITH CAST([%s] AS Array(String)) AS Path
SELECT toInt64(Place), Path[Place] AS Node, Path[Place + 1] AS Next, toFloat64(sum(toInt64(Figure))) AS Sum, %s FROM %s
ARRAY JOIN range(1, %d) AS Place
GROUP BY Place, Node, Next HAVING Sum > 0`, strings.Join(nodes, ",\n  "), carriers, nested(union(parts)), len(t.By)+1)
	var place int64
	var pair sankeyPair
	var amount float64
	var carried []string
	err = j.run(ctx, sql, func() {
		amounts[place-1][pair] = amount * t.Unit.perAmount()
		if place == 1 {
			exporters = append(exporters, carried...)
		}
	}, &place, &pair.from, &pair.to, &amount, &carried)
	return amounts, distinct(exporters), err
}

// addColumns makes nodes, the largest first and the rest last, and links in the order of their nodes.
func (s *Sankey) addColumns(t Traffic, amounts []map[sankeyPair]float64) {
	s.Columns = make([]SankeyColumn, len(t.By))
	var next []string // the nodes of the column after this one
	for i, pairs := range slices.Backward(amounts) {
		totals := map[string]float64{}
		for pair, amount := range pairs {
			totals[pair.from] += amount
		}
		nodes := slices.SortedFunc(maps.Keys(totals), func(a, b string) int {
			return cmp.Or(min(len(b), 1)-min(len(a), 1), cmp.Compare(totals[b], totals[a]), cmp.Compare(a, b))
		})
		column := SankeyColumn{Name: t.By[i].Name}
		for from, node := range nodes {
			group := Group{Other: true}
			if value, ranked := strings.CutPrefix(node, sankeyMark); ranked {
				group = newGroup(t.By[i:i+1], []string{value})
			}
			column.Nodes = append(column.Nodes, Share{group, per(totals[node], s.KnownSeconds)})
			for to, target := range next {
				if amount, linked := pairs[sankeyPair{node, target}]; linked {
					column.Links = append(column.Links, SankeyLink{from, to, per(amount, s.KnownSeconds)})
				}
			}
		}
		s.Columns[i], next = column, nodes
	}
}

// Table has a row for each node, then one for each link, which also names the node that it leads to.
func (s *Sankey) Table() *Table {
	t := &Table{Columns: append(strings.Fields("kind column value label next_column next_value next_label"), rateColumn(s.Unit)), Notes: s.Notes}
	describe := func(column SankeyColumn, node int) []any {
		if key := column.Nodes[node].Key; len(key) > 0 {
			return []any{column.Name, key[0].Value, key[0].Name}
		}
		return []any{column.Name, "(other)", ""}
	}
	for _, column := range s.Columns {
		for i, node := range column.Nodes {
			t.add(slices.Concat([]any{"node"}, describe(column, i), []any{"", "", "", node.Avg.value()})...)
		}
	}
	for i, column := range s.Columns {
		for _, link := range column.Links {
			t.add(slices.Concat([]any{"link"}, describe(column, link.From), describe(s.Columns[i+1], link.To), []any{link.Avg.value()})...)
		}
	}
	return t
}
