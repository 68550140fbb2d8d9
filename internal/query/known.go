package query

import (
	"cmp"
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

// periods are in order, and do not overlap.
type periods []Period

func merged(all []Period) (ps periods) {
	slices.SortFunc(all, func(a, b Period) int { return cmp.Compare(a.From, b.From) })
	for _, p := range all {
		if last := len(ps) - 1; last >= 0 && p.From <= ps[last].To {
			ps[last].To = max(ps[last].To, p.To)
		} else if p.From < p.To {
			ps = append(ps, p)
		}
	}
	return ps
}

// within returns how many of their seconds lie in p.
func (ps periods) within(p Period) (seconds int64) {
	first, _ := slices.BinarySearchFunc(ps, p.From, func(q Period, at int64) int { return cmp.Compare(q.To, at) })
	for _, q := range ps[first:] {
		if q.From >= p.To {
			break
		}
		seconds += min(q.To, p.To) - max(q.From, p.From)
	}
	return seconds
}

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

// mostEnds bounds the buckets that narrow reads.
const mostEnds = 100

// narrow moves the open ends of runs from the edges of their buckets to those of a finer table.
func (j *job) narrow(ctx context.Context, runs []*heard, grain int64, finer table) error {
	var starts []int64
	for _, h := range runs {
		if h.openFrom && h.From >= finer.oldest && len(starts) < mostEnds {
			starts = listset.Add(starts, h.From)
		}
		if h.openTo && h.To-grain >= finer.oldest && len(starts) < mostEnds {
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

// completeUntil returns the time after which routers have yet to report some of
// t's traffic, or its end if they have not.
func (j *job) completeUntil(ctx context.Context, t Traffic, heard periods) (int64, error) {
	if t.AtReceipt || t.Unit == Flows || t.To <= j.now-longestFlow || len(heard) == 0 {
		return t.To, nil
	}
	leastShare := 0.02
	if t.local() {
		leastShare = 0
	}
	delay, done := j.delays[leastShare]
	if !done {
		if err := j.lookUpShared(ctx, counting.Delay("", j.number(j.now), leastShare), func() {}, &delay); err != nil {
			return 0, err
		}
		j.delays[leastShare] = delay
	}
	until := j.now - delay
	if delay >= minute/2 {
		until = floor(until, minute)
	}
	if delay == 0 || until >= t.To {
		return t.To, nil
	}
	const unreported = "Routers report a long flow only when its timeout ends, so traffic after %s UTC is "
	if earlier, err := j.carriedBefore(ctx, t, Period{heard[0].From, until}); err != nil {
		return 0, err
	} else if !earlier { // it is all that there is
		j.note(unreported+"not complete yet, and its rates are too low.", unix(until).Format(time.TimeOnly))
		return t.To, nil
	}
	if delay > 2*minute+minute/2 { // the usual timeouts leave a gap that needs no words
		j.note(unreported+"unknown as yet.", unix(until).Format(time.TimeOnly))
	}
	return until, nil
}

// carriedBefore reports whether traffic was carried in the time from when an exporter was first
// heard to the start of what is incomplete. The first may be a bucket's start, long before any flow.
func (j *job) carriedBefore(ctx context.Context, t Traffic, p Period) (found bool, err error) {
	const apart = 10 // seconds, by which routers' first reports may differ
	if p.From >= p.To || p.seconds() > hour || p.From == t.From && !j.sparse {
		return p.From < p.To, nil
	}
	var began int64
	err = j.lookUpShared(ctx, fmt.Sprintf("WITH %s SELECT toInt64(Began) FROM flows WHERE %s AND Began < 1000 * %s LIMIT 1",
		spread.Aliases, j.during(Period{p.From, j.now + 1}), j.number(p.To-apart)), func() { found = true }, &began)
	return found, err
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

// mostListed is how many things a note names.
const mostListed = 5

func listed(names []string) string {
	if len(names) > mostListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostListed], ", "), len(names)-mostListed)
	}
	return strings.Join(names, ", ")
}
