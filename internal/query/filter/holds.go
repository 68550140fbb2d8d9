package filter

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// truth is a value of three-valued logic, in which AND takes the least and OR the greatest.
type truth int8

const (
	no truth = iota - 1
	maybe
	yes
)

// Values gives a column's value as a filter writes it, if that is known. For an address it can give a prefix that holds it.
type Values = func(column string) (value string, known bool)

// Holds returns the filter as a function. That reports whether the known values are
// enough for the filter to hold. It can judge numbers, text and addresses, but not flags or any other kind.
func (f Filter) Holds() func(Values) bool {
	if f.root == nil {
		return func(Values) bool { return true }
	}
	test := compile(f.root)
	return func(values Values) bool { return test(values) == yes }
}

func compile(n node) func(Values) truth {
	switch n := n.(type) {
	case negation:
		operand := compile(n.operand)
		return func(values Values) truth { return -operand(values) }
	case junction:
		var operands []func(Values) truth
		for _, operand := range n.operands {
			operands = append(operands, compile(operand))
		}
		sign := map[string]truth{"AND": yes, "OR": no}[n.keyword]
		return func(values Values) truth {
			least := yes
			for _, operand := range operands {
				least = min(least, sign*operand(values))
			}
			return sign * least
		}
	}
	c := n.(comparison)
	if c.other != nil {
		return c.pairTruth
	}
	matches := c.matcher()
	return func(values Values) truth {
		switch text, known := values(c.column.Name); {
		case !known || c.splits(text):
			return maybe
		case matches(text):
			return yes
		}
		return no
	}
}

func (c comparison) pairTruth(values Values) truth {
	left, leftKnown := values(c.column.Name)
	right, rightKnown := values(c.other.Name)
	switch {
	case !leftKnown || !rightKnown || c.column.Kind == schemas.KindAddress && strings.Contains(left+right, "/"):
		return maybe
	case c.pairHolds(left, right):
		return yes
	}
	return no
}

// splits reports whether a prefix has addresses that the comparison may tell apart.
func (c comparison) splits(text string) bool {
	if c.column.Kind != schemas.KindAddress {
		return false
	}
	prefix, err := netip.ParsePrefix(text)
	return err == nil && slices.ContainsFunc(c.values, func(v value) bool { return v.prefix.Overlaps(prefix) && v.prefix.Bits() > prefix.Bits() })
}

// matcher returns the comparison as a function of one value, written as in a filter.
func (c comparison) matcher() func(text string) bool {
	var texts []string
	for _, v := range c.values {
		texts = append(texts, v.text)
	}
	switch {
	case c.column.Kind == schemas.KindAddress:
		return func(text string) bool {
			first, _, _ := strings.Cut(text, "/")
			addr, _ := netip.ParseAddr(first) // an unknown one is empty
			return slices.ContainsFunc(c.values, func(v value) bool { return v.prefix.Contains(addr) || !v.prefix.IsValid() && !addr.IsValid() })
		}
	case c.operator == "like":
		return regexp.MustCompile(anyPattern(texts)).MatchString
	case c.operator == "=" || c.operator == "in":
		return func(text string) bool { return slices.Contains(texts, text) }
	}
	bound, _ := strconv.ParseUint(texts[0], 10, 64) // the parser has checked it
	return func(text string) bool {
		n, _ := strconv.ParseUint(text, 10, 64)
		return c.orders(n, bound)
	}
}
