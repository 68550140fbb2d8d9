package filter

import (
	"fmt"
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

var mappedIPv4 = netip.MustParsePrefix("::ffff:0:0/96")

// IsIPv4 is the condition that an address in a table is an IPv4 one.
func IsIPv4(address string) string {
	return address + " BETWEEN toIPv6('::ffff:0.0.0.0') AND toIPv6('::ffff:255.255.255.255')"
}

// within compares with a range, which the table's indexes can use.
func within(p *Params, name string, prefix netip.Prefix) string {
	if !prefix.IsValid() {
		return name + " = " + p.Add("IPv6", "::")
	}
	first := netip.AddrFrom16(prefix.Addr().As16())
	if prefix.IsSingleIP() {
		return name + " = " + p.Add("IPv6", first.String())
	}
	last := first.As16()
	for bit := range prefix.Addr().BitLen() - prefix.Bits() {
		last[15-bit/8] |= 1 << (bit % 8)
	}
	between := fmt.Sprintf("(%s BETWEEN %s AND %s)", name, p.Add("IPv6", first.String()), p.Add("IPv6", netip.AddrFrom16(last).String()))
	if prefix.Overlaps(mappedIPv4) && prefix != mappedIPv4 { // ::/0 does not mean IPv4 too
		return "(" + between + " AND NOT " + within(p, name, mappedIPv4) + ")"
	}
	return between
}

// anyPrefix is the SQL of a comparison with addresses or prefixes. Many of one
// length become one lookup in a set.
func (c comparison) anyPrefix(p *Params) string {
	var parts []string
	var prefixes []netip.Prefix
	for _, v := range c.values {
		if !v.prefix.IsValid() || v.prefix.Overlaps(mappedIPv4) {
			parts = append(parts, c.match(p, v))
		} else {
			prefixes = append(prefixes, v.prefix)
		}
	}
	for _, set := range ByLength(prefixes) {
		if len(set) <= fewValues {
			for _, prefix := range set {
				parts = append(parts, c.match(p, value{prefix: prefix}))
			}
			continue
		}
		part := set.Holds(p, Identifier(c.reads()[0]))
		if c.column.Kind == schemas.KindPrefix {
			part = join([]string{part, c.reads()[1] + " >= " + p.Add("UInt8", fmt.Sprint(set[0].Bits()))}, "AND")
		}
		parts = append(parts, part)
	}
	return join(parts, "OR")
}

// PrefixSet is prefixes of one family and one length.
type PrefixSet []netip.Prefix

// ByLength sorts masked prefixes into sets, in the order of their first members.
func ByLength(prefixes []netip.Prefix) []PrefixSet {
	var sets []PrefixSet
	index := map[[2]int]int{}
	for _, prefix := range prefixes {
		kind := [2]int{prefix.Addr().BitLen(), prefix.Bits()}
		if _, ok := index[kind]; !ok {
			index[kind], sets = len(sets), append(sets, nil)
		}
		sets[index[kind]] = append(sets[index[kind]], prefix)
	}
	return sets
}

// Network returns SQL that cuts an address to the set's length.
func (s PrefixSet) Network(p *Params, address string) string {
	if s[0].IsSingleIP() {
		return address // so the table's indexes apply
	}
	return fmt.Sprintf("tupleElement(IPv6CIDRToRange(%s, %s), 1)", address, p.Add("UInt8", fmt.Sprint(128-s[0].Addr().BitLen()+s[0].Bits())))
}

// Holds returns the condition that an address lies in one of the prefixes.
func (s PrefixSet) Holds(p *Params, address string) string {
	firsts := make([]string, len(s))
	for i, prefix := range s {
		firsts[i] = netip.AddrFrom16(prefix.Addr().As16()).String()
	}
	return s.Network(p, address) + " IN " + p.List("IPv6", firsts)
}

// PrefixText is the SQL that writes a prefix from an address within it and its length,
// which is how the flows table stores one. It is slow, so group by those first.
func PrefixText(addr, length string) string {
	return fmt.Sprintf(`if(%[2]s < 0, '', concat(if(%[3]s, `+
		`substring(toString(tupleElement(IPv6CIDRToRange(%[1]s, toUInt8(%[2]s + 96)), 1)), 8), `+
		`toString(tupleElement(IPv6CIDRToRange(%[1]s, toUInt8(%[2]s)), 1))), '/', toString(%[2]s)))`, addr, length, IsIPv4(addr))
}
