package flat

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

// randomAddr draws from few byte values, so that prefixes nest, touch, and reach both ends of a family.
func randomAddr(rng *rand.Rand) netip.Addr {
	b := make([]byte, []int{4, 16}[rng.IntN(2)])
	fill := []byte{0, 255}[rng.IntN(2)]
	for i := range b {
		if b[i] = fill; rng.IntN(len(b)) < 2 {
			b[i] = []byte{0, 1, 2, 128, 254, 255}[rng.IntN(6)]
		}
	}
	addr, _ := netip.AddrFromSlice(b)
	return addr
}

type model map[netip.Prefix]uint32

func randomModel(rng *rand.Rand) (model, Steps) {
	m := model{}
	var prefixes []netip.Prefix
	for range rng.IntN(200) {
		addr := randomAddr(rng)
		prefix, _ := addr.Prefix(addr.BitLen() - rng.IntN(1+rng.IntN(addr.BitLen()+1)))
		m[prefix] = rng.Uint32N(5)
		prefixes = append(prefixes, prefix)
	}
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	var b Builder
	for _, prefix := range prefixes {
		b.Add(prefix, m[prefix])
	}
	return m, b.Steps()
}

func (m model) lookup(addr netip.Addr) uint32 {
	for bits := addr.BitLen(); bits >= 0; bits-- {
		if value, ok := m[netip.PrefixFrom(addr, bits).Masked()]; ok {
			return value
		}
	}
	return 0
}

func TestIndexAgreesWithLongestMatch(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		first, a := randomModel(rng)
		second, b := randomModel(rng)
		index := NewIndex(Combine(a, b, func(x, y uint32) uint32 { return 10*x + y }))
		var batch Batch
		addrs := make([]netip.Addr, 300) // the first stays invalid
		for i := 1; i < len(addrs); i++ {
			addrs[i] = randomAddr(rng)
		}
		for i, addr := range addrs {
			batch.Add(addr, i)
		}
		got := make([]uint32, len(addrs))
		index.Lookup(&batch, got)
		for i, addr := range addrs {
			if want := 10*first.lookup(addr) + second.lookup(addr); got[i] != want {
				t.Fatalf("seed %d: %v has %d, want %d", seed, addr, got[i], want)
			}
		}
	}
}
