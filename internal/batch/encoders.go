package batch

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"
	"unsafe"

	"github.com/weirflow/weir/internal/prefetch"
	"github.com/weirflow/weir/schemas"
)

// sparse is a column that takes no memory while all its values are zero, as many
// are for any one exporter.
type sparse[T any] struct {
	field
	values []T
	zeros  int // the rows so far, while values is empty
}

func (c *sparse[T]) extend(n int) []T {
	if c.zeros > 0 {
		clear(extend(&c.values, c.zeros))
		c.zeros = 0
	}
	return extendColumn(&c.values, n)
}

func (c *sparse[T]) appendTo(b []Column) []Column { return appendFixed(b, c.name, c.typ, c.values) }
func (c *sparse[T]) reset()                       { c.values, c.zeros = c.values[:0], 0 }

// numbers is a column that a flow holds as ClickHouse does.
type numbers[T uint8 | uint16 | uint32 | uint64] struct{ sparse[T] }

func (c *numbers[T]) add(flows []schemas.Flow) {
	offset := c.offset
	if len(c.values) == 0 {
		var seen T
		for i := range flows {
			seen |= *at[T](&flows[i], offset)
		}
		if seen == 0 {
			c.zeros += len(flows)
			return
		}
	}
	out := c.extend(len(flows))[:len(flows)]
	for i := range flows {
		out[i] = *at[T](&flows[i], offset)
	}
}

// times is a column of milliseconds.
type times struct {
	field
	values []int64
}

func (c *times) add(flows []schemas.Flow) {
	out, offset := extendColumn(&c.values, len(flows))[:len(flows)], c.offset
	for i := range flows {
		out[i] = *at[int64](&flows[i], offset) / int64(time.Millisecond)
	}
}

func (c *times) appendTo(b []Column) []Column { return appendFixed(b, c.name, c.typ, c.values) }
func (c *times) reset()                       { c.values = c.values[:0] }

type addresses struct{ sparse[[16]byte] }

func (c *addresses) add(flows []schemas.Flow) {
	offset, unset := c.offset, 0
	for len(c.values) == 0 && !at[netip.Addr](&flows[unset], offset).IsValid() {
		if unset++; unset == len(flows) {
			c.zeros += unset
			return
		}
	}
	out := c.extend(len(flows))[:len(flows)]
	for i := range flows {
		switch addr := at[netip.Addr](&flows[i], offset); {
		case addr.Is4(): // As16 is slower: it returns through two half-width stores, which stall the copy
			four := addr.As4()
			binary.LittleEndian.PutUint64(out[i][:8], 0)
			binary.LittleEndian.PutUint64(out[i][8:], 0xffff0000|uint64(binary.LittleEndian.Uint32(four[:]))<<32)
		default:
			out[i] = addr.As16()
		}
	}
}

// prefixAddresses stands in for an address column that is turned off while its
// prefix is not. It holds the prefix's first address.
type prefixAddresses struct{ sparse[[16]byte] }

func (c *prefixAddresses) add(flows []schemas.Flow) {
	for i := range flows {
		c.values = append(c.values, at[netip.Prefix](&flows[i], c.offset).Masked().Addr().As16())
	}
}

// prefixLengths holds -1 for no prefix.
type prefixLengths struct {
	field
	values []int16
}

func (c *prefixLengths) add(flows []schemas.Flow) {
	out, offset := extendColumn(&c.values, len(flows))[:len(flows)], c.offset
	for i := range flows {
		out[i] = int16(at[netip.Prefix](&flows[i], offset).Bits())
	}
}

func (c *prefixLengths) appendTo(b []Column) []Column {
	return append(b, Column{c.name, c.typ, [][]byte{raw(c.values)}})
}

func (c *prefixLengths) reset() { c.values = c.values[:0] }

// repeated is a LowCardinality column whose neighbouring rows are often equal.
type repeated[T string | netip.Addr | schemas.MAC] struct {
	field
	column  coded
	key     func(*coded, T) uint32
	last    T // in the last row
	lastKey uint32
}

func (c *repeated[T]) add(flows []schemas.Flow) {
	out, offset := extendColumn(&c.column.keys, len(flows))[:len(flows)], c.offset
	if len(out) == len(c.column.keys) {
		c.last = *at[T](&flows[0], offset)
		c.lastKey = c.key(&c.column, c.last)
	}
	key := c.lastKey
	for i := range flows {
		if v := at[T](&flows[i], offset); !identical(v, &c.last) {
			key = c.key(&c.column, *v)
			c.last, c.lastKey = *v, key
		}
		out[i] = key
	}
}

// identical reports whether two values of one to three words have the same bits.
// Unlike ==, it calls nothing for a string, and so tells equal ones apart
// if they lie in two places.
func identical[T any](a, b *T) bool {
	differ, size := *at[uint64](a, 0)^*at[uint64](b, 0), unsafe.Sizeof(*a)
	if size > 8 {
		differ |= *at[uint64](a, 8) ^ *at[uint64](b, 8)
	}
	if size > 16 {
		differ |= *at[uint64](a, 16) ^ *at[uint64](b, 16)
	}
	return differ == 0
}

func (c *repeated[T]) appendTo(b []Column) []Column { return c.column.appendTo(b, c.name, c.typ) }
func (c *repeated[T]) reset()                       { c.column.reset() }

type listColumn interface {
	appendTo(block []Column, name, typ string) []Column
	reset()
}

// lists is an array column.
type lists[T any] struct {
	field
	column listColumn
	addAll func(...[]T)
	chunk  [chunkFlows][]T
}

func (c *lists[T]) add(flows []schemas.Flow) {
	chunk := c.chunk[:len(flows)]
	for i := range flows {
		if !c.indirect {
			chunk[i] = *at[[]T](&flows[i], c.offset)
		} else {
			chunk[i] = valueOrZero[[]T](*at[*byte](&flows[i], c.offset), c.inner)
		}
	}
	c.addAll(chunk...)
	clear(chunk)
}

func (c *lists[T]) appendTo(b []Column) []Column { return c.column.appendTo(b, c.name, c.typ) }
func (c *lists[T]) reset()                       { c.column.reset() }

// shared is the columns that a flow reaches through one pointer, such as an
// interface's. A row costs one lookup, of the pointer, and the columns share the
// keys. Their dictionaries may repeat a value, which ClickHouse accepts.
type shared struct {
	dictionary
	offset  uintptr
	targets []*byte // by key; holding them keeps their addresses from being reused
	waiting []uintptr
	chunk   []schemas.Flow // between add and resolve
	columns []sharedColumn
}

// sharedColumn is a text or a uint32 in the struct pointed to.
type sharedColumn struct {
	field
	text    bool
	values  []byte
	numbers []uint32
}

func (c *shared) add(flows []schemas.Flow) {
	waiting, offset := extend(&c.waiting, len(flows))[:len(flows)], c.offset
	for i := range flows {
		waiting[i] = *at[uintptr](&flows[i], offset)
	}
	c.chunk = flows
	prefetchSlots(&c.dictionary, waiting)
}

func (c *shared) resolve() {
	keys := extendColumn(&c.keys, len(c.waiting))
	for _, i := range findAtHome(&c.dictionary, c.waiting, keys) {
		var isNew bool
		if keys[i], isNew = c.key(id{lo: uint64(c.waiting[i])}); isNew {
			c.targets = append(c.targets, *at[*byte](&c.chunk[i], c.offset))
		}
	}
	c.chunk, c.waiting = nil, c.waiting[:0]
}

func (c *shared) appendTo(b []Column) []Column {
	if !slices.ContainsFunc(c.targets, func(target *byte) bool { return target != nil }) {
		return b
	}
	keys := c.encode()
	c.gatherTexts()
	for i := range c.columns {
		if m := &c.columns[i]; m.text {
			b = append(b, Column{m.name, m.typ, keys.with(m.values, nil)})
		} else {
			m.numbers = m.numbers[:0]
			numbers := extend(&m.numbers, len(c.keys))
			for row, key := range c.keys {
				numbers[row] = valueOrZero[uint32](c.targets[key], m.inner)
			}
			b = appendFixed(b, m.name, m.typ, m.numbers)
		}
	}
	return b
}

// gatherTexts fills the text columns' dictionaries. The targets, and their texts,
// lie all over the heap. So it takes a few targets at a time, and prefetches
// them and then their texts.
func (c *shared) gatherTexts() {
	for i := range c.columns {
		c.columns[i].values = c.columns[i].values[:0]
	}
	var texts [64]string
	var starts [len(texts)]*byte
	for targets := range slices.Chunk(c.targets, len(texts)) {
		prefetch.Targets(targets)
		for i := range c.columns {
			m := &c.columns[i]
			if !m.text {
				continue
			}
			for j, target := range targets {
				texts[j] = valueOrZero[string](target, m.inner)
				starts[j] = unsafe.StringData(texts[j])
			}
			prefetch.Targets(starts[:len(targets)])
			for _, text := range texts[:len(targets)] {
				m.values = appendString(m.values, text)
			}
		}
	}
}

func valueOrZero[T any](target *byte, offset uintptr) (value T) {
	if target != nil {
		value = *at[T](target, offset)
	}
	return value
}

func (c *shared) reset() {
	c.dictionary.reset()
	clear(c.targets)
	c.targets = c.targets[:0]
}
