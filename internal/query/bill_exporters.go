package query

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/internal/listset"
)

// exporterRecord is what bills need to know of the exporters, by their addresses as ClickHouse writes them.
type exporterRecord struct {
	heard   coverage
	retired map[string]int64 // when those that weir status forget has retired were last heard
	dormant map[string]int64 // the same for those that are still expected, but were silent for all of lookBack
	rates   map[string]uint32
	lossy   map[string]periods // the samples that lack some datagrams
}

// longestSilence is how long before a period an exporter that is still expected may have been last heard.
const longestSilence = 92 * day

// equivalentRate is the sampling of full-size packets that is as coarse as an exporter's own and its rate limit's together.
const equivalentRate = "toUInt32(least(maxIf(sampling_rate + intDiv(resampling_threshold + 1499, 1500), flows > 0), 0xffffffff))"

// exporters reads the record of a period, once.
func (b *biller) exporters(ctx context.Context, p Period) (r *exporterRecord, err error) {
	if r = b.records[p]; r != nil {
		return r, nil
	}
	r = &exporterRecord{retired: map[string]int64{}, dormant: map[string]int64{}, rates: map[string]uint32{}, lossy: map[string]periods{}}
	if r.heard, err = b.heardSamples(ctx, p); err != nil {
		return nil, err
	}
	if err := b.readAbsences(ctx, p, r); err != nil {
		return nil, err
	}
	var exporter string
	var rate uint32
	var times []uint32
	b.records[p] = r
	return r, b.lookUp(ctx, "SELECT toString(exporter), max(Rate), arraySort(groupArrayIf(toUnixTimestamp(time), Lossy)) FROM "+nested(
		"SELECT exporter, time, "+equivalentRate+" AS Rate, sum(missed) > 0 OR sum(dropped + dropped_samples) > 0 AS Lossy\n"+
			"FROM exporter_health FINAL WHERE "+b.during(p)+" GROUP BY exporter, time")+" GROUP BY exporter",
		func() { r.rates[exporter], r.lossy[exporter] = rate, samplesAt(times) }, &exporter, &rate, &times)
}

// heardSamples finds the samples in which each exporter has flows, or is known to have been idle.
// A graph takes a quiet exporter's short silence for idle time. A bill ranks no zero on such a guess.
func (b *biller) heardSamples(ctx context.Context, p Period) (coverage, error) {
	flows := coverage{}
	var exporter string
	var times []uint32
	err := b.lookUp(ctx, "SELECT toString(exporter), arraySort(groupArray(toUnixTimestamp(time))) FROM "+nested("SELECT exporter, time FROM flows_5m WHERE "+b.during(p)+
		" GROUP BY exporter, time HAVING toInt64(sum(ip_bytes)) > 0 OR toInt64(sum(flows)) > 0")+" GROUP BY exporter",
		func() { flows[exporter] = samplesAt(times) }, &exporter, &times)
	if err != nil {
		return nil, err
	}
	return b.withIdle(ctx, p, flows)
}

// readAbsences finds the exporters that are retired or dormant. An exporter is still expected
// to send if it was heard again later, or if weir status reports it as silent.
func (b *biller) readAbsences(ctx context.Context, p Period, r *exporterRecord) error {
	type health struct {
		last, forgotten int64
		live, retired   bool
	}
	healths := map[string]health{}
	var exporter string
	var h health
	var before, last int64
	read := Period{max(floor(p.From, hour)-longestSilence, 0), b.now + day}
	err := b.lookUp(ctx, "SELECT toString(exporter), toInt64(maxIf(time, datagrams > 0)), toInt64(maxIf(last_seen, forgotten)), toBool(max(flows > 0 AND NOT imported)), "+
		"toBool(max(forgotten) AND maxIf(last_seen, forgotten) >= maxIf(last_seen, NOT forgotten)) FROM exporter_health WHERE "+b.during(read)+" GROUP BY exporter",
		func() { healths[exporter] = h }, &exporter, &h.last, &h.forgotten, &h.live, &h.retired)
	if err != nil {
		return err
	}
	return b.lookUp(ctx, fmt.Sprintf("SELECT toString(exporter), maxIf(Slot + Width, Slot + Width <= %s), max(Slot) FROM %s GROUP BY exporter",
		b.number(p.From), nested(counting.Buckets("flows_1h", hour, b.during(read)))), func() {
		h := healths[exporter]
		if before > 0 && before <= floor(p.From, hour)-lookBack && h.forgotten < before-hour && (h.live || last >= before) {
			r.dormant[exporter] = before
		}
		if runs := r.heard[exporter]; h.retired && len(runs) > 0 {
			r.retired[exporter] = max(h.last, last, runs[len(runs)-1].To)
		} else if h.retired {
			r.retired[exporter] = max(h.last, last)
		}
	}, &exporter, &before, &last)
}

// silences returns when a sample of the account lacks flows, by exporter. That is while any exporter of a
// link is silent, since the sum of the rest would be too low. With no link in use, all must be silent.
func (d *draft) silences(heard coverage) map[string]periods {
	needed, all := map[string][]Period{}, []Period(nil)
	for _, l := range d.links {
		p := Period{max(l.From, d.read.From), min(l.To, d.read.To)}
		needed[l.exporter], all = append(needed[l.exporter], p), append(all, p)
	}
	exporters := slices.Collect(maps.Keys(needed))
	unknown := merged(slices.Concat(all, heard.of(exporters, Period(d.read)))).gaps(Period(d.read))
	silent := map[string]periods{}
	for exporter, times := range needed {
		gaps := slices.Clone(unknown)
		for _, p := range merged(times) {
			gaps = append(gaps, heard[exporter].gaps(p)...)
		}
		if len(gaps) > 0 {
			silent[exporter] = merged(gaps)
		}
	}
	return silent
}

// joined returns the times in which any of the exporters has a period.
func joined(byExporter map[string]periods) periods {
	return merged(slices.Concat(slices.Collect(maps.Values(byExporter))...))
}

// lossy counts the account's ranked samples that lack some datagrams, and names their exporters.
func (d *draft) lossy(r *exporterRecord, silent periods) (samples int64, routers []string) {
	var all []Period
	for _, l := range d.links {
		for _, p := range r.lossy[l.exporter] {
			if gaps := silent.gaps(Period{max(p.From, l.From, d.read.From), min(p.To, l.To, d.read.To)}); len(gaps) > 0 {
				all, routers = append(all, gaps...), listset.Add(routers, l.router())
			}
		}
	}
	return merged(all).within(Period(d.read)) / billing.Step, routers
}
