package query

import "slices"

func only[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// narrow is like only, but keeps all if none fits.
func narrow[T any](items []T, keep func(T) bool) []T {
	if kept := only(items, keep); len(kept) > 0 {
		return kept
	}
	return items
}

func distinct(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
