package detection

import "math"

// span is how many seconds of the past are kept. It holds a flow that was exported
// after the usual active and inactive timeouts.
const span = 128

// rates is packets and bits, usually of one second.
type rates struct{ pps, bps float64 }

func (r rates) plus(o rates) rates    { return rates{r.pps + o.pps, r.bps + o.bps} }
func (r rates) minus(o rates) rates   { return rates{r.pps - o.pps, r.bps - o.bps} }
func (r rates) times(f float64) rates { return rates{r.pps * f, r.bps * f} }
func (r rates) scaled(o rates) rates  { return rates{r.pps * o.pps, r.bps * o.bps} }
func (r rates) atLeast(o rates) rates { return rates{max(r.pps, o.pps), max(r.bps, o.bps)} }
func (r rates) atMost(o rates) rates  { return rates{min(r.pps, o.pps), min(r.bps, o.bps)} }
func (r rates) inverse() rates        { return rates{1 / r.pps, 1 / r.bps} }
func (r rates) exceeds(o rates) bool  { return r.pps > o.pps || r.bps > o.bps }

// load is r in multiples of a threshold, given the threshold's inverse.
func (r rates) load(inverse rates) float64 { return max(r.pps*inverse.pps, r.bps*inverse.bps) }

// series is one lane's traffic of one class, second by second. It holds differences,
// so that a flow of any duration takes four additions: a second's value is the sum
// of the steps from it to the newest.
type series struct {
	lane    *lane
	class   class
	dropped bool

	oldest, newest int64 // the Unix seconds outside of which it has nothing
	// Both fade. Their ratio is how many packets a sample stands for.
	packets, scaledPackets float64
	nextHop                majority
	steps                  [span]rates
}

// interval is a time in Unix seconds, and how far into its first and last second it lies.
type interval struct {
	first, last  int64
	after, until float64
}

func intervalOf(start, end int64) interval {
	return interval{start / 1e9, end / 1e9, float64(start%1e9) / 1e9, float64(end%1e9) / 1e9}
}

// extend makes room for some seconds.
func (s *series) extend(first, last int64) {
	if s.newest == 0 {
		s.oldest, s.newest = first, last
	}
	for second := max(s.newest, last-span) + 1; second <= last; second++ {
		s.steps[second&(span-1)] = rates{}
	}
	s.oldest, s.newest = min(s.oldest, first), max(s.newest, last)
}

// add takes a steady rate over a time.
func (s *series) add(r rates, in interval) {
	s.extend(in.first, in.last)
	s.step(in.last, r.times(in.until))
	s.step(in.last-1, r.times(1-in.until))
	s.step(in.first, r.times(-in.after))
	s.step(in.first-1, r.times(in.after-1))
}

// step adds to every second up to one.
func (s *series) step(second int64, r rates) {
	if second > s.newest-span {
		at := &s.steps[second&(span-1)]
		*at = at.plus(r)
	}
}

// scale multiplies the values from a second on.
func (s *series) scale(factor rates, from int64) {
	var removed rates
	for second := max(from, s.newest-span+1); second <= s.newest; second++ {
		at := &s.steps[second&(span-1)]
		kept := at.scaled(factor)
		*at, removed = kept, removed.plus(at.minus(kept))
	}
	s.step(from-1, removed)
}

// merge adds another series, times a sign.
func (s *series) merge(o *series, sign float64) {
	s.extend(o.oldest, o.newest)
	for second := o.newest - span + 1; second <= o.newest; second++ {
		s.step(second, o.steps[second&(span-1)].times(sign))
	}
	if sign > 0 {
		s.packets, s.scaledPackets = s.packets+o.packets, s.scaledPackets+o.scaledPackets
		s.nextHop.vote(o.nextHop.addr, o.nextHop.lead)
	}
}

// sum adds the values to a timeline that ends now, and returns their packets.
func (s *series) sum(into *timeline, now int64) (packets float64) {
	var pps, bps float64
	for second, first := s.newest, max(s.oldest, now-span+1); second >= first; second-- {
		step := &s.steps[second&(span-1)]
		if pps, bps = pps+step.pps, bps+step.bps; pps <= 1e-3 { // that is rounding, or what was taken out twice
			continue
		}
		if packets += pps; into != nil {
			at := &into[(second-now-1)&(span-1)]
			if at.pps += pps; bps > 0 {
				at.bps += bps
			}
		}
	}
	return packets
}

// timeline is the last seconds' traffic, the oldest first.
type timeline [span]rates

// peak returns the highest means over a width, among the windows within [from, to).
func (t *timeline) peak(width, from, to int) (highest rates) {
	from, to = max(from, 0), min(to, span)
	var sum rates
	for i := from; i < to; i++ {
		if sum = sum.plus(t[i]); i-width >= from {
			sum = sum.minus(t[i-width])
		}
		if sum.exceeds(highest) {
			highest = highest.atLeast(sum)
		}
	}
	return highest.times(1 / float64(width))
}

// windows are the widths over which a rate is judged. The short ones see a strong
// attack at once, and the long ones gather the samples to prove a weak one.
var windows = [...]int{2, 3, 4, 8, 16, 32}

// evidence is how sure a crossing must be.
type evidence struct {
	deviations float64 // of the sampling error, above the threshold
	samples    float64 // at least
}

// crossing returns the first and last second from an index on that lie above a
// threshold, within a window that does so beyond doubt.
func (t *timeline) crossing(threshold rates, sampling float64, need evidence, from int) (first, last int, found bool) {
	from, first, last = max(from, 0), span, -1
	for _, width := range windows {
		var sum rates
		for i := from; i < span; i++ {
			if sum = sum.plus(t[i]); i-width >= from {
				sum = sum.minus(t[i-width])
			}
			limit := threshold.times(float64(width))
			if !sum.exceeds(limit) {
				continue
			}
			if sampling > 1 {
				// At the threshold there would be fewer samples by this ratio.
				ratio := sum.load(limit.inverse())
				if sum.pps < need.samples*sampling*0.999 || ratio-1 < need.deviations*math.Sqrt((sampling-1)*ratio/sum.pps) {
					continue
				}
			}
			for j := max(i-width+1, from); j <= i; j++ {
				if t[j].exceeds(threshold) {
					first, last = min(first, j), max(last, j)
				}
			}
		}
	}
	return first, last, last >= 0
}
