package query

import (
	"cmp"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"
)

// reservedSources are not to be seen as sources on the Internet (IANA's special-purpose
// registries). Each stands before those that hold it.
var reservedSources = []string{
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24",
	"192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
	"2001:2::/48", "2001:10::/28", "2001:db8::/32", "3fff::/20", "fc00::/7", "::/3", "4000::/2", "8000::/1",
}

// ordinarySources lie within the last of those: all IPv4, and NAT64's prefix.
var ordinarySources = []string{"0.0.0.0/0", "64:ff9b::/96"}

// reservedLength is SQL for the length of the reserved block that holds an address, or 0.
func reservedLength(addr string) string {
	var cases []string
	for _, text := range reservedSources {
		if text == "::/3" {
			for _, ordinary := range ordinarySources {
				cases = append(cases, between(addr, netip.MustParsePrefix(ordinary))+", 0")
			}
		}
		prefix := netip.MustParsePrefix(text)
		cases = append(cases, fmt.Sprintf("%s, %d", between(addr, prefix), prefix.Bits()))
	}
	return "multiIf(" + strings.Join(cases, ",\n      ") + ", 0)"
}

func between(addr string, prefix netip.Prefix) string {
	prefix = mapped(prefix)
	return fmt.Sprintf("%s BETWEEN toIPv6('%v') AND toIPv6('%v')", addr, prefix.Addr(), lastOf(prefix))
}

// mapped returns a prefix as the tables have its addresses.
func mapped(p netip.Prefix) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom16(p.Addr().As16()), p.Bits()+128-p.Addr().BitLen())
}

func lastOf(p netip.Prefix) netip.Addr {
	b := p.Addr().As16()
	for i := p.Bits(); i < 128; i++ {
		b[i/8] |= 0x80 >> (i % 8)
	}
	return netip.AddrFrom16(b)
}

// permit lets a customer send from a prefix in a time, in Unix milliseconds.
type permit struct {
	prefix netip.Prefix // mapped
	during Period
}

// sourceRange is the addresses from one up to the next range's.
type sourceRange struct {
	first  netip.Addr
	during periods
}

// sourceRanges cuts nested prefixes into ranges, each with the times of all the prefixes that hold it.
func sourceRanges(permits []permit) (ranges []sourceRange) {
	slices.SortFunc(permits, func(a, b permit) int {
		return cmp.Or(a.prefix.Addr().Compare(b.prefix.Addr()), a.prefix.Bits()-b.prefix.Bits())
	})
	type open struct {
		prefix netip.Prefix
		during periods
	}
	stack := []open{{}} // its bottom is all addresses, at no time
	begin := func(first netip.Addr) {
		if n := len(ranges); n > 0 && ranges[n-1].first == first {
			ranges = ranges[:n-1]
		}
		if during, n := stack[len(stack)-1].during, len(ranges); first.IsValid() && (n == 0 || !slices.Equal(ranges[n-1].during, during)) {
			ranges = append(ranges, sourceRange{first, during})
		}
	}
	closeBefore := func(next netip.Addr) {
		for len(stack) > 1 && !stack[len(stack)-1].prefix.Contains(next) {
			after := lastOf(stack[len(stack)-1].prefix).Next()
			stack = stack[:len(stack)-1]
			begin(after)
		}
	}
	for _, p := range permits {
		closeBefore(p.prefix.Addr())
		during := merged(append(slices.Clone(stack[len(stack)-1].during), p.during))
		if top := len(stack) - 1; stack[top].prefix == p.prefix {
			stack = stack[:top]
		}
		stack = append(stack, open{p.prefix, during})
		begin(p.prefix.Addr())
	}
	closeBefore(netip.Addr{})
	return ranges
}

const rangesType = "Array(Tuple(UInt64, UInt128, Array(Tuple(Int64, Int64))))"

// appendRanges appends a customer's ranges, as items of a rangesType.
func appendRanges(items []string, customer uint64, ranges []sourceRange) []string {
	for _, r := range ranges {
		var times []string
		for _, p := range r.during {
			times = append(times, fmt.Sprintf("(%d,%d)", p.From, p.To))
		}
		items = append(items, fmt.Sprintf("(%d,%v,[%s])", customer, new(big.Int).SetBytes(r.first.AsSlice()), strings.Join(times, ",")))
	}
	return items
}
