// Package hugepage allocates the large arrays that lookups read at random.
package hugepage

import "unsafe"

// Make is make([]T, length, capacity), on huge pages where the system grants
// them. With small pages, nearly every read of such an array also misses the
// TLB, and those misses overlap far less than cache misses do.
func Make[T any](length, capacity int) []T {
	const pageSize = 2 << 20
	s := make([]T, capacity)
	if capacity > 0 {
		b := unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), uintptr(capacity)*unsafe.Sizeof(s[0]))
		if skip := int(-uintptr(unsafe.Pointer(&b[0])) % pageSize); len(b) >= skip+pageSize {
			advise(b[skip:][:(len(b)-skip)/pageSize*pageSize])
		}
	}
	return s[:length]
}
