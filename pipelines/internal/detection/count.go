package detection

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

// record is a flow, as it counts for one of its ends.
type record struct {
	flow     *schemas.Flow
	outbound bool
	port     *port
	class    class
	dropped  bool
	sampling float64
	volume   rates
	rate     rates
	in       interval
	seconds  float64
	delay    float64
	fresh    bool // it came in real time

	hash    uint64
	probed  bool
	matches []match
}

// Add takes flows whose start and end are by the collector's clock.
func (e *Engine) Add(flows []schemas.Flow) {
	var x *exporter
	for i := range flows {
		f := &flows[i]
		dst, _ := e.plan.zones.Lookup(f.DstAddr)
		src, _ := e.plan.zones.Lookup(f.SrcAddr)
		if dst == nil && src == nil || f.Packets == 0 && f.IPBytes == 0 {
			continue
		}
		if x == nil || x.id.Addr != f.Exporter || x.id.Site != f.Site {
			if x = e.exporterOf(f.Site, f.Exporter); x == nil {
				e.stats.Untracked++
				continue
			}
		}
		e.stats.Flows++
		r := record{flow: f}
		e.read(x, &r)
		if dst != nil && !dst.ignore {
			e.count(&r, dst, f.DstAddr)
		}
		if r.outbound = true; src != nil && !src.ignore {
			e.count(&r, src, f.SrcAddr)
		}
	}
}

func (e *Engine) read(x *exporter, r *record) {
	f := r.flow
	if x.lastSeen = e.now; f.Proto == protoTCP && f.Fragment == 0 {
		x.portless = f.SrcPort == 0 && f.DstPort == 0
	}
	r.port, r.class, r.dropped = e.portOf(x, f), classify(f, x.portless), f.ForwardingStatus>>6 == 2
	r.sampling = float64(max(f.SamplingRate, 1))
	packets := cmp.Or(f.Packets, f.IPBytes/1500+1) // some firewalls count only bytes
	r.volume = rates{float64(packets), 8 * float64(f.IPBytes)}.times(r.sampling)

	srcHi, srcLo := halves(f.SrcAddr)
	dstHi, dstLo := halves(f.DstAddr)
	r.hash = mix(mix(srcHi^e.conf.Seed, srcLo)+uint64(f.SrcPort)<<24+uint64(f.DstPort)<<8+uint64(f.Proto), mix(dstHi^e.conf.Seed, dstLo))

	// A second at least, so that it does not matter in which one a batch of samples lands.
	received, length := min(f.Time, e.clock), time.Second
	end := min(cmp.Or(f.FlowEnd, received), received)
	if f.FlowStart != 0 {
		length = max(length, f.FlowEnd.Sub(f.FlowStart))
	}
	untimed := packets >= longFlowPackets && r.volume.pps >= longFlowScaled && hasNoTimes(f)
	if untimed {
		length = e.sinceLastReport(r.hash, r.port.lane, usualActiveTimeout)
	}
	r.fresh = f.Time > e.freshAfter
	r.delay = min(received.Sub(end)+length, time.Hour).Seconds()
	if oldest := e.clock.Add(-span * 3 / 4 * time.Second); end < oldest {
		// It has no second of its own any more. Many such flows still give their mean rate.
		end, length = oldest.Add(span/2*time.Second), max(length, span/2*time.Second)
		r.fresh = false // the router itself had a backlog
	}
	r.seconds = length.Seconds()
	r.rate, r.in = r.volume.times(1/r.seconds), intervalOf(max(int64(end)-int64(length), 0), int64(end))

	if r.hash>>28%probeOneIn == 0 {
		r.probed, r.matches = true, e.probe(r.hash, r.port.lane, r.in)
		e.overlaps.note(r.port.lane, r.volume.pps, mix(dstHi, dstLo), r.matches, maxPairs)
	} else if untimed { // for its next report to find
		r.probed, r.matches = true, e.probe(r.hash, r.port.lane, r.in)
	}
}

// hasNoTimes reports whether a record's template lacks times, so that it has the collector's.
func hasNoTimes(f *schemas.Flow) bool {
	return (f.Type == schemas.NetFlow9 || f.Type == schemas.IPFIX) && f.FlowStart == f.Time && f.FlowEnd == f.Time
}

// count adds a flow to the targets of one of its ends.
func (e *Engine) count(r *record, z *zone, addr netip.Addr) {
	if len(e.carpets) > 0 {
		for _, t := range e.carpets[z.root] {
			if t.outbound == r.outbound && t.prefix.Contains(addr) {
				e.addTo(t, r, true)
				return
			}
		}
	}
	hi, lo := halves(addr)
	key := e.prefixKey(hi, lo, 0, r.outbound)
	c := e.screen.cell(key, e.now)
	host, isNew := e.find(c, key, z.host, hostLevel, r)
	if isNew {
		host = e.track(hostLevel, netip.PrefixFrom(addr, addr.BitLen()), nil, r.outbound)
	}
	warm := host != nil && e.addTo(host, r, false)
	if host != nil && host.incident != nil {
		return
	}
	e.normal.offer(r, c.flows, e.rng.Float64())

	if free := addr.BitLen() - z.blockBits; free > 0 {
		key = e.prefixKey(hi, lo, free, r.outbound)
		block, isNew := e.find(e.screen.cell(key, e.now), key, z.prefix, blockLevel, r)
		// A busy host's block is tracked too, to tell whether that host is one of many.
		if isNew || block == nil && host != nil && e.hasRoom() {
			block = e.track(blockLevel, netip.PrefixFrom(addr, z.blockBits).Masked(), nil, r.outbound)
		}
		if block != nil {
			warm = e.addTo(block, r, warm)
		}
	}
	for _, g := range z.groups {
		key = e.groupKey(g.hash, r.outbound)
		t, isNew := e.find(e.screen.cell(key, e.now), key, g.configured, groupLevel, r)
		if isNew {
			t = e.track(groupLevel, g.prefixes[0], g, r.outbound)
		}
		if t != nil {
			e.addTo(t, r, warm)
		}
	}
}

func (e *Engine) hasRoom() bool { return e.series < e.conf.Series && len(e.targets) < e.conf.Series/2 }

// find returns a tracked target, or else screens the flow and reports whether to track it.
func (e *Engine) find(c *cell, key uint64, g *configured, l level, r *record) (t *target, isNew bool) {
	if c.tracked > 0 {
		if t = e.targets[key]; t != nil {
			return t, false
		}
	}
	i := min(l, blockLevel)
	if e.lastConfigured[i] != g {
		e.lastConfigured[i], e.lastInverse[i] = g, &e.screenInverses(g)[i]
	}
	load := r.volume.load(e.lastInverse[i][r.class])
	if l == groupLevel { // there are few, and they matter most when the bar is high
		load *= e.screen.bar / baseBar
	}
	if !e.screen.passes(c, load, r) {
		return nil, false
	}
	if !e.hasRoom() {
		e.stats.Untracked++
		return nil, false
	}
	return nil, true
}

func (e *Engine) screenInverses(g *configured) *[2][total]rates {
	if e.inverses[g] == nil {
		host, prefix := target{level: hostLevel, zone: &zone{host: g}}, target{level: blockLevel, zone: &zone{prefix: g}}
		e.setThresholds(&host)
		e.setThresholds(&prefix)
		e.inverses[g] = &[2][total]rates{host.inverse, prefix.inverse}
	}
	return e.inverses[g]
}

// addTo reports whether the target is warm: near enough to its threshold to be sampled.
func (e *Engine) addTo(t *target, r *record, warm bool) bool {
	s := e.seriesOf(t, r.port.lane, r.class, r.dropped)
	if s == nil {
		e.stats.Untracked++
		return false
	}
	s.add(r.rate, r.in)
	s.packets, s.scaledPackets = s.packets+r.volume.pps, s.scaledPackets+r.volume.pps*r.sampling

	load := r.volume.load(t.inverse[r.class])
	raise := load / max(r.seconds, float64(windows[0]))
	if t.added += raise; r.fresh {
		t.fresh += raise
	}
	t.longestDelay, t.delays, t.loads = max(t.longestDelay, r.delay), t.delays+load*r.delay, t.loads+load
	if t.lastFlow != e.now {
		t.lastFlow, t.probes = e.now, 0
	}
	if until := max(r.port.exporter.firstSeen, t.protectedAt) + startSeconds; r.in.first < until {
		t.startUntil = max(t.startUntil, until)
		if r.seconds > span/2 && raise > 0.25 { // its first seconds may be gone
			t.startUntil = max(t.startUntil, r.in.last+1)
		}
	}

	pressure := t.pressure()
	if warm = warm || pressure >= samplePressure || t.incident != nil; warm && e.sampling(t) {
		t.samples.offer(r, load, 1-e.rng.Float64(), e.now)
	}
	if warm || pressure >= probePressure {
		s.nextHop.vote(r.flow.NextHop, r.volume.pps)
		if !r.probed && (t.probes < probesPerSecond || raise > 0.02) {
			t.probes++
			r.probed, r.matches = true, e.probe(r.hash, r.port.lane, r.in)
		}
		if r.probed {
			t.overlaps.note(r.port.lane, r.volume.pps, 0, r.matches, maxTargetPairs)
		}
	}
	// What a target learns from its first seconds holds only if they turn out to be normal.
	if pressure >= 1 && t.added >= 0.01 || t.added >= 0.1 && e.now <= t.startUntil {
		e.enqueue(t)
	}
	return warm
}
