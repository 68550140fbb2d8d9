// Package hugepage allocates the large arrays that lookups read at random.
package hugepage

import "unsafe"

const (
	pageSize = 2 << 20
	// minSize is the smallest array that is worth a huge page.
	minSize = 256 << 10
)

// Make is make([]T, length, capacity), on huge pages where the system grants
// them. With small pages, nearly every read of such an array also misses the
// TLB, and those misses overlap far less than cache misses do.
//
// The array shares its first and last page with the rest of the heap, all of
// which those two pages then keep in memory.
func Make[T any](length, capacity int) []T {
	s := make([]T, length, capacity)
	if size := uintptr(capacity) * unsafe.Sizeof(s[0]); size >= minSize {
		advise(uintptr(unsafe.Pointer(unsafe.SliceData(s))), size)
	}
	return s
}
