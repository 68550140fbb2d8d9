package index

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/gaissmai/bart"

	"github.com/weirflow/weir/internal/sim/routegen"
)

func TestIndexChainsAgreeWithBart(t *testing.T) {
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

func TestAddEachTellsNeighboursApart(t *testing.T) {
	// The same bits in both families and at two lengths, so that a guess at the next id is nearly right.
	var all []Entry
	for n := range uint64(50) {
		for _, bits := range []int{8, 9} {
			all = append(all, Entry{Key: Key{Hi: n << 56}, Bits: bits}, Entry{Key: Key{Hi: n << 56, V6: true}, Bits: bits})
		}
	}
	rng, x := rand.New(rand.NewPCG(2, 2)), New(MaxPrefixes)
	x.AddEach(slices.Clone(all))
	for range 20 {
		some := slices.DeleteFunc(slices.Clone(all), func(Entry) bool { return rng.IntN(3) == 0 })
		x.AddEach(some)
		for _, e := range some {
			if want := x.Load().Find(e.Key, e.Bits); e.Ref != want || want == 0 {
				t.Fatalf("%v is %x, want %x", e.Key.Prefix(e.Bits), e.Ref, want)
			}
		}
	}
	if x.Len() != len(all) {
		t.Errorf("%d prefixes, want %d", x.Len(), len(all))
	}
}
