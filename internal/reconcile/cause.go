package reconcile

import (
	"math"

	"github.com/weirflow/weir/schemas"
)

// pooled is the sum of the sides that are sampled themselves, which show what holds for the whole exporter.
type pooled struct {
	Side
	samples   float64
	ports     int
	uniform   bool // nearly all of their traffic has the pool's ratio
	someAgree bool
}

func (e *Exporter) pool() (c pooled) {
	var members []*Side
	ports := map[*Port]bool{}
	for p, s := range e.sides {
		if s.Sampled && s.Flows.Packets > 0 && s.Octets > 0 && (s.Verdict == "" || s.Verdict == Agrees) {
			members, ports[p] = append(members, s), true
			c.Octets, c.Packets, c.FlowBytes, c.Flows.Packets = c.Octets+s.Octets, c.Packets+s.Packets, c.FlowBytes+s.FlowBytes, c.Flows.Packets+s.Flows.Packets
			c.samples, c.Seconds = c.samples+e.samples(s), max(c.Seconds, s.Seconds)
			c.someAgree = c.someAgree || s.Verdict == Agrees && s.Tolerance < 0.5
		}
	}
	var alike float64
	for _, s := range members {
		if near(s.Ratio(), c.Ratio(), s.Tolerance) {
			alike += s.Octets
		}
	}
	c.ports, c.uniform = len(ports), len(members) > 0 && alike >= 0.9*c.Octets && !c.someAgree
	return c
}

// explain names the cause of a side's difference.
func (e *Exporter) explain(p *Port, s *Side, common pooled) Verdict {
	if s.Flows.Packets == 0 {
		if p.Sides[0].Sampled || p.Sides[1].Sampled {
			return DirectionNotSampled
		}
		return PortNotSampled
	}
	ratio, evidence, samples := s.Ratio(), s, e.samples(s)
	shared := common.uniform && near(ratio, common.Ratio(), s.Tolerance)
	if shared {
		evidence, samples = &common.Side, common.samples
	}
	fitting, usual := fit(s.Rate, e.Loss, evidence, samples)
	withRate := func(v Verdict) Verdict {
		s.FittingRate = fitting
		return v
	}
	configured := e.RateSource == schemas.SamplingOverride.String() || e.RateSource == schemas.SamplingDefault.String()
	twice := ratio <= 2*(1+s.Tolerance)
	switch {
	case ratio > 1 && twice && shared && configured && s.Rate >= 2: // the operator's figure is the likelier mistake
		return withRate(WrongRate)
	case ratio > 1 && twice && (!shared || !usual || near(ratio, 2, s.Tolerance)):
		return DoubleSampling
	case ratio > 1:
		return withRate(WrongRate)
	case e.Loss > 0 && near(ratio, 1-e.Loss, s.Tolerance) || e.Loss >= (1-ratio)/2 && !usual:
		return ExportLoss
	case !s.Sampled && !shared: // its figure comes from the other ports' records, and some of those are lacking
		if p.Sides[0].Sampled || p.Sides[1].Sampled {
			return DirectionNotSampled
		}
		return PortNotSampled
	}
	// A rate scales packets and bytes alike, and is a round number. It is the same on most ports.
	scaled := evidence.Packets == 0 || near(evidence.Flows.Packets/evidence.Packets, evidence.Ratio(), 2*baseTolerance+noise(samples))
	if ratio < 0.3 && (scaled || shared) || scaled && shared && (usual || common.ports >= 3) {
		if e.RateSource == schemas.SamplingUnknown.String() {
			return withRate(MissingRate)
		}
		return withRate(WrongRate)
	}
	return NotIP
}

// fit returns the rate with which a side would agree. That is a usual one, if any is within the error.
func fit(rate, loss float64, s *Side, samples float64) (fitting uint32, usual bool) {
	exact := rate * (1 - loss) / s.Ratio()
	if rate == 0 || !(exact >= 0.5 && exact < math.MaxUint32/2) {
		return 0, false
	}
	best := math.Exp2(math.Round(math.Log2(exact)))
	decade := math.Pow(10, math.Floor(math.Log10(exact)))
	for _, digits := range []float64{1, 2, 2.5, 3, 4, 5, 6, 8, 10} {
		if r := math.Round(digits * decade); math.Abs(math.Log(r/exact)) < math.Abs(math.Log(best/exact)) {
			best = r
		}
	}
	if best >= 1 && best != rate && near(best, exact, baseTolerance+skew(s.Seconds)/3+noise(samples)/2) {
		return uint32(best), true
	}
	step := max(decade/100, 1)
	return uint32(max(math.Round(exact/step)*step, 1)), false
}
