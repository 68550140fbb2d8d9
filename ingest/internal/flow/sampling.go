package flow

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/weirflow/weir/schemas"
)

// rateElements are those of which a record needs one to give a rate.
var rateElements = []uint16{34, 50, 305, 307, 310, 311, 396, 398}

// rateFields are the ways in which a record can give a sampling rate.
type rateFields struct {
	rate             uint64  // IE 34 or 50
	size, population uint64  // IE 309 and 310
	probability      []byte  // IE 311
	packets          float64 // IE 305 and 306, or by time 307 and 308
	flows            float64 // IE 396 and 397, or by time 398 and 399 (RFC 7014)
}

// systematic returns the rate of a sampler that takes an interval and then skips
// a space, or 0 if there is none.
func (w window) systematic(interval, space field) float64 {
	taken := float64(w.uint(interval))
	if taken == 0 || space.size == 0 {
		return taken // exporters that send it alone mean "one in so many"
	}
	return 1 + float64(w.uint(space))/taken
}

// inNetworkOrder repairs IE 34 as MikroTik's RouterOS writes it, with its bytes
// reversed. It does so only where that turns an impossible rate into a usual one.
func inNetworkOrder(rate uint64) uint64 {
	const maxUsualRate = 1_000_000
	if reversed := bits.ReverseBytes32(uint32(rate)); rate >= maxSamplingRate && rate <= math.MaxUint32 && reversed <= maxUsualRate {
		return uint64(reversed)
	}
	return rate
}

// isReversedMultiple reports whether IE 34 of a flow record is one of RouterOS's
// that inNetworkOrder misses, such as 1024. Reversed, a multiple of 256 is one of
// 65536, which large routers can be set to. Their records have no NAT fields.
func (p *plan) isReversedMultiple(rate uint64) bool {
	return rate&0xffff == 0 && p.hasNAT && p.element[sRate] == ieSamplingInterval && p.layout.slots[sRate].size == 4
}

// oneIn returns the rate, or 0 if the fields give none.
func (f rateFields) oneIn() uint32 {
	var rate float64
	switch {
	case f.rate != 0:
		rate = float64(f.rate)
	case f.population != 0:
		rate = float64(f.population) / float64(max(f.size, 1))
	case f.packets != 0:
		rate = f.packets
	case len(f.probability) == 8:
		rate = 1 / math.Float64frombits(be.Uint64(f.probability))
	case len(f.probability) == 4:
		rate = 1 / float64(math.Float32frombits(be.Uint32(f.probability)))
	}
	if math.IsNaN(rate) || math.IsInf(rate, 0) || rate < 1 {
		rate = f.flows
	} else if f.flows != 0 && f.rate == 0 { // flows are picked from those of the sampled packets
		rate *= f.flows
	}
	return uint32(math.Round(min(rate, math.MaxUint32)))
}

// scope is what the rate in an options record applies to.
type scope uint8

// The numbers are stored in snapshots.
const (
	scopeDomain scope = iota
	scopeSampler
	scopeTemplate
	scopeInterface
	scopeSequence
	scopeFilter // a selector that picks packets by their content, and so has the rate 1
)

type samplerKey struct {
	scope  scope
	domain uint32
	id     uint64
}

// samplers holds the rates from an exporter's options records.
type samplers struct {
	rates map[samplerKey]byPort[uint32]
	// sequences lists the selectors that a packet passes in turn (RFC 5476).
	sequences map[samplerKey]byPort[[]uint64]

	// Derived from each key's newest rate.
	all         tally
	bySampler   map[uint64]tally // across domains
	byInterface bool
}

type rateQuery struct {
	sampler     uint64
	sequence    uint64
	iface       uint32
	template    uint16
	hasSampler  bool
	hasSequence bool
}

func (s *samplers) set(key samplerKey, port uint16, rate uint32) {
	ports := s.rates[key]
	if len(ports) > 0 {
		s.count(key, ports[len(ports)-1].value, -1)
	}
	put(&s.rates, key, ports.with(port, rate))
	s.count(key, rate, 1)
}

func (s *samplers) count(key samplerKey, rate uint32, n int) {
	if key.scope == scopeFilter {
		return // its rate of 1 says nothing of the samplers' rates
	}
	s.all = s.all.add(rate, n)
	if key.scope == scopeSampler {
		put(&s.bySampler, key.id, s.bySampler[key.id].add(rate, n))
	}
	s.byInterface = s.byInterface || key.scope == scopeInterface
}

// find returns the rate of the narrowest scope that covers a flow, or 0. It is
// guessed if the flow names another sampler than those that have this rate.
func (s *samplers) find(from stream, q rateQuery) (rate uint32, guessed bool) {
	if len(s.rates) == 0 {
		return 0, false
	}
	in := func(scope scope, id uint64) uint32 { return s.rates[samplerKey{scope, from.domain, id}].get(from.port) }
	if q.hasSequence {
		rate = cmp.Or(s.ofSequence(from, q.sequence), in(scopeSequence, q.sequence))
	}
	if rate == 0 && q.hasSampler {
		rate = in(scopeSampler, q.sampler)
	}
	if rate == 0 && s.byInterface {
		rate = in(scopeInterface, uint64(q.iface))
	}
	if rate == 0 {
		rate = in(scopeTemplate, uint64(q.template))
	}
	if rate == 0 {
		rate = in(scopeDomain, 0)
	}
	// Cisco may send its samplers under another domain than its flows, or leave
	// the sampler out of the flows. A rate is used then if it is the only one.
	if rate == 0 && q.hasSampler {
		rate = s.bySampler[q.sampler].only()
	}
	if rate == 0 {
		return s.all.only(), len(s.bySampler) > 0 && (q.sampler != 0 || q.hasSequence)
	}
	return rate, false
}

// ofSequence multiplies the rates of a sequence's selectors. It returns 0 until all are known.
func (s *samplers) ofSequence(from stream, id uint64) uint32 {
	selectors := s.sequences[samplerKey{scopeSequence, from.domain, id}].get(from.port)
	if len(selectors) == 0 {
		return 0
	}
	product := uint64(1)
	for _, selector := range selectors {
		in := func(scope scope) uint32 { return s.rates[samplerKey{scope, from.domain, selector}].get(from.port) }
		product = min(product*uint64(cmp.Or(in(scopeSampler), in(scopeFilter))), math.MaxUint32)
	}
	return uint32(product)
}

// tally counts how many samplers have each rate.
type tally map[uint32]int

func (t tally) add(rate uint32, n int) tally {
	if t == nil {
		t = tally{}
	}
	if t[rate] += n; t[rate] == 0 {
		delete(t, rate)
	}
	return t
}

// only returns the one rate, or 0 if there are several or none.
func (t tally) only() (rate uint32) {
	if len(t) == 1 {
		for rate = range t {
			break
		}
	}
	return rate
}

// readRate reports whether options records are expected to bring a better rate.
func (r *recordReader) readRate(f *schemas.Flow, w window) (expected bool) {
	s := &r.l.slots
	if r.t.hasRate {
		f.SamplingSource = schemas.SamplingRecord
		rate := w.uint(s[sRate])
		if r.t.isReversedMultiple(rate) {
			rate = uint64(bits.ReverseBytes32(uint32(rate)))
		}
		if rate != 0 && rate < maxSamplingRate { // a fast path for what oneIn would return
			f.SamplingRate = uint32(rate)
			return false
		}
		if r.t.element[sRate] == ieSamplingInterval {
			rate = inNetworkOrder(rate)
		}
		f.SamplingRate = rateFields{
			rate: rate, size: w.uint(s[sSampleSize]), population: w.uint(s[sPopulation]), probability: w.bytes(s[sProbability]),
			packets: w.systematic(s[sInterval], s[sSpace]), flows: w.systematic(s[sFlowInterval], s[sFlowSpace]),
		}.oneIn()
		if f.SamplingRate != 0 || r.m.imported && r.m.domain == schemas.ConvertedDomain {
			return false
		}
	}
	m := r.m
	q := rateQuery{template: r.id, hasSampler: s[sSampler].size != 0, sampler: w.uint(s[sSampler])}
	if s[sSequence].size != 0 {
		q.hasSequence, q.sequence = true, w.uint(s[sSequence])
	}
	if m.owner.samplers.byInterface {
		if q.iface = f.InIf; f.Direction == schemas.Egress {
			q.iface = f.OutIf
		}
	}
	if q != r.query || m.owner != r.rateOwner {
		r.query, r.rateOwner = q, m.owner
		r.rate, r.rateExpected = m.optionsRate(q)
	}
	f.SamplingRate, f.SamplingSource = r.rate, schemas.SamplingOptions
	return r.rateExpected
}
