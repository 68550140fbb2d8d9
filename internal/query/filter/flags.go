package filter

import (
	"fmt"
	"slices"
	"strings"
)

const flagsColumn = "tcp_flags"

// flagNames are the TCP flags, from the lowest bit.
var flagNames = []string{"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"}

// readFlags reads flags such as syn+ack, in lower case.
func readFlags(text string) (bits uint64, ok bool) {
	for _, name := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("+-, ", r) }) {
		bit := slices.Index(flagNames, strings.Replace(name, "push", "psh", 1))
		if bit < 0 {
			return 0, false
		}
		bits |= 1 << bit
	}
	return bits, bits != 0
}

// FlagsText writes TCP flags as a filter takes them. It is empty if none is set, or one that has no name.
func FlagsText(bits uint64) string {
	if bits>>len(flagNames) != 0 {
		return ""
	}
	var names []string
	for bit, name := range flagNames {
		if bits>>bit&1 == 1 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "+")
}

// hasFlags is the SQL of a comparison that wants all the flags of any of its values.
func (c comparison) hasFlags(p *Params) string {
	parts := make([]string, len(c.values))
	for i, v := range c.values {
		parts[i] = fmt.Sprintf("bitAnd(%s, %s) = %[2]s", c.name(), p.Add(c.parameterType(), v.text))
	}
	return join(parts, "OR")
}

// offerFlags offers each flag that could be added to those that were typed.
func (c *Completion) offerFlags() {
	typed := strings.ToLower(c.Typed)
	before := typed[:strings.LastIndex(typed, "+")+1]
	for _, name := range flagNames {
		if _, ok := readFlags(before + name); ok && !strings.Contains(before, name) {
			c.offer(before+name, "")
		}
	}
}
