package query

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func TestSourceRangesMatchASearchOfThePermits(t *testing.T) {
	addr := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, byte(n)}) }
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 1))
		var permits []permit
		for range rng.IntN(12) {
			from := rng.Int64N(8)
			permits = append(permits, permit{mapped(netip.PrefixFrom(addr(rng.IntN(256)), 24+rng.IntN(9)).Masked()), Period{from, from + 1 + rng.Int64N(3)}})
		}
		ranges := sourceRanges(slices.Clone(permits))
		for n := range 257 {
			source, at := netip.AddrFrom16(addr(0).As16()), rng.Int64N(10)
			for range n {
				source = source.Next()
			}
			holds := func(p Period) bool { return p.From <= at && at < p.To }
			var got bool
			for _, r := range ranges {
				if r.first.Compare(source) <= 0 {
					got = slices.ContainsFunc(r.during, holds)
				}
			}
			if want := slices.ContainsFunc(permits, func(p permit) bool { return p.prefix.Contains(source) && holds(p.during) }); got != want {
				t.Fatalf("seed %d: %v at %d is %v in %v", seed, source, at, got, ranges)
			}
		}
	}
}

func TestKeptBitsWidenOnlyWhatTruncationHides(t *testing.T) {
	kept := keptBits{true: 96 + 24}
	for prefix, want := range map[string]string{"20.0.0.16/28": "::ffff:20.0.0.0/120", "20.0.0.0/16": "::ffff:20.0.0.0/112", "2a00::1/128": "2a00::1/128"} {
		if got := kept.cut(netip.MustParsePrefix(prefix)).String(); got != want {
			t.Errorf("%s is cut to %s, want %s", prefix, got, want)
		}
	}
}
