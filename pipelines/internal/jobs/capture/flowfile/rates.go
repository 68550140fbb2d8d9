package flowfile

import (
	"math/bits"
	"net/netip"
	"slices"
)

// nfdump says that a flow was sampled, but not at which rate. It has multiplied
// the counters by that, so the rate divides them all. Whichever divisor is taken,
// counters times rate give nfdump's figures exactly.

const (
	maxRate   = 1 << 24 // the highest that the decoder accepts
	maxGroups = 1 << 20
	// With this many packet sizes, a group's common divisor is not chance.
	enoughSizes = 8
)

// group is flows that one sampler is likely to have picked, at one rate.
type group struct {
	exporter  netip.Addr
	input     uint32
	direction uint8
	ipv6      bool
	hour      int32
}

type sample struct {
	group
	divisor    uint64 // the greatest of its counters; 0 if they are all 0
	packetSize uint64
}

type evidence struct {
	divisor uint64
	least   uint64 // of the flows' own divisors. Above divisor, it shows a mix of rates.
	sizes   uint64 // a bit for each packet size, by its hash
}

func (e evidence) isSure() bool {
	return e.divisor == e.least && e.divisor <= maxRate && bits.OnesCount64(e.sizes) >= enoughSizes
}

type rates struct {
	groups   map[group]evidence
	divisors map[netip.Addr]uint64   // of all flows of an exporter
	sure     map[netip.Addr][]uint64 // the rates of its groups, highest first; nil until they are needed
}

func newRates() rates { return rates{groups: map[group]evidence{}, divisors: map[netip.Addr]uint64{}} }

func (r *rates) add(s sample) {
	if s.divisor == 0 {
		return
	}
	if _, known := r.divisors[s.exporter]; known || len(r.divisors) < maxGroups {
		r.divisors[s.exporter] = gcd(r.divisors[s.exporter], s.divisor)
	}
	e, known := r.groups[s.group]
	if !known && len(r.groups) == maxGroups {
		return
	} else if !known || s.divisor < e.least {
		e.least = s.divisor
	}
	e.divisor, e.sizes = gcd(e.divisor, s.divisor), e.sizes|1<<(s.packetSize*0x9e3779b97f4a7c15>>58)
	r.groups[s.group], r.sure = e, nil
}

// of returns a flow's rate: its group's if that is sure, or else one that its exporter is
// known or configured to use, or else the greatest that fits all flows of the exporter.
func (r *rates) of(s sample, configured func(netip.Addr) uint32) uint32 {
	fits := func(rate, divisor uint64) bool { return rate != 0 && rate <= maxRate && divisor%rate == 0 }
	e := r.groups[s.group]
	if e.isSure() && fits(e.divisor, s.divisor) {
		return uint32(e.divisor)
	}
	for _, divisor := range [...]uint64{gcd(e.divisor, s.divisor), s.divisor} {
		for _, rate := range r.sureRates(s.exporter) {
			if fits(rate, divisor) {
				return uint32(rate)
			}
		}
	}
	if configured != nil {
		if rate := configured(s.exporter); fits(uint64(rate), s.divisor) {
			return rate
		}
	}
	if rate := r.divisors[s.exporter]; fits(rate, s.divisor) {
		return uint32(rate)
	}
	return 1
}

func (r *rates) sureRates(exporter netip.Addr) []uint64 {
	if r.sure == nil {
		r.sure = map[netip.Addr][]uint64{}
		for g, e := range r.groups {
			if e.isSure() {
				r.sure[g.exporter] = append(r.sure[g.exporter], e.divisor)
			}
		}
		for addr, list := range r.sure {
			slices.Sort(list)
			slices.Reverse(list)
			r.sure[addr] = slices.Compact(list)
		}
	}
	return r.sure[exporter]
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
