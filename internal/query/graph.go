package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Line is one group's rate over time.
type Line struct {
	Group
	Points []Rate `json:"points" doc:"The rate in each bucket, over the seconds of it that have data. Null if none has."`
	Min    Rate   `json:"min" doc:"The lowest rate in a whole bucket."`
	Avg    Rate   `json:"avg" doc:"The rate over the time that has data."`
	Max    Rate   `json:"max" doc:"The highest rate in a whole bucket."`
	P95    Rate   `json:"p95" doc:"The highest rate left when the top 5% of whole buckets are dropped."`
	Last   Rate   `json:"last" doc:"The rate in the latest whole bucket that has data from any exporter. Null if the row's own were silent then."`
	Volume Rate   `json:"volume" doc:"The total in the time that has data: packets or flows with those units, and otherwise bytes."`
}

// Basis says what figures rest on.
type Basis struct {
	Count        Count `json:"count" enum:"entering,in,out,leaving,all" doc:"How the traffic was counted."`
	KnownSeconds int64 `json:"known_seconds" doc:"How much of the range has data. The total's average is over this time."`
}

// Graph is the top groups, then the rest as one, and their total.
type Graph struct {
	Basis
	Direction string   `json:"direction" doc:"Which way the traffic goes, in words such as: to dst_as."`
	By        []string `json:"by" doc:"The columns of the rows' keys. The reverse direction has their opposites."`
	Rows      []Line   `json:"rows"`
	Total     Line     `json:"total"`
}

// tally is what a group's flows add up to.
type tally struct {
	key      []string // as ClickHouse writes the values; none for the rest
	amounts  []float64
	speeds   map[int64]float64 // of the interfaces that carried it, in bit/s
	carriers map[string]bool   // the exporters that did, if the traffic is local
}

// tallies holds each group's tally, by its key.
type tallies struct {
	Traffic
	scope
	groups map[string]*tally
	grid   grid
	latest int // the bucket that gives a line's Last, or -1
}

func keyID(key []string) string { return fmt.Sprintf("%q", key) }

func (ts tallies) of(key []string) *tally {
	id := keyID(key)
	if ts.groups[id] == nil {
		ts.groups[id] = &tally{key: slices.Clone(key), amounts: make([]float64, len(ts.grid.starts())), speeds: map[int64]float64{}, carriers: map[string]bool{}}
	}
	return ts.groups[id]
}

// grouped returns a statement that gives, for each source, slot and group in the
// ranking, the slot, the key as texts, a function of a column, and the exporters if t is local. All
// other groups come as one, with an empty key. They are merged before grouping, so that memory does
// not grow with their number.
func grouped(t Traffic, ranking string, sources []string, slot, function, column string) string {
	aliases := keyAliases(len(t.By))
	groups, key := []string{slot + " AS Slot"}, "emptyArrayString()"
	carrier := "''"
	if t.local() {
		groups, carrier = append(groups, "Carrier"), "toString(Carrier)"
	}
	if ranking != "" {
		groups = append(groups, fmt.Sprintf("(%s) IN (%s) AS Ranked", strings.Join(aliases, ", "), ranking))
		var texts []string
		for i, alias := range aliases {
			groups = append(groups, fmt.Sprintf("if(Ranked, %s, defaultValueOfArgumentType(%[1]s)) AS Kept%d", alias, i+1))
			texts = append(texts, asText(t.By[i], fmt.Sprintf("Kept%d", i+1)))
		}
		key = "if(Ranked, [" + strings.Join(texts, ", ") + "], [])"
	}
	var parts []string
	for _, source := range sources {
		parts = append(parts, fmt.Sprintf("SELECT %s,\n  %s(%s) AS Figure FROM %s\nGROUP BY ALL", strings.Join(groups, ",\n  "), function, column, nested(source)))
	}
	return fmt.Sprintf("SELECT toInt64(Slot), %s AS Key, toFloat64(%s(toInt64(Figure))), groupUniqArray(%s) FROM %s\nGROUP BY Slot, Key",
		key, function, carrier, nested(union(parts)))
}

// count adds up t's flows by bucket, for the groups in the ranking.
func (j *job) count(ctx context.Context, t Traffic, ranking string, g grid) (tallies, error) {
	ts := tallies{Traffic: t, scope: scope{exporters: t.coverage.exporters()}, groups: map[string]*tally{}, grid: g}
	if g.grain > 0 {
		ts.latest = latest(g.samples(t.heard()))
	}
	sources := j.sources(t, g.grain)
	var slot int64
	var key, carriers []string
	var figure float64
	err := j.run(ctx, grouped(t, ranking, sources, j.slot(g), "sum", "Amount"), func() {
		group := ts.of(key)
		group.amounts[g.index(slot)] += figure * t.Unit.perAmount()
		for _, exporter := range carriers {
			group.carriers[exporter] = true
		}
	}, &slot, &key, &figure, &carriers)
	if err != nil || t.Unit.interfaceColumn() == "" {
		return ts, err
	}
	return ts, j.run(ctx, grouped(t, ranking, sources, "Interface", "max", "Speed"), func() {
		speeds := ts.of(key).speeds
		speeds[slot] = max(speeds[slot], figure*1e6)
	}, &slot, &key, &figure, &carriers)
}

// keys lists the ranked groups by the figure that ranks them, and then by volume, the largest first.
func (ts tallies) keys() [][]string {
	var keys [][]string
	figures, volumes := map[string]Rate{}, map[string]float64{}
	for id, t := range ts.groups {
		if len(t.key) == 0 {
			continue
		}
		if keys, volumes[id] = append(keys, t.key), sum(t.amounts)/ts.scale(t); ts.Rank.needsBuckets() {
			figures[id] = ts.Rank.of(ts.line(t))
		}
	}
	slices.SortFunc(keys, func(a, b []string) int {
		idA, idB := keyID(a), keyID(b)
		return cmp.Or(cmp.Compare(figures[idB], figures[idA]), cmp.Compare(volumes[idB], volumes[idA]), slices.Compare(a, b))
	})
	return keys
}

// graph gives a line to each of the keys, and one to all other groups if there are any.
func (ts tallies) graph(keys [][]string) *Graph {
	t, listed := ts.Traffic, map[string]bool{}
	g := &Graph{Basis: Basis{t.Count, t.coverage.of(ts.exporters, t.read).within(t.read)}, By: columnNames(t.By)}
	for _, key := range keys {
		line := ts.line(ts.of(key))
		line.Group, listed[keyID(key)] = newGroup(t.By, key), true
		g.Rows = append(g.Rows, line)
	}
	var all, others []*tally
	for id, group := range ts.groups {
		if all = append(all, group); !listed[id] {
			others = append(others, group)
		}
	}
	rest := ts.line(others...)
	rest.Other = len(t.By) > 0
	g.Rows, g.Total = append(g.Rows, rest), ts.line(all...)
	return g
}

// carriers lists the exporters that carried some tallies of local traffic.
func carriers(parts []*tally) (exporters []string) {
	for _, part := range parts {
		exporters = slices.AppendSeq(exporters, maps.Keys(part.carriers))
	}
	return slices.DeleteFunc(distinct(exporters), func(e string) bool { return e == "" })
}

func (ts tallies) carriers() []string { return carriers(slices.Collect(maps.Values(ts.groups))) }

// lacksAny reports whether there is no traffic at all, or none for one of the keys.
func (ts tallies) lacksAny(keys [][]string) bool {
	return len(ts.groups) == 0 || slices.ContainsFunc(keys, func(key []string) bool { return ts.groups[keyID(key)] == nil })
}

// scale is 1, or for a percentage a hundredth of the speed of the interfaces that carried some tallies.
func (ts tallies) scale(parts ...*tally) float64 {
	speeds := map[int64]float64{}
	for _, part := range parts {
		for id, speed := range part.speeds {
			speeds[id] = max(speeds[id], speed)
		}
	}
	return cmp.Or(sum(slices.Collect(maps.Values(speeds)))/100, 1)
}

// line turns the sum of some tallies into rates. They are known while one of its
// exporters is heard, so an idle link of a live router has a rate of zero.
func (ts tallies) line(parts ...*tally) Line {
	amounts, scale := make([]float64, len(ts.grid.starts())), ts.scale(parts...)
	var volume float64
	for _, part := range parts {
		volume += sum(part.amounts) / ts.Unit.perAmount()
		for i, amount := range part.amounts {
			amounts[i] += amount / scale
		}
	}
	exporters := carriers(parts)
	if len(exporters) == 0 {
		exporters = ts.exporters
	}
	heard := ts.coverage.of(exporters, ts.read)
	if ts.blind && sum(amounts) == 0 && (len(parts) > 0 || !ts.hasTraffic()) { // no sampler would have seen it
		heard = nil
	}
	line := Line{Points: make([]Rate, len(amounts)), Min: unknown, Avg: per(sum(amounts), heard.within(ts.read)), Max: unknown, P95: unknown, Last: unknown}
	if line.Volume = unknown; line.Avg.Known() {
		line.Volume = Rate(volume)
	}
	if ts.grid.grain == 0 {
		return line
	}
	var whole []Rate
	for i, seconds := range ts.grid.samples(heard) {
		if line.Points[i] = per(amounts[i], heard.within(ts.grid.bucket(i))); seconds == 0 {
			continue
		}
		if whole = append(whole, line.Points[i]); i == ts.latest {
			line.Last = line.Points[i]
		}
	}
	if slices.Sort(whole); len(whole) > 0 {
		line.Min, line.Max, line.P95 = whole[0], whole[len(whole)-1], whole[len(whole)-1-len(whole)/20]
	}
	return line
}

func (ts tallies) hasTraffic() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(ts.groups)), func(t *tally) bool { return sum(t.amounts) > 0 })
}

// dropEmptyRest takes the line for all other groups off graphs that have nothing in it.
// The graphs keep the same rows as each other.
func dropEmptyRest(graphs []*Graph) {
	last := len(graphs[0].Rows) - 1
	if graphs[0].Rows[last].Other && !slices.ContainsFunc(graphs, func(g *Graph) bool { return g.Rows[last].Avg > 0 }) {
		for _, g := range graphs {
			g.Rows = g.Rows[:last]
		}
	}
}
