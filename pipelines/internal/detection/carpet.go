package detection

import (
	"net/netip"
	"slices"

	"github.com/weirflow/weir/internal/attack"
)

// outsideShare is the share of an attack that its prefix may leave out.
const outsideShare = 0.06

// openSpread opens an attack on the part of a prefix or customer that is hit. It
// reports false if that is for a smaller target's own thresholds to judge.
func (e *Engine) openSpread(t *target, s suspicion) bool {
	p := e.measure(t)
	risen, usual := growth(t, p, s.classes, e.index(s.first))
	samples := t.samples.samples(p.counted(s.classes))
	if s.forced {
		s.threshold = s.threshold.plus(usual.times(1.5))
	} else if !spread(samples) {
		return false
	}
	background := usual.pps / max(usual.pps+risen.pps, 1)
	if s.first < t.startUntil {
		background = 0 // nothing is known of the time before
	}
	outside := min(outsideShare+background, 0.35)
	within := t.prefix
	if t.group != nil && len(t.group.prefixes) > 1 {
		var part float64
		if within, part = busiest(t.group.prefixes, samples); part < 1-outside {
			t.prefix, t.zone = within, e.plan.zoneOf(within)
			e.open(t, s)
			return true
		}
	}
	prefix := tightest(within, samples, outside)
	if t.level == blockLevel && s.forced {
		prefix = e.coverVictims(t, prefix)
	}
	block := e.plan.zoneOf(prefix).blockBits
	if !s.forced && (prefix.IsSingleIP() || within.Bits() < block && prefix.Bits() >= block) {
		return false
	}
	sources := []*target{t}
	if t.level == blockLevel && prefix == t.prefix {
		prefix, sources = e.grow(t, prefix, risen.pps, s.excess, sources)
	}
	e.openCarpet(prefix, sources, s)
	return true
}

// spread reports whether there are samples, and no host has half of their packets.
func spread(samples []sample) bool {
	hosts, all, most := map[[16]byte]float32{}, float32(0), float32(0)
	for _, s := range samples {
		hosts[s.local] += s.packets
		all, most = all+s.packets, max(most, hosts[s.local])
	}
	return most < all/2
}

func packetsWithin(prefix netip.Prefix, samples []sample) (within, all float64) {
	for i := range samples {
		if all += float64(samples[i].packets); prefix.Contains(samples[i].addr()) {
			within += float64(samples[i].packets)
		}
	}
	return within, all
}

func busiest(prefixes []netip.Prefix, samples []sample) (best netip.Prefix, part float64) {
	best = prefixes[0]
	for _, prefix := range prefixes {
		if within, all := packetsWithin(prefix, samples); within > part*all {
			best, part = prefix, within/all
		}
	}
	return best, part
}

// tightest returns the longest prefix within one that leaves out at most a share of the packets.
func tightest(within netip.Prefix, samples []sample, outside float64) netip.Prefix {
	for !within.IsSingleIP() {
		var both []netip.Prefix
		for i := 0; i < len(samples) && len(both) < 2; i++ {
			if half := netip.PrefixFrom(samples[i].addr(), within.Bits()+1).Masked(); covers(within, half) && !slices.Contains(both, half) {
				both = append(both, half)
			}
		}
		if len(both) == 0 {
			break
		}
		half, part := busiest(both, samples)
		if part < 1-outside {
			break
		}
		within = half
	}
	return within
}

// coverVictims widens a prefix to the hosts of a block that are under attack already.
func (e *Engine) coverVictims(block *target, prefix netip.Prefix) netip.Prefix {
	for _, in := range e.incidents {
		if t := in.target; t.level == hostLevel && t.outbound == block.outbound && block.contains(t.prefix.Addr()) {
			prefix = cover(prefix, t.prefix)
		}
	}
	return prefix
}

// grow widens a prefix of whole blocks for as long as half of the blocks that this
// adds have risen too, by a good part of perBlock packets a second.
func (e *Engine) grow(t *target, prefix netip.Prefix, perBlock float64, x excess, sources []*target) (netip.Prefix, []*target) {
	root, bits := e.plan.roots[t.zone.root], t.zone.blockBits
	for prefix.Bits() > root.Bits() && bits-prefix.Bits() < 12 {
		wider := widen(prefix, prefix.Bits()-1)
		var added []*target
		for i := range 2 << (bits - prefix.Bits()) {
			candidate := nthPrefix(wider, bits, i)
			if block := e.targets[e.keyOf(candidate, t.outbound)]; block != nil && !covers(prefix, candidate) && e.joins(block, perBlock, x) {
				added = append(added, block)
			}
		}
		if 2*len(added) < 1<<(bits-prefix.Bits()) {
			break
		}
		prefix, sources = wider, append(sources, added...)
	}
	return prefix, sources
}

// joins reports whether a block has risen along with an attack.
func (e *Engine) joins(block *target, pps float64, x excess) bool {
	if block.level != blockLevel {
		return false
	}
	risen, usual := growth(block, e.measure(block), x.classes, e.index(x.first))
	return risen.pps >= pps/4 && risen.pps >= usual.pps
}

// openCarpet opens an attack on a prefix, with the past traffic of some targets.
// If one is under way right beside it or within it, that one widens instead.
func (e *Engine) openCarpet(prefix netip.Prefix, sources []*target, s suspicion) {
	first := sources[0]
	root := e.plan.rootOf(prefix)
	var t *target
	for _, known := range e.carpets[root] {
		both := cover(prefix, known.prefix)
		near := both.Bits() >= min(prefix.Bits(), known.prefix.Bits())-1 || both.Bits() >= known.zone.blockBits
		if known.outbound == first.outbound && (covers(prefix, known.prefix) || near && known.incident.classes&s.classes != 0) {
			if prefix = both; t == nil {
				t = known
			}
		}
	}
	isNew := t == nil
	if isNew {
		t = e.track(carpetLevel, prefix, nil, first.outbound)
		t.incident = &incident{} // for the reserve of memory
	}
	t.prefix, t.zone = prefix, e.plan.zoneOf(prefix)
	for _, source := range sources {
		t.startUntil = max(t.startUntil, source.startUntil)
		e.closeStart(source, s.excess)
		for c, r := range source.baseline.Rates {
			t.baseline.Rates[c] = store(t.baseline.Rates[c].rates().plus(r.rates()))
		}
		e.subtractFromParents(source)
		source.narrow(prefix, s.excess)
		e.move(source, t)
	}
	e.setThresholds(t)
	for _, in := range slices.Clone(e.incidents) {
		if inner := in.target; inner != t && inner.group == nil && inner.outbound == t.outbound && covers(prefix, inner.prefix) {
			e.update(in)
			e.move(inner, t)
			e.end(in, attack.EndMerged)
		}
	}
	if isNew {
		e.open(t, s)
	}
}

// widenCarpet lets an attack take in the rest of its block, or the blocks beside it.
func (e *Engine) widenCarpet(in *incident) {
	t, x := in.target, excess{first: max(in.first, e.now-span/2), classes: in.classes}
	spare := t.zone.blockBits - t.prefix.Bits()
	if spare >= 0 {
		if prefix, sources := e.grow(t, t.prefix, in.current.pps/float64(uint64(1)<<min(spare, 62)), x, nil); len(sources) > 0 {
			e.openCarpet(prefix, sources, suspicion{excess: x})
		}
		return
	}
	block := e.targets[e.keyOf(widen(t.prefix, t.zone.blockBits), t.outbound)]
	if block == nil || !e.joins(block, in.current.pps, x) {
		return
	}
	if samples := block.samples.samples(e.profile.counted(in.classes)); spread(samples) {
		e.openCarpet(tightest(block.prefix, samples, outsideShare), []*target{block}, suspicion{excess: x})
	}
}

// narrow scales a target's past traffic down to the part within a prefix, as its samples
// estimate that. The rest went to neighbours, and must not count in the attack's figures.
func (t *target) narrow(prefix netip.Prefix, x excess) {
	if covers(prefix, t.prefix) && (t.group == nil || len(t.group.prefixes) == 1) {
		return
	}
	var within, all [total]rates
	for _, s := range t.samples.samples(func(*sample) bool { return true }) {
		volume := rates{1, float64(max(s.size, 1))}.times(float64(s.packets))
		if all[s.class] = all[s.class].plus(volume); prefix.Contains(s.addr()) {
			within[s.class] = within[s.class].plus(volume)
		}
	}
	for _, s := range t.series {
		// Other classes have few samples. Their seconds before the attack are never
		// reported, and stay as they are, so that a poor estimate cannot look like a rise.
		from := x.first
		if x.classes.has(s.class) {
			from = 0
		}
		s.scale(within[s.class].scaled(all[s.class].atLeast(rates{1e-9, 1e-9}).inverse()), from)
	}
}
