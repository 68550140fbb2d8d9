package routing

import (
	"slices"
	"strings"
)

// Filter is a sorted set of prefixes in which none starts with another.
type Filter []string

// NewFilter makes a filter. A shorter prefix absorbs longer ones.
func NewFilter(prefixes ...string) Filter {
	var f Filter
	for _, prefix := range slices.Sorted(slices.Values(prefixes)) {
		if len(f) == 0 || !strings.HasPrefix(prefix, f[len(f)-1]) {
			f = append(f, prefix)
		}
	}
	return f
}

// Matches reports whether the topic starts with one of the prefixes.
func (f Filter) Matches(topic string) bool {
	// Anything that sorts between a prefix and its topic would have been absorbed.
	i, found := slices.BinarySearch(f, topic)
	return found || i > 0 && strings.HasPrefix(topic, f[i-1])
}
