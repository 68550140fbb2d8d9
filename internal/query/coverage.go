package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/spread"
)

// coverage says when each exporter was heard, by its address as ClickHouse writes it.
type coverage map[string]periods

// of returns the parts of p in which any of some exporters was heard.
func (c coverage) of(exporters []string, p Period) periods {
	var all []Period
	for _, exporter := range exporters {
		for _, q := range c[exporter] {
			all = append(all, Period{max(q.From, p.From), min(q.To, p.To)})
		}
	}
	return merged(all)
}

func (c coverage) exporters() []string { return slices.Sorted(maps.Keys(c)) }

// heard is a time in which an exporter was heard. An open end may lie anywhere in its bucket.
type heard struct {
	Period
	exporter         string
	openFrom, openTo bool
}

// coverageTables returns the table in which to look for silences, then the finer ones.
// It is as coarse as a graph's buckets allow, so that this costs less than the graph.
func (ts tables) coverageTables(p Period, step int64) tables {
	coarsest := int64(minute)
	switch {
	case p.seconds() > 7*day && step%hour == 0:
		coarsest = hour
	case p.seconds() > 12*hour && step%(5*minute) == 0:
		coarsest = 5 * minute
	}
	chosen := 0
	for i, t := range ts[:len(ts)-1] {
		if ts.complete(t, p.From) && (t.grain >= coarsest || !ts.complete(ts[chosen], p.From)) {
			chosen = i
		}
	}
	return ts[chosen:]
}

// cover finds when each exporter was heard in a period.
func (j *job) cover(ctx context.Context, p Period, step int64) (coverage, error) {
	if c, done := j.coverages[p]; done {
		return c, nil
	}
	ts := j.tables(j.now).coverageTables(p, step)
	var runs []*heard
	var run heard
	var pause int64
	var steady bool
	grain := ts[0].grain
	// A bucket more on each side tells traffic that begins or ends in the outer ones.
	read := Period{max(floor(p.From, grain)-grain, 0), min(ceil(p.To, grain)+grain, j.now)}
	err := j.lookUpShared(ctx, "SELECT toString(exporter), Since, Until, Pause, toBool(Unit = 1) FROM "+
		nested(counting.Runs(counting.Buckets(ts[0].name, grain, j.during(read)))), func() {
		h := run
		if h.To <= p.From || h.From >= p.To {
			return
		}
		if h.From-p.From <= pause {
			h.From = min(h.From, p.From)
		}
		if p.To-h.To <= pause {
			h.To = max(h.To, p.To)
		}
		j.sparse = j.sparse || !steady
		h.openFrom, h.openTo = steady && h.From == run.From && h.From > read.From, steady && h.To == run.To && h.To < read.To
		runs = append(runs, &h)
	}, &run.exporter, &run.From, &run.To, &pause, &steady)
	for i := 1; err == nil && i < len(ts); i++ {
		err = j.narrow(ctx, runs, ts[i-1].grain, ts[i])
	}
	c := coverage{}
	for _, h := range runs {
		c[h.exporter] = merged(append(c[h.exporter], Period{h.From, min(h.To, j.now)}))
	}
	j.coverages[p] = c
	return c, err
}

// maxEnds bounds the buckets that narrow reads.
const maxEnds = 100

// narrow moves the open ends of runs from the edges of their buckets to those of a finer table.
func (j *job) narrow(ctx context.Context, runs []*heard, grain int64, finer table) error {
	var starts []int64
	for _, h := range runs {
		if h.openFrom && h.From >= finer.oldest && len(starts) < maxEnds {
			starts = listset.Add(starts, h.From)
		}
		if h.openTo && h.To-grain >= finer.oldest && len(starts) < maxEnds {
			starts = listset.Add(starts, h.To-grain)
		}
	}
	type bucket struct {
		exporter string
		start    int64
	}
	found := map[bucket]Period{}
	if len(starts) > 0 {
		var b bucket
		var p Period
		if err := j.lookUpShared(ctx, j.extents(starts, grain, finer), func() { found[b] = p }, &b.exporter, &b.start, &p.From, &p.To); err != nil {
			return err
		}
	}
	for _, h := range runs {
		first, hasFirst := found[bucket{h.exporter, h.From}]
		last, hasLast := found[bucket{h.exporter, h.To - grain}]
		if h.openFrom = h.openFrom && hasFirst; h.openFrom {
			h.From = first.From
		}
		if h.openTo = h.openTo && hasLast; h.openTo {
			h.To = last.To
		}
	}
	return nil
}

// extents selects when each exporter's traffic begins and ends within some buckets.
// Single flows tell that only if they fill some of the time, and are not one burst.
func (j *job) extents(starts []int64, grain int64, finer table) string {
	var texts, during []string
	for _, start := range starts {
		read := j.during(Period{start, start + grain})
		if finer.grain == 1 { // enough of its flows have arrived five minutes later, and the index by_start skips the others
			read = fmt.Sprintf("%s AND Began < toInt64(%s) * 1000", j.during(Period{start, start + grain + 5*minute}), j.number(start+grain))
		}
		texts, during = append(texts, fmt.Sprint(start)), append(during, read)
	}
	where := strings.Join(during, " OR ")
	if finer.grain > 1 {
		return fmt.Sprintf("SELECT toString(exporter), intDiv(Slot, %s) * %[1]s AS Start, min(Slot), max(Slot + Width) FROM %s GROUP BY exporter, Start",
			j.number(grain), nested(counting.Buckets(finer.name, finer.grain, where)))
	}
	return fmt.Sprintf(`WITH %s, intDiv(Began, 1000) AS First, intDiv(greatest(Received, Began + 1) + 999, 1000) AS Last
SELECT toString(exporter), toInt64(arrayJoin(%s)) AS Start, greatest(min(First), Start), least(max(Last), Start + %s) FROM flows
WHERE (%s) AND First < Start + %[3]s AND Last > Start GROUP BY exporter, Start HAVING greatest(uniq(First), max(Last - First)) >= 10`,
		spread.Aliases, j.params.List("UInt32", texts), j.number(grain), where)
}

// noteSilence says for how much of t's period some exporters have no data.
func (j *job) noteSilence(t Traffic, exporters []string) {
	all := t.coverage.of(exporters, t.read)
	known := all.within(t.read)
	span := unix(t.From).Format(time.DateTime) + " to " + unix(t.To).Format(time.DateTime) + " UTC"
	switch {
	case known == 0:
		j.note("There is no data from %s, so its traffic is unknown.", span)
	case t.read.seconds()-known > max(minute, t.seconds()/1000):
		j.note("There is data for only %v of the range from %s. The rest is unknown, and left out of the figures.", time.Duration(known)*time.Second, span)
	}
	var silent []string
	for _, exporter := range exporters {
		if known-t.coverage[exporter].within(t.read) > max(2*minute, known/1000) {
			silent = append(silent, address(exporter))
		}
	}
	if len(silent) > 0 && j.tenant != nil {
		j.note("For a part of the time from %s a router sent no data, so some traffic may be missing.", span)
	} else if len(silent) > 0 {
		j.note("For a part of the time from %s nothing came from %s. Sums with other exporters lack that traffic.", span, listed(silent))
	}
}

// withIdle adds to the coverage of flows the samples in which an exporter was idle:
// it sent only templates or counters, lost nothing, was heard in the samples on both sides,
// and counted no more packets than sampling can miss. Flows alone tell the rest, so it
// serves history that has no health too.
func (j *job) withIdle(ctx context.Context, p Period, flows coverage) (coverage, error) {
	var exporter string
	var times []uint32
	var rate uint32
	idle, rates := map[string][]uint32{}, map[string]uint32{}
	read := Period{max(floor(p.From, SampleSeconds)-SampleSeconds, j.tables(j.now).oldest(), 0), p.To + SampleSeconds}
	err := j.lookUp(ctx, fmt.Sprintf(`SELECT toString(exporter), arrayFilter((t, idle, before, after) -> idle AND t - before = %d AND after - t = %[1]d,
  Rows.1, Rows.2, arrayShiftRight(Rows.1, 1), arrayShiftLeft(Rows.1, 1)) AS Times, Rate
FROM (SELECT exporter, arraySort(groupArray((Time, Idle))) AS Rows, max(Highest) AS Rate FROM (
  SELECT exporter, toUnixTimestamp(time) AS Time, max(flows) = 0 AND max(missed) <= 0 AND max(dropped + held) = 0 AS Idle, max(sampling_rate) AS Highest
  FROM exporter_health WHERE %s AND datagrams > 0 GROUP BY exporter, time
) GROUP BY exporter) WHERE notEmpty(Times)`, SampleSeconds, j.during(read)), func() { idle[exporter], rates[exporter] = times, rate }, &exporter, &times, &rate)
	if err != nil || len(idle) == 0 {
		return flows, err
	}
	var packets []uint64
	err = j.lookUp(ctx, fmt.Sprintf(`SELECT toString(exporter), groupArray(Time), groupArray(Packets) FROM (
  SELECT exporter, toUnixTimestamp(time) AS Time, max(in_packets) AS Packets FROM interface_counters
  WHERE %s AND exporter IN (SELECT toIPv6(arrayJoin(%s))) GROUP BY exporter, time
) GROUP BY exporter`, j.during(read), j.params.List("String", slices.Sorted(maps.Keys(idle)))), func() {
		busy := map[uint32]bool{}
		for i, at := range times {
			busy[at] = packets[i] > 20*uint64(rates[exporter])+controlPackets*SampleSeconds
		}
		idle[exporter] = slices.DeleteFunc(idle[exporter], func(at uint32) bool { return busy[at] })
	}, &exporter, &times, &packets)
	c := maps.Clone(flows)
	for exporter, times := range idle {
		c[exporter] = merged(slices.Concat(c[exporter], samplesAt(times)))
	}
	return c, err
}

// controlPackets is the packets a second that a port may count for the router itself, in no flow.
const controlPackets = 100
