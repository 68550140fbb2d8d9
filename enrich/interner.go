package enrich

import "hash/maphash"

var internSeed = maphash.MakeSeed()

// interner numbers values from 1, and gives equal ones the same number. The
// zero value is number 0. Its map is keyed by hash, so that it is small and holds
// no pointer; a collision costs a repeated value, not a wrong one.
type interner[T comparable] struct {
	ids    map[uint64]uint32
	values []T
}

func newInterner[T comparable](expected int) interner[T] {
	return interner[T]{make(map[uint64]uint32, expected), make([]T, 0, expected)}
}

func (in *interner[T]) id(value T) uint32 {
	var zero T
	if value == zero {
		return 0
	}
	hash := maphash.Comparable(internSeed, value)
	id := in.ids[hash]
	if in.value(id) != value {
		in.values = append(in.values, value)
		id = uint32(len(in.values))
		in.ids[hash] = id
	}
	return id
}

func (in *interner[T]) value(id uint32) (value T) {
	if id > 0 {
		value = in.values[id-1]
	}
	return value
}
