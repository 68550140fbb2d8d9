package query

import (
	"context"
	"fmt"
	"slices"
)

// Rank names the figure by which the top groups are chosen and ordered.
type Rank string

// The ranks. The empty one is ByAverage.
const (
	ByAverage Rank = "avg"
	ByMaximum Rank = "max"
	ByLatest  Rank = "last"
	ByP95     Rank = "p95"
)

// needsBuckets reports whether the figure is one of a group's buckets.
func (r Rank) needsBuckets() bool { return r != "" && r != ByAverage }

func (r Rank) of(line Line) Rate {
	return map[Rank]Rate{"": line.Avg, ByAverage: line.Avg, ByMaximum: line.Max, ByLatest: line.Last, ByP95: line.P95}[r]
}

// rankByFigure is rank for a figure that needs buckets. It looks at every group in every bucket, since
// volume says nothing about a spike. Its figures are those of tallies.line.
func (j *job) rankByFigure(ctx context.Context, t Traffic, g grid, limit int64) (string, error) {
	if buckets := int64(len(g.starts())); (limit+1)*buckets > maxResultRows {
		return "", Invalid("limit", "%d groups in %d buckets are too many; choose fewer, or longer buckets", limit, buckets)
	}
	network := g.samples(t.heard())
	keys := t.keyList()
	kept, more, scale := keys+", "+j.slot(g)+" AS Slot", "", ""
	seconds := fmt.Sprintf("transform(Slot, %s, %s, 0)", j.numbers(g.starts()), j.numbers(network))
	dropped := j.number(droppedOf(network))
	if classes := j.classifyCarriers(t); len(classes.heard) > 1 {
		sets, err := j.carrierSets(ctx, t, classes)
		if err == nil {
			seconds, dropped, err = j.setSamples(sets, g, network, seconds, dropped)
		}
		if err != nil {
			return "", err
		}
		kept += ", Carrier"
		more = fmt.Sprintf(", %s AS Carriers", setName(fmt.Sprintf("groupUniqArrayArray(groupUniqArray(%s)) OVER (PARTITION BY %s)", classes.sql, keys)))
	}
	if t.Unit.interfaceColumn() != "" {
		kept, more, scale = kept+", Interface, Speed", more+", maxMap([Interface], [Speed]) AS Speeds", " / arraySum(maxMap(Speeds.1, Speeds.2).2)"
	}
	volumes := fmt.Sprintf("SELECT %s, Slot, sum(Amount) AS Volume%s FROM %s\nGROUP BY %[1]s, Slot", keys, more, nested(union(sumEach(j.sources(t, g.grain), kept))))
	rates := fmt.Sprintf("SELECT *, %s AS Seconds, if(Seconds > 0, Volume / Seconds, 0) AS Rate, %s AS Dropped FROM %s", seconds, dropped, nested(volumes))
	figure := "max(Rate)"
	switch t.Rank {
	case ByLatest:
		figure = "sumIf(Rate, Slot = " + j.number(g.edges[max(latest(network), 0)]) + ")"
	case ByP95: // an idle bucket has no row, and past its end an array gives 0
		figure = "arrayReverseSort(groupArray(Rate))[max(Dropped) + 1]"
	}
	return j.listKeys(ctx, t, fmt.Sprintf("SELECT %s FROM %s\nGROUP BY %[1]s ORDER BY %[3]s%[4]s DESC, sum(Volume)%[4]s DESC, %[1]s LIMIT %[5]s",
		keys, nested(rates), figure, scale, j.number(limit)))
}

// droppedOf is how many of some samples lie above their 95th percentile.
func droppedOf(samples []int64) int64 {
	return int64(len(slices.DeleteFunc(slices.Clone(samples), func(seconds int64) bool { return seconds == 0 })) / 20)
}
