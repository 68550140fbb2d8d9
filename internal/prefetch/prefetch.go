// Package prefetch starts loading memory that will be read soon.
//
// Unlike a load, a prefetch lets the instructions after it finish while the line
// is on its way, and a wrong address does no harm. A loop of them takes a third
// as long as a loop of loads that miss the cache.
//
// This is Weir's only assembly. The purego build tag leaves it out, and the
// functions then do nothing.
package prefetch

import "unsafe"

// Each asks for the cache lines that hold the start of values[i+skip], for each i in at.
func Each[T any](values []T, at []uint32, skip int) {
	size := unsafe.Sizeof(values[0])
	each(uintptr(unsafe.Pointer(unsafe.SliceData(values)))+uintptr(skip)*size, size, at)
}

// Targets asks for the cache lines that the pointers point into.
func Targets(pointers []*byte) { targets(pointers) }

const lineSize = 64

// lines counts from 0, for Range.
var lines = func() (all [32]uint32) {
	for i := range all {
		all[i] = uint32(i)
	}
	return all
}()

// Range asks for the cache lines of b, or of its first 2 KiB.
func Range(b []byte) {
	each(uintptr(unsafe.Pointer(unsafe.SliceData(b))), lineSize, lines[:min(len(b)/lineSize+1, len(lines))])
}
