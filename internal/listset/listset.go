// Package listset keeps a short list free of duplicates, in the order of arrival.
package listset

import "slices"

// Add appends a value unless the list has it.
func Add[T comparable](list []T, value T) []T {
	if slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}
