package filter

import (
	"slices"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// Inbound takes the filter to describe a party by its interfaces or its networks,
// on whichever side of a flow, and returns the filter for what that party sends.
// So in_if = 1, out_if = 1 and "in_if = 1 or out_if = 1" all come to in_if = 1.
// A filter that asks for both sides at once has the party on the input side.
func (f Filter) Inbound(columns schemas.Columns) Filter {
	if j, ok := f.root.(junction); ok && j.keyword == "OR" {
		return Filter{j.each(func(n node) node { return Filter{n}.Inbound(columns).root })}
	}
	near, far := "in_", "out_"
	if !f.names(near) && !f.names(far) {
		near, far = "src_", "dst_"
	}
	if !f.names(far) {
		return f
	} else if !f.names(near) {
		return f.Reverse(columns)
	}
	var both func(node) node // turns only the parts that offer a choice of sides
	both = func(n node) node {
		if part := (Filter{n}); !part.names(near) || !part.names(far) {
			return n
		}
		switch n := n.(type) {
		case comparison: // of one side with the other
			return n
		case negation:
			return negation{both(n.operand)}
		case junction:
			if n.keyword == "AND" {
				return n.each(both)
			}
		}
		return Filter{n}.Inbound(columns).root
	}
	return Filter{both(f.root)}
}

func (f Filter) names(prefix string) bool {
	return slices.ContainsFunc(f.Columns(), func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// Requires reports whether every alternative of the filter asks something of a column whose name starts so.
func (f Filter) Requires(prefix string) bool {
	j, ok := f.root.(junction)
	if !ok {
		return f.names(prefix)
	}
	requires := func(n node) bool { return Filter{n}.Requires(prefix) }
	if j.keyword == "AND" {
		return slices.ContainsFunc(j.operands, requires)
	}
	return !slices.ContainsFunc(j.operands, func(n node) bool { return !requires(n) })
}
