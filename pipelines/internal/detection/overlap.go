package detection

import (
	"cmp"
	"math/bits"
	"net/netip"
	"slices"
	"time"
)

// Routers in series report the same flows at the same time, and routers side by
// side do not. So a sample of the flows is looked for in the other lanes. That is
// judged for each target, and also over all traffic, since two routers that sample
// a flood from random sources never pick the same packet.
const (
	probeOneIn      = 16 // of all flows, by their hash, so that every router picks the same
	probesPerSecond = 48 // more, for a target that is near its threshold
	probeSlack      = 1  // seconds by which two reports of a flow may miss each other

	targetOverlap = 0.1 // of the lesser lane's packets

	generalOverlap = 0.01
	generalHosts   = 12   // a flood alone teaches nothing about other targets
	generalSeconds = 6    // nor does the moment at which a route changes
	generalLasts   = 1800 // seconds

	maxPairs       = 1 << 16
	maxTargetPairs = 64
)

// sighting is where and when some routers reported one flow.
type sighting struct {
	tag   uint32
	where [3]struct{ lane, coarse, start, end uint32 }
}

// match is an earlier report of a flow in another lane.
type match struct {
	lane, coarse uint32
	part         float64 // of the flow's time that both cover
	second       uint32  // the last of those
}

// probe notes a flow's report, and returns the others.
func (e *Engine) probe(hash uint64, l *lane, in interval) []match {
	s, matches := e.sightingOf(hash), e.matches[:0]
	start, end, slot := uint32(in.first), uint32(in.last), 0
	for i, w := range s.where {
		if s.where[slot].lane != l.id && (w.lane == l.id || w.end < s.where[slot].end) {
			slot = i
		}
		if common := int64(min(end, w.end)) - int64(max(start, w.start)) + 1 + probeSlack; w.lane != l.id && w.lane != 0 && common > 0 {
			matches = append(matches, match{w.lane, w.coarse, min(float64(common)/float64(end-start+1), 1), min(end, w.end)})
		}
	}
	w := &s.where[slot]
	if w.lane == l.id && start <= w.end+probeSlack && w.start <= end+probeSlack {
		start, end = min(start, w.start), max(end, w.end)
	}
	w.lane, w.coarse, w.start, w.end = l.id, l.coarse.id, start, end
	return matches
}

// sinceLastReport returns how long ago a lane last reported a flow that was probed, up to a limit.
func (e *Engine) sinceLastReport(hash uint64, l *lane, limit time.Duration) time.Duration {
	s := e.sightingOf(hash)
	for _, w := range s.where {
		if w.lane == l.id {
			return min(time.Duration(max(e.now-int64(w.end), 1))*time.Second, limit)
		}
	}
	return limit
}

func (e *Engine) sightingOf(hash uint64) *sighting {
	s := &e.sightings[hash>>32&uint64(len(e.sightings)-1)]
	if s.tag != uint32(hash) {
		*s = sighting{tag: uint32(hash)}
	}
	return s
}

// majority finds the address that has most of some packets, by Boyer and Moore's vote.
type majority struct {
	addr netip.Addr
	lead float64
}

func (m *majority) vote(addr netip.Addr, packets float64) {
	if addr == m.addr {
		m.lead += packets
	} else if m.lead -= packets; m.lead < 0 {
		m.addr, m.lead = addr, -m.lead
	}
}

// overlaps is what probes have shown about pairs of lanes. Its sums fade.
type overlaps struct {
	probed map[uint32]float64 // packets, by lane
	pairs  map[[2]uint32]*overlap
}

type overlap struct {
	packets        float64
	hosts, seconds uint64 // a bit for each, by a hash
	provenUntil    int64
}

func pairOf(a, b uint32) [2]uint32 { return [2]uint32{min(a, b), max(a, b)} }

func (o *overlaps) note(l *lane, packets float64, host uint64, matches []match, limit int) {
	if o.probed == nil {
		o.probed, o.pairs = map[uint32]float64{}, map[[2]uint32]*overlap{}
	}
	if len(o.probed) >= 2*limit && o.probed[l.id] == 0 {
		return
	}
	if o.probed[l.id] += packets; l.coarse != l {
		o.probed[l.coarse.id] += packets
	}
	for _, m := range matches {
		pairs := []([2]uint32){pairOf(l.id, m.lane), pairOf(l.coarse.id, m.coarse)}
		for _, key := range slices.Compact(pairs) {
			p := o.pairs[key]
			if p == nil {
				if len(o.pairs) >= limit {
					continue
				}
				p = &overlap{}
				o.pairs[key] = p
			}
			p.packets += packets * m.part
			p.hosts, p.seconds = p.hosts|1<<(host%64), p.seconds|1<<(m.second%64)
		}
	}
}

// share is the part of the lesser lane's packets that the other has too.
func (o *overlaps) share(key [2]uint32) float64 {
	if p := o.pairs[key]; p != nil {
		return p.packets / max(min(o.probed[key[0]], o.probed[key[1]]), 1)
	}
	return 0
}

// proves reports whether two lanes are in series for traffic in general.
func (o *overlaps) proves(key [2]uint32, now int64) bool {
	p := o.pairs[key]
	if p != nil && bits.OnesCount64(p.hosts) >= generalHosts && bits.OnesCount64(p.seconds) >= generalSeconds && o.share(key) >= generalOverlap {
		p.provenUntil, p.hosts, p.seconds = now+generalLasts, 0, 0
	}
	return p != nil && now < p.provenUntil
}

func (o *overlaps) fade(factor float64, now int64) {
	for key, p := range o.pairs {
		proven := o.proves(key, now)
		if p.packets *= factor; !proven && o.share(key) < generalOverlap/10 {
			delete(o.pairs, key)
		}
	}
	for id := range o.probed {
		if o.probed[id] *= factor; o.probed[id] < 0.1 {
			delete(o.probed, id)
		}
	}
}

func (o *overlaps) merge(from *overlaps) {
	if o.probed == nil {
		o.probed, o.pairs = map[uint32]float64{}, map[[2]uint32]*overlap{}
	}
	for id, packets := range from.probed {
		o.probed[id] += packets
	}
	for key, p := range from.pairs {
		if o.pairs[key] == nil {
			o.pairs[key] = &overlap{}
		}
		o.pairs[key].packets += p.packets
	}
}

func (e *Engine) conflict(t *target, x, y *candidate) bool {
	a, b := x.lane, y.lane
	if twice, known := seenTwice(a, b, e.now); known {
		return twice
	}
	if x.feeds(y) || y.feeds(x) {
		return true
	}
	key := pairOf(a.id, b.id)
	if a.exporter != nil && a.inIf == anyPort || b.exporter != nil && b.inIf == anyPort {
		key = pairOf(a.coarse.id, b.coarse.id)
	}
	return t.overlaps.share(key) >= targetOverlap || e.overlaps.proves(key, e.now)
}

// candidate is a lane that has some of a target's traffic.
type candidate struct {
	lane      *lane
	packets   float64
	nextHop   majority
	arriving  float64 // the packets of the lanes that send to its router
	conflicts []int
}

// sendsTo reports whether the lane's router names another lane's as the next hop of the
// traffic. It does where routers export from the address that they peer from.
func (c *candidate) sendsTo(l *lane) bool {
	return l.exporter != nil && l.exporter != c.lane.exporter && c.nextHop.addr == l.exporter.id.Addr
}

// feeds reports whether the lane's packets arrive in another. The next hop alone does
// not say so, since that router may sample only its own external ports.
func (c *candidate) feeds(next *candidate) bool {
	alike := func(packets float64) bool { return min(packets, next.packets) >= 0.7*max(packets, next.packets) }
	return c.sendsTo(next.lane) && (alike(c.packets) || alike(next.arriving))
}

// countOnce picks lanes that share no packet and have as many as can be found. Any
// such choice is a lower bound of the traffic, and a cut through its paths is all of it.
func (e *Engine) countOnce(t *target, found []candidate, picked []*lane) []*lane {
	if len(found) == 1 {
		return append(picked, found[0].lane)
	}
	for i := range found {
		for j := range found {
			if found[j].sendsTo(found[i].lane) {
				found[i].arriving += found[j].packets
			}
		}
	}
	order := make([]int, len(found))
	for i := range found {
		order[i] = i
		for j := range i {
			if e.conflict(t, &found[i], &found[j]) {
				found[i].conflicts, found[j].conflicts = append(found[i].conflicts, j), append(found[j].conflicts, i)
			}
		}
	}
	// The heaviest first finds a core that all paths cross, and the least entangled first an edge.
	heaviest := func(i, j int) int { return cmp.Compare(found[j].packets, found[i].packets) }
	leastConflicting := func(i, j int) int { return cmp.Or(len(found[i].conflicts)-len(found[j].conflicts), heaviest(i, j)) }
	most := 0.0
	for _, first := range []func(i, j int) int{leastConflicting, heaviest} {
		slices.SortStableFunc(order, first)
		var lanes []*lane
		excluded, packets := make([]bool, len(found)), 0.0
		for _, i := range order {
			if !excluded[i] {
				lanes, packets = append(lanes, found[i].lane), packets+found[i].packets
				for _, j := range found[i].conflicts {
					excluded[j] = true
				}
			}
		}
		if packets > most*1.02 { // chance must not move the choice from the edge
			most, picked = packets, append(picked[:0], lanes...)
		}
	}
	return picked
}
