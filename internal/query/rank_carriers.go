package query

import (
	"context"
	"fmt"
)

// A group of local traffic is known while any exporter that carried it is heard. So where exporters
// were heard at different times, the buckets that count for its rank depend on its set of carriers.

// maxSetBuckets bounds the work of finding the buckets that count for each set.
const maxSetBuckets = 50_000_000

// carrierClasses puts together the exporters that were heard at the same times.
type carrierClasses struct {
	heard []periods // by class; class 0 is heard whenever any exporter is
	sql   string    // a Carrier's class
}

func (j *job) classifyCarriers(t Traffic) (c carrierClasses) {
	if !t.local() {
		return c
	}
	c.heard = []periods{t.heard()}
	exporters, known := t.coverage.exporters(), map[string]int64{fmt.Sprint(c.heard[0]): 0}
	var classes []int64
	for _, exporter := range exporters {
		heard := t.coverage.of([]string{exporter}, t.read)
		class, found := known[fmt.Sprint(heard)]
		if !found {
			class, c.heard = int64(len(c.heard)), append(c.heard, heard)
			known[fmt.Sprint(heard)] = class
		}
		classes = append(classes, class)
	}
	if len(c.heard) > 1 {
		c.sql = fmt.Sprintf("transform(toString(Carrier), %s, %s, 0)", j.params.List("String", exporters), j.numbers(classes))
	}
	return c
}

// setName is the SQL that names a list of distinct classes.
func setName(classes string) string { return "toString(arraySort(" + classes + "))" }

// carrierSets finds the sets of classes that carried t's groups, and when each was heard, by its name.
// It leaves out those that were heard whenever any exporter was.
func (j *job) carrierSets(ctx context.Context, t Traffic, c carrierClasses) (map[string]periods, error) {
	keys := t.keyList()
	groups := fmt.Sprintf("SELECT groupUniqArray(%s) AS Classes FROM %s\nGROUP BY %s HAVING NOT has(Classes, 0)", c.sql, nested(union(sumEach(j.sources(t, 0), keys+", Carrier"))), keys)
	sets := map[string]periods{}
	var name string
	var classes []int64
	err := j.run(ctx, fmt.Sprintf("SELECT %s AS Name, CAST(any(Classes) AS Array(Int64)) FROM %s\nGROUP BY Name", setName("Classes"), nested(groups)), func() {
		var all []Period
		for _, class := range classes {
			all = append(all, c.heard[class]...)
		}
		if heard := merged(all); heard.within(t.read) < c.heard[0].within(t.read) {
			sets[name] = heard
		}
	}, &name, &classes)
	return sets, err
}

// setSamples takes the SQL for the seconds of a Slot that count for the network, and for how many of its buckets lie
// above the percentile. It returns the same for a set of Carriers, and lists only the buckets with data in which one differs.
func (j *job) setSamples(sets map[string]periods, g grid, network []int64, usualSeconds, usualDropped string) (seconds, dropped string, err error) {
	names, differing := []string{""}, []string{""} // transform takes no empty list
	drops, own := []int64{0}, []int64{0}
	for name, heard := range sets {
		if len(sets)*len(network) > maxSetBuckets || len(differing) > maxResultRows {
			return "", "", Invalid("rank", "the groups' routers were silent at too many different times; choose longer buckets or a shorter range, or rank by the average")
		}
		samples := g.samples(heard)
		names, drops = append(names, name), append(drops, droppedOf(samples))
		for i, known := range samples {
			if known != network[i] && heard.within(g.bucket(i)) > 0 {
				differing, own = append(differing, fmt.Sprint(name, g.edges[i])), append(own, known)
			}
		}
	}
	return fmt.Sprintf("transform(concat(Carriers, toString(Slot)), %s, %s, %s)", j.params.List("String", differing), j.numbers(own), usualSeconds),
		fmt.Sprintf("transform(Carriers, %s, %s, %s)", j.params.List("String", names), j.numbers(drops), usualDropped), nil
}
