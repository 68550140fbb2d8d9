package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
// volume says nothing about a spike. Its figures are those of tallies.line, but for a group
// whose exporters were heard at different times, where they can be off. So it then keeps some spare.
func (j *job) rankByFigure(ctx context.Context, t Traffic, g grid, limit int64) (string, error) {
	buckets := int64(len(g.starts()))
	if (limit+1)*buckets > maxResultRows {
		return "", Invalid("limit", "%d groups in %d buckets are too many; choose fewer, or longer buckets", limit, buckets)
	}
	network := g.samples(t.heard())
	keys := strings.Join(keyAliases(len(t.By)), ", ")
	kept, speeds, scale := keys+", "+j.slot(g)+" AS Slot", "", ""
	seconds := fmt.Sprintf("transform(Slot, %s, %s, 0)", j.numbers(g.starts()), j.numbers(network))
	dropped := j.number(droppedOf(network))
	if t.local() {
		kept, limit = kept+", Carrier", min(limit+spareCandidates, maxResultRows/buckets-1)
		seconds, dropped = j.carrierSamples(t, g, network, seconds)
	}
	if t.Unit.interfaceColumn() != "" {
		kept, speeds, scale = kept+", Interface, Speed", ", maxMap([Interface], [Speed]) AS Speeds", " / arraySum(maxMap(Speeds.1, Speeds.2).2)"
	}
	rates := fmt.Sprintf("SELECT %s, Slot, sum(Amount) AS Volume, max(%s) AS Seconds, if(Seconds > 0, Volume / Seconds, 0) AS Rate, max(%s) AS Dropped%s FROM %s\nGROUP BY %[1]s, Slot",
		keys, seconds, dropped, speeds, nested(union(sumEach(j.sources(t, g.grain), kept))))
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

// carrierSamples returns SQL for the seconds of a Slot that count for a Carrier, and for how many of its
// buckets lie above the percentile. It lists only the buckets with data in which an exporter differs from the network.
func (j *job) carrierSamples(t Traffic, g grid, network []int64, usual string) (seconds, dropped string) {
	exporters, differing := []string{""}, []string{""} // transform takes no empty list
	drops, own := []int64{0}, []int64{0}
	for _, exporter := range t.coverage.exporters() {
		heard := t.coverage.of([]string{exporter}, t.read)
		samples := g.samples(heard)
		exporters, drops = append(exporters, exporter), append(drops, droppedOf(samples))
		for i, known := range samples {
			if known != network[i] && heard.within(g.bucket(i)) > 0 {
				differing, own = append(differing, fmt.Sprint(exporter, " ", g.edges[i])), append(own, known)
			}
		}
	}
	return fmt.Sprintf("transform(concat(toString(Carrier), ' ', toString(Slot)), %s, %s, %s)", j.params.List("String", differing), j.numbers(own), usual),
		fmt.Sprintf("transform(toString(Carrier), %s, %s, 0)", j.params.List("String", exporters), j.numbers(drops))
}
