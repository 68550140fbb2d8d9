package detection

import (
	"slices"

	"github.com/weirflow/weir/schemas"
)

var (
	// The operator means a configured threshold exactly, so it gets a smaller margin for sampling error.
	evidenceForConfigured = evidence{deviations: 1.8, samples: 20}
	evidenceForDefault    = evidence{deviations: 4, samples: 20}
	evidenceToContinue    = evidence{deviations: 0, samples: 8}
)

// profile is one target's recent traffic, each packet counted once.
type profile struct {
	present  classSet
	traffic  [total + 1]timeline
	dropped  [total]timeline
	packets  [total + 1]float64
	sampling [total + 1]float64
	lanes    [total][]*lane // in which it was counted
	found    []candidate
}

// measure returns a profile that is valid until the next call.
func (e *Engine) measure(t *target) *profile {
	p := &e.profile
	for c := range total {
		if p.present.has(c) {
			p.traffic[c], p.dropped[c] = timeline{}, timeline{}
		}
		p.lanes[c] = p.lanes[c][:0]
	}
	p.present, p.traffic[total], p.packets, p.sampling = 0, timeline{}, [total + 1]float64{}, [total + 1]float64{}
	for _, s := range t.series {
		p.present |= 1 << s.class
	}
	for c := range total {
		if p.present.has(c) {
			e.measureClass(t, c)
		}
	}
	for c := range total + 1 {
		p.sampling[c] = max(p.sampling[c]/max(p.packets[c], 1e-9), 1)
	}
	return p
}

func (e *Engine) measureClass(t *target, c class) {
	p := &e.profile
	p.found = p.found[:0]
	for _, s := range t.series {
		if s.class != c {
			continue
		}
		i := slices.IndexFunc(p.found, func(f candidate) bool { return f.lane == s.lane })
		if i < 0 {
			i, p.found = len(p.found), append(p.found, candidate{lane: s.lane})
		}
		p.found[i].packets += s.sum(nil, e.now)
		p.found[i].nextHop.vote(s.nextHop.addr, s.nextHop.lead)
	}
	p.lanes[c] = e.countOnce(t, p.found, p.lanes[c])
	for _, s := range t.series {
		if s.class != c || !slices.Contains(p.lanes[c], s.lane) {
			continue
		}
		packets := s.sum(&p.traffic[c], e.now)
		if s.dropped {
			s.sum(&p.dropped[c], e.now)
		}
		p.packets[c] += packets
		p.sampling[c] += packets * s.scaledPackets / max(s.packets, 1e-9)
	}
	for i, r := range &p.traffic[c] {
		p.traffic[total][i] = p.traffic[total][i].plus(r)
	}
	p.packets[total], p.sampling[total] = p.packets[total]+p.packets[c], p.sampling[total]+p.sampling[c]
}

// sum adds up some classes, and returns how many packets a sample of them stands for.
func (p *profile) sum(set classSet) (traffic, dropped timeline, sampling float64) {
	packets := 1e-9
	for c := range total {
		if (set & p.present).has(c) {
			for i := range span {
				traffic[i], dropped[i] = traffic[i].plus(p.traffic[c][i]), dropped[i].plus(p.dropped[c][i])
			}
			packets, sampling = packets+p.packets[c], sampling+p.packets[c]*p.sampling[c]
		}
	}
	return traffic, dropped, max(sampling/packets, 1)
}

// counted reports whether a sample is of some classes, and from a lane that counts.
func (p *profile) counted(set classSet) func(*sample) bool {
	return func(s *sample) bool {
		lanes := p.lanes[s.class]
		return set.has(s.class) && (slices.Contains(lanes, s.port.lane) || slices.Contains(lanes, s.port.lane.coarse))
	}
}

// index is a second's place in a timeline.
func (e *Engine) index(second int64) int { return int(max(second-e.now+span-1, -span)) }

func (e *Engine) second(index int) int64 { return e.now - span + 1 + int64(index) }

// excess is a time in which a target lay above a threshold.
type excess struct {
	first, last int64 // seconds
	classes     classSet
	threshold   rates
}

// findExcess tests each class, and the total, from a second on.
func (e *Engine) findExcess(t *target, p *profile, from int64) (x excess, found bool) {
	t.rate = 0
	x.first, x.threshold = e.now, unlimited
	for c := range total + 1 {
		if c < total && (!p.present.has(c) || classes[c].host == unlimited) {
			continue
		}
		rate := p.traffic[c].peak(windows[0], e.index(from), span).load(t.threshold[c].inverse())
		if t.rate = max(t.rate, rate); rate <= 1 {
			continue
		}
		need := evidenceForDefault
		if g := t.configured().of(c); g.pps == t.threshold[c].pps || g.bps == t.threshold[c].bps {
			need = evidenceForConfigured
		}
		first, last, crossed := p.traffic[c].crossing(t.threshold[c], p.sampling[c], need, e.index(from))
		if !crossed {
			continue
		}
		found, x.first, x.last = true, min(x.first, e.second(first)), max(x.last, e.second(last))
		if c < total {
			x.classes, x.threshold = x.classes|1<<c, x.threshold.atMost(t.threshold[c])
		} else if x.classes |= e.risen(t, p, first); x.threshold == unlimited {
			x.threshold = t.threshold[c]
		}
	}
	return x, found
}

// before is a target's usual rate in a class until a place in its timeline.
func before(t *target, p *profile, c class, index int) rates {
	return p.traffic[c].peak(8, 0, index-2).atLeast(t.baseline.Rates[c].rates())
}

// rise is by how much a class has grown since a place in the timeline.
func rise(t *target, p *profile, c class, index int) rates {
	return p.traffic[c].peak(windows[0], index, span).minus(before(t, p, c, index)).atLeast(rates{})
}

// risen returns the classes that have a good part in the rise of the total.
func (e *Engine) risen(t *target, p *profile, index int) (set classSet) {
	var loads [total]float64
	for c := range total {
		loads[c] = rise(t, p, c, index).load(t.threshold[total].inverse())
	}
	most := slices.Max(loads[:])
	for c := range total {
		if p.present.has(c) && loads[c] >= most/5 {
			set |= 1 << c
		}
	}
	return set
}

// suspicion is an excess that is not yet an attack.
type suspicion struct {
	excess
	at     schemas.Timestamp
	live   bool
	forced bool // by its many hosts or blocks, whatever its own thresholds say
}

// cameFresh reports whether most of what was added since the last call came in real time.
func (t *target) cameFresh() (fresh bool) {
	fresh, t.added, t.fresh = t.fresh > t.added/2, 0, 0
	return fresh
}

func (e *Engine) evaluate(t *target) {
	if t.incident != nil {
		return
	}
	p := e.measure(t)
	e.learnStart(t, p)
	x, found := e.findExcess(t, p, t.judgeFrom)
	fresh := t.cameFresh()
	switch {
	case found:
		e.suspect(t, suspicion{excess: x, live: fresh})
	case t.suspect == nil:
		e.learn(t, p)
	case !t.suspect.forced: // it was counted twice, or belongs to another attack
		t.suspect = nil
	}
}

func (e *Engine) suspect(t *target, s suspicion) {
	if s.at = e.clock; t.suspect == nil {
		e.suspects = append(e.suspects, t)
	} else {
		old := t.suspect
		s.at, s.live, s.forced = old.at, old.live, old.forced || s.forced
		if s.forced {
			s.first, s.last = min(s.first, old.first), max(s.last, old.last)
			s.classes, s.threshold = s.classes|old.classes, s.threshold.atMost(old.threshold)
		}
	}
	t.suspect = &s
}
