package detection

import (
	"cmp"
	"math"
	"net/netip"
)

const (
	baselineFactor = 3         // a default threshold rises to this multiple of the baseline
	baselineRise   = 30 * 60   // seconds in which it covers most of the way up to a new rate
	baselineFall   = 4 * 86400 // and down, so that it keeps a daily peak
	maxBaselines   = 16_000
)

// targetName identifies a target across restarts.
type targetName struct {
	Name     string `json:"name"`
	Outbound bool   `json:"outbound,omitempty"`
}

func (t *target) name() targetName {
	if t.group != nil {
		return targetName{t.group.name, t.outbound}
	}
	return targetName{t.prefix.String(), t.outbound}
}

// storedRates is packets, then bits.
type storedRates [2]float32

func (s storedRates) rates() rates { return rates{float64(s[0]), float64(s[1])} }

func store(r rates) storedRates { return storedRates{float32(r.pps), float32(r.bps)} }

// baseline is a target's usual peak.
type baseline struct {
	Rates [total + 1]storedRates `json:"rates"`
	// Accepted is set once an attack has lasted long enough to count as normal. Only
	// then does the baseline raise a number that the operator gave.
	Accepted bool  `json:"accepted,omitempty"`
	Updated  int64 `json:"updated"`
}

func (t *target) configured() *configured {
	switch {
	case t.level == hostLevel:
		return t.zone.host
	case t.group != nil:
		return t.group.configured
	}
	return t.zone.prefix
}

func (t *target) defaults(c class) rates {
	if t.level == hostLevel {
		return classes[c].host
	}
	return classes[c].prefix
}

func (e *Engine) setThresholds(t *target) {
	pick := func(configured, standard, usual float64) float64 {
		if configured > 0 && (!t.baseline.Accepted || usual < configured/2) {
			return configured
		}
		return max(cmp.Or(configured, standard), baselineFactor*usual)
	}
	for c := range total + 1 {
		g, standard, usual := t.configured().of(c), t.defaults(c), t.baseline.Rates[c].rates()
		t.threshold[c] = rates{pick(g.pps, standard.pps, usual.pps), pick(g.bps, standard.bps, usual.bps)}
	}
	for c := range total {
		t.inverse[c] = t.threshold[c].atMost(t.threshold[total]).inverse()
	}
}

// relearning is where an attack has become normal traffic.
type relearning struct {
	prefix   netip.Prefix
	outbound bool
	until    int64
}

// learnStart takes a target's first seconds as its baseline, unless they look like a flood.
func (e *Engine) learnStart(t *target, p *profile) {
	until, accepted := t.startUntil, false
	for _, r := range e.relearning {
		if r.outbound == t.outbound && (r.prefix.Overlaps(t.prefix) || t.contains(r.prefix.Addr())) {
			until, accepted = max(until, r.until), true
		}
	}
	end := e.index(until)
	if end <= 0 {
		return
	}
	all, learned := p.traffic[total].peak(windows[0], 0, end), e.baselines[t.name()]
	for c := range total + 1 {
		first := p.traffic[c].peak(windows[0], 0, end)
		if accepted || first.pps <= classes[c].startShare*all.pps || !first.exceeds(t.defaults(c).times(classes[c].startFactor)) {
			learned.Rates[c] = store(first.atLeast(learned.Rates[c].rates()))
		}
	}
	learned.Accepted = learned.Accepted || accepted
	t.baseline = learned
	e.setThresholds(t)
}

// closeStart settles what a target has learned from its first seconds, now that it is
// attacked. If the attack began in them, its classes were not normal.
func (e *Engine) closeStart(t *target, x excess) {
	if b, earlier := &t.baseline, e.baselines[t.name()]; x.first < t.startUntil {
		var rest rates
		for c := range total {
			if x.classes.has(c) {
				b.Rates[c] = earlier.Rates[c]
			}
			rest = rest.plus(b.Rates[c].rates())
		}
		b.Rates[total] = store(rest.atMost(b.Rates[total].rates()))
	}
	t.startUntil = 0
	e.setThresholds(t)
	e.remember(t)
}

// learn moves the baseline of a target that is not under attack towards its recent peak.
func (e *Engine) learn(t *target, p *profile) {
	elapsed := float64(min(e.now-t.evaluated, 2*sweepInterval))
	if elapsed < sweepInterval/2 {
		return
	}
	b := &t.baseline
	away := float64(max(e.now-cmp.Or(b.Updated, e.now), 0))
	toward := func(old, now float64) float64 {
		if now > old {
			return old + (now-old)*elapsed/baselineRise
		}
		return now + (old-now)*math.Exp(-away/baselineFall)
	}
	for c := range total + 1 {
		old, now := b.Rates[c].rates(), rates{}
		if c == total || p.present.has(c) {
			now = p.traffic[c].peak(16, e.index(t.judgeFrom), span)
		}
		b.Rates[c] = store(rates{toward(old.pps, now.pps), toward(old.bps, now.bps)})
	}
	t.evaluated = e.now
	e.setThresholds(t)
	e.remember(t)
}

// remember keeps a baseline beyond its target's tracking, if it is near to raising a threshold.
func (e *Engine) remember(t *target) {
	b := &t.baseline
	matters := b.Accepted
	for c := range total + 1 {
		matters = matters || b.Rates[c].rates().times(2*baselineFactor).exceeds(t.defaults(c))
	}
	b.Updated = e.now
	if _, known := e.baselines[t.name()]; !matters {
		delete(e.baselines, t.name())
	} else if known || e.roomForBaseline() {
		e.baselines[t.name()] = *b
	}
}

// roomForBaseline drops one that has not been used for a day, if there are too many.
func (e *Engine) roomForBaseline() bool {
	tries := 0
	for name, b := range e.baselines {
		if tries++; len(e.baselines) < maxBaselines || tries > 16 {
			break
		}
		if e.now-b.Updated > 86400 {
			delete(e.baselines, name)
		}
	}
	return len(e.baselines) < maxBaselines
}
