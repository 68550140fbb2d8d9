package flow_test

import (
	"math/rand/v2"
	"testing"
)

func pooled(source, sequence, pool, drops uint32) []byte {
	return tagged(1, words(sequence, source, 100, pool, drops, source, 2, 1), header(webFrame))
}

func TestSFlowRateFollowsPoolWhenSamplesAreDropped(t *testing.T) {
	for name, tc := range map[string][][4]uint32{ // sequence, pool, drops, and the rate that follows
		"drops, then none":         {{1, 100, 0, 100}, {2, 1100, 9, 1000}, {3, 1350, 9, 100}},
		"drops before the first":   {{50, 90_000, 850, 100}, {51, 90_100, 850, 100}},
		"counters that wrap":       {{1<<32 - 1, 1<<32 - 200, 1<<32 - 1, 100}, {0, 300, 3, 500}},
		"a restart":                {{900, 90_000, 5, 100}, {1, 100, 0, 100}, {2, 400, 2, 300}},
		"samples lost on the way":  {{1, 100, 0, 100}, {11, 5100, 40, 500}},
		"dropped ones numbered":    {{1, 100, 0, 100}, {11, 1100, 9, 1000}},
		"no pool":                  {{1, 0, 0, 100}, {2, 0, 9, 100}},
		"a pool read now and then": {{1, 100, 0, 100}, {2, 100, 0, 100}, {3, 100, 4, 100}, {4, 1100, 7, 800}},
		"a late datagram":          {{1, 100, 0, 100}, {3, 1100, 8, 500}, {2, 600, 4, 100}},
	} {
		t.Run(name, func(t *testing.T) {
			b := plain(t)
			for _, s := range tc {
				expect(t, b.send(sflow(pooled(7, s[0], s[1], s[2]), pooled(8, s[0], 100*s[0], 0))), has{"SamplingRate": s[3]}, has{"SamplingRate": 100})
				b = restarted(t, b)
			}
		})
	}
}

func TestSFlowTotalsHoldUnderRateLimit(t *testing.T) {
	rng, b := rand.New(rand.NewPCG(1, 0)), plain(t)
	var sequence, pool, drops, estimate uint32
	for range 20_000 {
		if pool += 1 + rng.Uint32N(199); sequence > 0 && rng.IntN(10) > 0 {
			drops++
			continue
		}
		sequence++
		estimate += b.send(sflow(pooled(7, sequence, pool, drops)))[0].SamplingRate
	}
	if reported := b.Exporters()[0].DroppedSamples; estimate < pool/100*99 || estimate > pool/100*101 || reported < uint64(drops)-100 {
		t.Errorf("the rates add up to %d of %d packets; %d of %d drops are reported", estimate, pool, reported, drops)
	}
}
