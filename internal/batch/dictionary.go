package batch

import (
	"encoding/binary"
	"math/bits"

	"github.com/weirflow/weir/internal/hugepage"
	"github.com/weirflow/weir/internal/prefetch"
)

// id is a value of up to 96 bits that a dictionary tells apart.
type id struct {
	lo uint64
	hi uint32
}

type slot struct {
	lo  uint64
	hi  uint32
	key uint32 // one more than the key, so that 0 is an empty slot
}

// cachedSlots is the size of a table that stays in the processor's cache. Up to
// it a table is kept sparse, because a second probe is a mispredicted branch.
// Past it, misses cost more, so the table is fuller and its slots are prefetched.
const cachedSlots = 2048

// dictionary numbers distinct values in the order they come, and remembers each
// row's number. It is an open-addressed table, because a flow costs a dozen
// lookups and Go's map takes several times as long for each.
type dictionary struct {
	slots []slot
	shift uint8
	size  uint32
	keys  []uint32
	short []byte
	homes []uint32 // the home slots of the values last prefetched
}

// key returns v's number, and whether v is new.
func (d *dictionary) key(v id) (key uint32, isNew bool) {
	if s := d.find(v); s.key != 0 {
		return s.key - 1, false
	}
	return d.add(v).key - 1, true
}

var noSlot slot

func (d *dictionary) home(v id) uint64 {
	const golden = 0x9e3779b97f4a7c15
	return (uint64(v.hi)*golden ^ v.lo) * golden >> (d.shift & 63)
}

// find returns v's slot, or an empty one.
func (d *dictionary) find(v id) *slot {
	for i := d.home(v); len(d.slots) > 0; i++ {
		if s := &d.slots[i&uint64(len(d.slots)-1)]; s.lo == v.lo && s.hi == v.hi || s.key == 0 {
			return s
		}
	}
	return &noSlot
}

func (d *dictionary) large() bool { return len(d.slots) > cachedSlots }

// prefetchSlots starts loading the slots of values, for a later call of findAtHome.
func prefetchSlots[T uint32 | uintptr](d *dictionary, values []T) {
	if len(d.slots) == 0 {
		d.grow()
	}
	d.homes = d.homes[:0]
	homes := extend(&d.homes, len(values))[:len(values)]
	for i, v := range values {
		homes[i] = uint32(d.home(id{lo: uint64(v)}))
	}
	if d.large() {
		prefetch.Each(d.slots, homes, 0)
	}
}

// findAtHome sets the key of each prefetched value that is in its home slot, as
// nearly all are, and returns the positions of the others. It has no branch that
// waits for a slot.
func findAtHome[T uint32 | uintptr](d *dictionary, values []T, keys []uint32) (others []uint32) {
	slots, homes, keys := d.slots, d.homes[:len(values)], keys[:len(values)]
	for i, v := range values {
		s := &slots[homes[i]]
		key := s.key
		if s.lo != uint64(v) {
			key = 0
		}
		keys[i] = key - 1
	}
	n := 0
	for i, key := range keys {
		homes[n] = uint32(i)
		n += int(key >> 31)
	}
	return homes[:n]
}

// add numbers a new value.
func (d *dictionary) add(v id) *slot {
	if n := int(d.size); n*2 >= len(d.slots) || n*8 >= len(d.slots) && len(d.slots) < cachedSlots {
		d.grow()
	}
	d.size++
	s := d.find(v)
	*s = slot{v.lo, v.hi, d.size}
	return s
}

func (d *dictionary) grow() {
	old := d.slots
	size := max(64, 2*len(old))
	d.slots = hugepage.Make[slot](size, size)
	d.shift = uint8(64 - bits.TrailingZeros(uint(len(d.slots))))
	for _, s := range old {
		if s.key != 0 {
			*d.find(id{s.lo, s.hi}) = s
		}
	}
}

func (d *dictionary) reset() {
	clear(d.slots)
	d.size, d.keys = 0, d.keys[:0]
}

// The parts of a LowCardinality column's encoding.
const (
	ownDictionary = 1<<9 | 1<<10 // flags: the block brings its dictionary, which replaces any other
	widthByte     = 0
	widthShort    = 1
	widthWord     = 2
)

var lowCardinalityVersion = binary.LittleEndian.AppendUint64(nil, 1)

// encodedKeys is the part of a LowCardinality column that does not depend on
// its values, so columns that vary together share it.
type encodedKeys struct{ before, count, keys []byte }

func (d *dictionary) encode() encodedKeys {
	width, keys := uint64(widthWord), raw(d.keys)
	switch d.short = d.short[:0]; {
	case d.size == 1:
		width, keys = widthByte, extend(&d.short, len(d.keys))
		clear(keys)
	case d.size <= 1<<8:
		width, keys = widthByte, extend(&d.short, len(d.keys))
		for i, key := range d.keys {
			keys[i] = byte(key)
		}
	case d.size <= 1<<16:
		width, keys = widthShort, extend(&d.short, 2*len(d.keys))
		for i, key := range d.keys {
			binary.LittleEndian.PutUint16(keys[2*i:], uint16(key))
		}
	}
	header := raw([]uint64{ownDictionary | width, uint64(d.size), uint64(len(d.keys))})
	return encodedKeys{header[:16], header[16:], keys}
}

// with returns the column whose dictionary is values. Ends are the rows' ends,
// if the column is an array.
func (k encodedKeys) with(values []byte, ends []uint64) [][]byte {
	return [][]byte{lowCardinalityVersion, raw(ends), k.before, values, k.count, k.keys}
}

// Constant returns a LowCardinality(String) column with one value in every row.
func Constant(name, value string, rows int) Column {
	header := raw([]uint64{ownDictionary | widthByte, 1, uint64(rows)})
	keys := encodedKeys{header[:16], header[16:], make([]byte, rows)}
	return Column{name, textType, keys.with(appendString(nil, value), nil)}
}

const textType = "LowCardinality(String)"

func appendString[T string | []byte](b []byte, s T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}
