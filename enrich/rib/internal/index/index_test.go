package index

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/gaissmai/bart"

	"github.com/weirflow/weir/internal/sim/routegen"
)

func TestChainsAgreeWithBart(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	x, oracle, refs := New(MaxPrefixes), new(bart.Lite), map[netip.Prefix]Ref{}
	known := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	near := func() netip.Addr { return routegen.RandomAddr(rng, known[rng.IntN(len(known))]) }
	for range 60 {
		for range 200 {
			a := near()
			p := netip.PrefixFrom(a, rng.IntN(a.BitLen()+1))
			ref := x.Add(KeyOf(a), p.Bits())
			p = p.Masked()
			if old, ok := refs[p]; ok && old != ref {
				t.Fatalf("%s has two numbers", p)
			}
			refs[p], known = ref, append(known, p)
			oracle.Insert(p)
		}
		trie, walks, addrs := x.Load(), make([]Walk, BatchSize), make([]netip.Addr, BatchSize)
		for i := range walks {
			addrs[i] = near()
			walks[i].Key = KeyOf(addrs[i])
		}
		trie.LongestEach(walks)
		for i, w := range walks {
			var got []netip.Prefix
			for r := w.Ref; r != 0; r = trie.Parent(r) {
				key, bits := trie.Prefix(r.ID())
				got = append(got, key.Prefix(bits))
			}
			want := slices.Collect(oracle.Supernets(netip.PrefixFrom(addrs[i], addrs[i].BitLen())))
			if !slices.Equal(got, want) || trie.Longest(w.Key, 128) != w.Ref {
				t.Fatalf("%s lies in %v, want %v", addrs[i], got, want)
			}
		}
	}
	if x.Len() != len(refs) {
		t.Errorf("%d prefixes, want %d", x.Len(), len(refs))
	}
}
