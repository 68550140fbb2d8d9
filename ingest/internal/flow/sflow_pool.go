package flow

import "math"

// poolKey names a data source among those of an exporter's agents.
type poolKey uint64

func sourceKey(agent uint64, source pair) poolKey {
	return poolKey(agent ^ uint64(source.kind)<<32 ^ uint64(source.value))
}

// sampleCounters are the counters in a flow sample's header.
type sampleCounters struct {
	sequence uint32
	rate     uint32
	pool     uint32 // packets that could have been sampled
	drops    uint32 // samples that the agent had no resources for
}

// samplePool follows a data source's counters.
type samplePool struct {
	base   sampleCounters // when the pool last moved; some agents read it only now and then
	latest uint32         // sequence number
}

// poolRate returns how many packets a sample stands for. That is its own rate,
// unless the agent has dropped samples since the last one.
func (d *Decoder) poolRate(e *exporter, key poolKey, now sampleCounters) uint32 {
	p := e.pools[key]
	if p == nil {
		put(&e.pools, key, &samplePool{now, now.sequence})
		d.charge(poolBytes)
		return now.rate
	}
	last := *p
	if p.latest = now.sequence; now.pool != last.base.pool || int32(now.sequence-last.latest) <= 0 {
		p.base = now
	}
	if now.drops == last.base.drops || now.pool == last.base.pool {
		return now.rate
	}
	// The counters wrap. One that goes back means a restart, or a late datagram.
	samples, packets, drops := int64(int32(now.sequence-last.latest)), int64(int32(now.pool-last.base.pool)), int64(int32(now.drops-last.base.drops))
	if samples <= 0 || packets <= 0 || drops <= 0 || now.rate != last.base.rate || now.rate == 0 {
		return now.rate
	}
	e.stats.DroppedSamples += uint64(drops)
	rate := float64(now.rate)
	uncounted := float64(packets) - rate*float64(last.latest-last.base.sequence)
	// Samples that were lost on the way keep their part of the pool, unless the
	// gap is there because the agent numbers the dropped ones too.
	if samples > drops && uncounted < rate*(float64(samples)+float64(drops)/2) {
		samples -= drops
	}
	shown := math.Round(uncounted / float64(samples))
	if shown <= rate || shown > maxSamplingRate {
		return now.rate
	}
	return uint32(shown)
}
