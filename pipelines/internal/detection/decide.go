package detection

import (
	"cmp"
	"slices"
	"time"
)

const (
	// settleTime is how long a prefix's excess is watched, to see how far it reaches.
	settleTime = time.Second
	// manyVictims hosts of a block, or blocks of a network, are one attack.
	manyVictims = 8
	maxAttacks  = 1000 // under way
)

// decide turns suspicions into attacks: hosts first, since their traffic then
// leaves the prefixes around them.
func (e *Engine) decide() {
	if len(e.suspects) == 0 {
		return
	}
	for l := hostLevel; l <= groupLevel; l++ {
		due := slices.DeleteFunc(slices.Clone(e.suspects), func(t *target) bool { return t.level != l || t.suspect == nil })
		slices.SortStableFunc(due, func(a, b *target) int { return cmp.Compare(b.rate, a.rate) })
		victims := e.countVictims(due)
		for _, t := range due {
			if t.suspect != nil && e.settled(t) {
				e.decideOn(t, victims)
			}
		}
	}
	listed := map[*target]bool{}
	e.suspects = slices.DeleteFunc(e.suspects, func(t *target) (gone bool) {
		gone, listed[t] = t.suspect == nil || listed[t], true
		return gone
	})
}

const backscatter = classSet(1<<tcpFlags | 1<<icmp)

func (e *Engine) settled(t *target) bool {
	atOnce := t.level == hostLevel && (!t.outbound || t.suspect.classes&^backscatter != 0)
	return atOnce || e.clock.Sub(t.suspect.at) >= settleTime
}

// parent returns the block of a host or the network of a block, if that is tracked.
func (e *Engine) parent(t *target) *target {
	if around := e.around(t); len(around) > 0 && around[0].prefix.Bits() < t.prefix.Bits() && around[0].contains(t.prefix.Addr()) {
		return around[0]
	}
	return nil
}

// countVictims returns how many suspects of one level, and hosts under attack, each parent has.
func (e *Engine) countVictims(suspects []*target) map[*target]int {
	victims := map[*target]int{}
	for _, t := range suspects {
		victims[e.parent(t)]++
	}
	if len(suspects) > 0 && suspects[0].level == hostLevel {
		for _, in := range e.incidents {
			if in.target.level == hostLevel {
				victims[e.parent(in.target)]++
			}
		}
	}
	return victims
}

func (e *Engine) decideOn(t *target, victims map[*target]int) {
	if t.level != hostLevel {
		if e.evaluate(t); t.suspect == nil {
			return
		}
	}
	s := *t.suspect
	t.suspect = nil
	if e.explained(t, s) {
		t.judgeFrom = s.last + 1
		return
	}
	if parent := e.parent(t); parent != nil && t.level != groupLevel {
		switch risen, usual, own := e.compare(t, parent, s); {
		// A busy block's ups and downs prove nothing.
		case victims[parent] >= manyVictims, risen > (manyVictims-2)*own && risen >= usual:
			s.forced = true
			e.suspect(parent, s)
			return
		// What the block has taken for usual may be the attack. Its other hosts will tell.
		case s.first < parent.startUntil && risen+usual > (manyVictims-2)*own && e.clock.Sub(s.at) < settleTime:
			t.suspect = &s
			return
		}
	}
	if len(e.incidents) >= maxAttacks {
		e.stats.Unrecorded++
		t.judgeFrom = s.last + 1
		return
	}
	if t.level == hostLevel {
		e.subtractFromParents(t)
		e.open(t, s)
	} else if !e.openSpread(t, s) {
		t.judgeFrom = s.last + 1
	}
}

// explained reports whether an excess is part of an attack that is known: one on a
// prefix around it, or one that it answers, as a victim of SYNs does with resets.
func (e *Engine) explained(t *target, s suspicion) bool {
	return slices.ContainsFunc(e.incidents, func(in *incident) bool {
		known := in.target
		if known.outbound == t.outbound {
			return known.level == carpetLevel && covers(known.prefix, t.prefix) && (t.group == nil || len(t.group.prefixes) == 1)
		}
		return t.outbound && s.classes&^backscatter == 0 && known.prefix.Overlaps(t.prefix)
	})
}

// compare returns the rise of a suspect host's block, its usual rate, and the host's
// rate, in packets a second. For any other suspect, they are zero.
func (e *Engine) compare(t, block *target, s suspicion) (risen, usual, own float64) {
	if t.level != hostLevel {
		return 0, 0, 0
	}
	index := e.index(s.first)
	traffic, _, _ := e.measure(t).sum(s.classes)
	up, before := growth(block, e.measure(block), s.classes, index)
	return up.pps, before.pps, traffic.peak(windows[0], index, span).pps
}

// growth is the rise of some classes since a place in the timeline, and their rate before.
func growth(t *target, p *profile, set classSet, index int) (risen, usual rates) {
	for c := range total {
		if set.has(c) {
			risen, usual = risen.plus(rise(t, p, c, index)), usual.plus(before(t, p, c, index))
		}
	}
	return risen, usual
}
