package batch

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"strconv"

	"github.com/weirflow/weir/schemas"
)

// id is a value of up to 128 bits that a dictionary tells apart.
type id struct{ hi, lo uint64 }

type slot struct {
	id
	key uint32 // one more than the key, so that 0 is an empty slot
}

// dictionary numbers distinct values in the order they come, and remembers each
// row's number. It is an open-addressed table, because a flow costs a dozen
// lookups and Go's map takes several times as long for each.
type dictionary struct {
	slots []slot
	shift uint8
	size  uint32
	keys  []uint32
	short []byte
}

// key returns v's number, and whether v is new.
func (d *dictionary) key(v id) (key uint32, isNew bool) {
	if s := d.find(v); s.key != 0 {
		return s.key - 1, false
	}
	return d.add(v).key - 1, true
}

var noSlot slot

// find returns v's slot, or an empty one.
func (d *dictionary) find(v id) *slot {
	const golden = 0x9e3779b97f4a7c15
	for i := (v.hi*golden ^ v.lo) * golden >> (d.shift & 63); len(d.slots) > 0; i++ {
		if s := &d.slots[i&uint64(len(d.slots)-1)]; s.id == v || s.key == 0 {
			return s
		}
	}
	return &noSlot
}

// add numbers a new value. The table stays sparse, because a second probe is a
// mispredicted branch.
func (d *dictionary) add(v id) *slot {
	if int(d.size)*8 >= len(d.slots) {
		d.grow()
	}
	d.size++
	s := d.find(v)
	*s = slot{v, d.size}
	return s
}

func (d *dictionary) grow() {
	old := d.slots
	d.slots = make([]slot, max(64, 2*len(old)))
	d.shift = uint8(64 - bits.TrailingZeros(uint(len(d.slots))))
	for _, s := range old {
		if s.key != 0 {
			*d.find(s.id) = s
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

// coded is a LowCardinality column, or an array of them if it has ends.
type coded struct {
	dictionary
	values []byte
	ends   []uint64
	texts  map[string]uint32
}

func (c *coded) reset() {
	c.dictionary.reset()
	c.values, c.ends = c.values[:0], c.ends[:0]
	clear(c.texts)
}

func (c *coded) appendTo(block []Column, name, typ string) []Column {
	if len(c.keys) == 0 {
		return block
	}
	return append(block, Column{name, typ, c.encode().with(c.values, c.ends)})
}

func (c *coded) textKey(s string) uint32 {
	key, ok := c.texts[s]
	if !ok {
		if c.texts == nil {
			c.texts = map[string]uint32{}
		}
		key, c.values = c.size, appendString(c.values, s)
		c.texts[s] = key
		c.size++
	}
	return key
}

func (c *coded) addrKey(addr netip.Addr) uint32 {
	b := addr.As16()
	key, isNew := c.key(id{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])})
	if isNew {
		c.values = append(c.values, b[:]...)
	}
	return key
}

func (c *coded) macKey(mac schemas.MAC) uint32 {
	key, isNew := c.key(id{lo: uint64(mac)})
	switch {
	case !isNew:
	case mac == 0:
		c.values = append(c.values, 0)
	default:
		const digits = "0123456789abcdef"
		c.values = append(c.values, byte(len("00:00:00:00:00:00")))
		for shift := 40; shift >= 0; shift -= 8 {
			c.values = append(c.values, digits[mac>>(shift+4)&15], digits[mac>>shift&15], ':')
		}
		c.values = c.values[:len(c.values)-1]
	}
	return key
}

// addCommunities adds a row for each list, as do the two like it.
func (c *coded) addCommunities(lists ...[]schemas.Community) {
	keys, n := extendLists(&c.ends, &c.keys, lists), 0
	for _, list := range lists {
		for _, v := range list {
			s := c.find(id{lo: uint64(v)})
			if s.key == 0 {
				s = c.add(id{lo: uint64(v)})
				c.addJoined(uint32(v>>16), uint32(v&0xffff))
			}
			keys[n] = s.key - 1
			n++
		}
	}
}

func (c *coded) addLargeCommunities(lists ...[]schemas.LargeCommunity) {
	keys, n := extendLists(&c.ends, &c.keys, lists), 0
	for _, list := range lists {
		for _, v := range list {
			key, isNew := c.key(id{uint64(v.Global), uint64(v.Local1)<<32 | uint64(v.Local2)})
			if isNew {
				c.addJoined(v.Global, v.Local1, v.Local2)
			}
			keys[n] = key
			n++
		}
	}
}

// extendLists records where each list ends, and returns room for their items.
func extendLists[T any](ends *[]uint64, items *[]uint32, lists [][]T) []uint32 {
	out, end := extend(ends, len(lists)), len(*items)
	for i, list := range lists {
		end += len(list)
		out[i] = uint64(end)
	}
	return extend(items, end-len(*items))
}

// addJoined adds a value that is numbers with colons between them.
func (c *coded) addJoined(numbers ...uint32) {
	text := make([]byte, 0, 40)
	for _, n := range numbers {
		text = append(strconv.AppendUint(text, uint64(n), 10), ':')
	}
	c.values = appendString(c.values, text[:len(text)-1])
}

// numberLists is an Array(UInt32) column.
type numberLists struct {
	ends   []uint64
	values []uint32
}

func (l *numberLists) add(lists ...[]uint32) {
	values := extendLists(&l.ends, &l.values, lists)
	for _, list := range lists {
		if len(list) > 0 {
			values = values[copy(values, list):]
		}
	}
}

func (l *numberLists) reset() { l.ends, l.values = l.ends[:0], l.values[:0] }

func (l *numberLists) appendTo(block []Column, name, typ string) []Column {
	if len(l.values) == 0 {
		return block
	}
	return append(block, Column{name, typ, [][]byte{raw(l.ends), raw(l.values)}})
}
