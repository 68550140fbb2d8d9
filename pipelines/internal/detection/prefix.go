package detection

import (
	"net/netip"
	"slices"
)

// indexAround returns which of some sorted, disjoint prefixes covers another, or -1.
func indexAround(sorted []netip.Prefix, prefix netip.Prefix) int {
	i, exact := slices.BinarySearchFunc(sorted, prefix, netip.Prefix.Compare)
	if !exact {
		i--
	}
	if i < 0 || !covers(sorted[i], prefix) {
		return -1
	}
	return i
}

func covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func widen(p netip.Prefix, bits int) netip.Prefix {
	return netip.PrefixFrom(p.Addr(), max(bits, 0)).Masked()
}

// cover returns the longest prefix that holds two of one family.
func cover(a, b netip.Prefix) netip.Prefix {
	for !covers(a, b) && a.Bits() > 0 {
		a = widen(a, a.Bits()-1)
	}
	return a
}

// aggregate sorts prefixes, drops those within others, and joins halves.
func aggregate(prefixes []netip.Prefix) (joined []netip.Prefix) {
	for _, p := range slices.SortedFunc(slices.Values(prefixes), netip.Prefix.Compare) {
		if len(joined) > 0 && covers(joined[len(joined)-1], p) {
			continue
		}
		for n := len(joined); n > 0 && joined[n-1].Bits() == p.Bits() && widen(joined[n-1], p.Bits()-1) == widen(p, p.Bits()-1); n-- {
			p, joined = widen(p, p.Bits()-1), joined[:n-1]
		}
		joined = append(joined, p)
	}
	return joined
}

// nthPrefix counts the prefixes of a length within another.
func nthPrefix(within netip.Prefix, bits, n int) netip.Prefix {
	b := within.Addr().AsSlice()
	for bit := bits - 1; n > 0; bit, n = bit-1, n>>1 {
		b[bit/8] |= byte(n&1) << (7 - bit%8)
	}
	addr, _ := netip.AddrFromSlice(b)
	return netip.PrefixFrom(addr, bits)
}
