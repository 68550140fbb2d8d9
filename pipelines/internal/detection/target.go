package detection

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
)

// level is what a target sums.
type level uint8

const (
	hostLevel   level = iota
	blockLevel        // a /24 or /48
	groupLevel        // a network or a customer
	carpetLevel       // the prefix of an attack, for as long as that lasts
)

const (
	// A target's pressure is its rate over its threshold, at most. These start more work.
	probePressure  = 0.2
	samplePressure = 0.45

	fineSeries = 48   // that a target has before further ports are summed by exporter
	mostSeries = 1024 // of one target
)

// target is a tracked host, prefix or customer, in one direction. The traffic of
// an attack counts in that attack's target alone, so that it raises no alarm for
// the prefixes around it or the hosts within it.
type target struct {
	key      uint64
	level    level
	outbound bool
	prefix   netip.Prefix // of a customer, the first
	group    *group
	zone     *zone

	keys   []uint64 // of the series
	series []*series

	baseline  baseline
	threshold [total + 1]rates
	inverse   [total]rates // of the lower of a class's threshold and the total's

	rate         float64 // over the threshold, when it was last evaluated
	added, fresh float64 // to that since then, at most; and the part that came in real time
	// How long routers held its flows back, in seconds: the longest, and for a mean by load.
	longestDelay, delays, loads float64

	since, lastFlow, evaluated int64
	judgeFrom                  int64 // the seconds before are dealt with
	startUntil                 int64 // the seconds before were there when a router was first heard
	protectedAt                int64 // if a change of the plan has added it
	queued                     bool
	probes                     int // in this second

	overlaps overlaps
	samples  reservoir
	suspect  *suspicion
	incident *incident
}

func (t *target) pressure() float64 { return t.rate + t.added }

func (t *target) contains(a netip.Addr) bool {
	if t.group != nil {
		return slices.ContainsFunc(t.group.prefixes, func(p netip.Prefix) bool { return p.Contains(a) })
	}
	return t.prefix.Contains(a)
}

// delay is how many seconds may pass before routers report the target's traffic.
func (t *target) delay() float64 { return min(t.longestDelay, 2*t.delays/max(t.loads, 1e-9)) }

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xd6e8feb86659fd93)
	hi, lo = bits.Mul64(hi^lo, 0xa0761d6478bd642f)
	return hi ^ lo
}

func halves(a netip.Addr) (hi, lo uint64) {
	b := a.As16()
	return binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])
}

// prefixKey hashes the prefix of an address, given how many of its last bits are free.
func (e *Engine) prefixKey(hi, lo uint64, free int, outbound bool) uint64 {
	if lo &^= 1<<min(free, 64) - 1; free > 64 {
		hi &^= 1<<(free-64) - 1
	}
	return e.groupKey(mix(hi^e.conf.Seed, lo+e.conf.Seed)+uint64(free), outbound)
}

func (e *Engine) groupKey(hash uint64, outbound bool) uint64 {
	if outbound {
		hash = ^hash
	}
	return mix(hash, e.conf.Seed)
}

func (e *Engine) keyOf(p netip.Prefix, outbound bool) uint64 {
	hi, lo := halves(p.Addr())
	return e.prefixKey(hi, lo, p.Addr().BitLen()-p.Bits(), outbound)
}

// track starts to keep a target's traffic.
func (e *Engine) track(l level, prefix netip.Prefix, g *group, outbound bool) *target {
	t := &target{level: l, outbound: outbound, prefix: prefix, group: g, zone: e.plan.zoneOf(prefix), since: e.now, lastFlow: e.now, evaluated: e.now}
	switch l {
	case carpetLevel:
		e.carpets[t.zone.root] = append(e.carpets[t.zone.root], t)
		e.setThresholds(t)
		return t
	case groupLevel:
		t.key = e.groupKey(g.hash, outbound)
	default:
		t.key = e.keyOf(prefix, outbound)
	}
	if old := e.targets[t.key]; old != nil {
		return old
	}
	if t.baseline = e.baselines[t.name()]; e.replanned != 0 && !e.earlier.has(t) {
		t.protectedAt = e.replanned
	}
	e.setThresholds(t)
	e.targets[t.key] = t
	e.screen.cell(t.key, e.now).tracked++
	return t
}

func (e *Engine) forget(t *target) {
	e.clearSeries(t)
	e.dropSamples(t)
	if t.suspect, t.queued = nil, false; t.level == carpetLevel {
		e.carpets[t.zone.root] = slices.DeleteFunc(e.carpets[t.zone.root], func(c *target) bool { return c == t })
	} else if e.targets[t.key] == t {
		delete(e.targets, t.key)
		e.screen.cell(t.key, e.now).tracked--
	}
}

func (e *Engine) clearSeries(t *target) {
	e.spare = append(e.spare, t.series...)
	e.series -= len(t.series)
	t.keys, t.series, t.rate, t.added, t.fresh = nil, nil, 0, 0, 0
}

func (e *Engine) dropSamples(t *target) {
	if t.samples.kept != nil {
		t.samples = reservoir{}
		e.reservoirs--
	}
}

// sampling reports whether a target has a reservoir, which it gets if there is room.
func (e *Engine) sampling(t *target) bool {
	if t.samples.kept == nil && (e.reservoirs < e.conf.Series/16 || t.pressure() >= 1 && e.reservoirs < e.conf.Series/12 || t.incident != nil) {
		t.samples = reservoir{kept: make([]keptSample, 0, reservoirSize/8), at: e.now}
		e.reservoirs++
	}
	return t.samples.kept != nil
}

func seriesKey(l *lane, c class, dropped bool) uint64 {
	key := uint64(l.id)<<8 | uint64(c)<<1
	if dropped {
		key++
	}
	return key
}

// findSeries returns nil if the target has none for the lane, or for its exporter.
func (t *target) findSeries(l *lane, c class, dropped bool) *series {
	i := slices.Index(t.keys, seriesKey(l, c, dropped))
	if i < 0 {
		i = slices.Index(t.keys, seriesKey(l.coarse, c, dropped))
	}
	if i < 0 {
		return nil
	}
	return t.series[i]
}

// seriesOf returns nil if there is no room. An attack may use a reserve.
func (e *Engine) seriesOf(t *target, l *lane, c class, dropped bool) *series {
	s := t.findSeries(l, c, dropped)
	if s != nil || len(t.series) >= mostSeries || e.series >= e.conf.Series && (t.incident == nil || e.series >= e.conf.Series*5/4) {
		return s
	}
	if len(t.series) >= fineSeries {
		l = l.coarse
	}
	if n := len(e.spare); n > 0 {
		s, e.spare = e.spare[n-1], e.spare[:n-1]
	} else {
		s = new(series)
	}
	*s = series{}
	s.lane, s.class, s.dropped = l, c, dropped
	t.keys, t.series = append(t.keys, seriesKey(l, c, dropped)), append(t.series, s)
	e.series++
	return s
}

// around returns the tracked targets that a target's traffic also counts in.
func (e *Engine) around(t *target) (found []*target) {
	add := func(key uint64) {
		if p := e.targets[key]; p != nil && p != t {
			found = append(found, p)
		}
	}
	if t.level == hostLevel {
		add(e.keyOf(widen(t.prefix, t.zone.blockBits), t.outbound))
	}
	for _, g := range t.zone.groups {
		add(e.groupKey(g.hash, t.outbound))
	}
	return found
}

// subtractFromParents takes a target's past traffic out of the targets around it.
func (e *Engine) subtractFromParents(t *target) {
	for _, outer := range e.around(t) {
		for _, s := range t.series {
			if from := outer.findSeries(s.lane, s.class, s.dropped); from != nil {
				from.merge(s, -1)
			}
		}
		outer.samples.kept = slices.DeleteFunc(outer.samples.kept, func(k keptSample) bool { return t.contains(k.addr()) })
		e.enqueue(outer)
	}
}

// move hands a target's past traffic to an attack's target.
func (e *Engine) move(from, to *target) {
	for _, s := range from.series {
		if into := e.seriesOf(to, s.lane, s.class, s.dropped); into != nil {
			into.merge(s, 1)
		}
	}
	if e.sampling(to) {
		to.samples.take(&from.samples, to.contains, e.now)
	}
	to.overlaps.merge(&from.overlaps)
	to.longestDelay, to.delays, to.loads = max(to.longestDelay, from.longestDelay), to.delays+from.delays, to.loads+from.loads
	to.since = min(to.since, from.since)
	e.clearSeries(from)
	from.suspect = nil
}
