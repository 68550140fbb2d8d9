package batch

import (
	"encoding/binary"
	"net/netip"
	"strconv"

	"github.com/weirflow/weir/internal/prefetch"
	"github.com/weirflow/weir/schemas"
)

// coded is a LowCardinality column, or an array of them if it has ends.
type coded struct {
	dictionary
	values   []byte
	ends     []uint64
	texts    map[string]uint32
	networks *dictionary
}

func (c *coded) reset() {
	c.dictionary.reset()
	c.values, c.ends = c.values[:0], c.ends[:0]
	clear(c.texts)
	if c.networks != nil {
		c.networks.reset()
	}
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
	// An id is too narrow for an address, so it holds the last 64 bits and a
	// number that stands for the first 64.
	var network uint32
	if first := binary.LittleEndian.Uint64(b[:]); first != 0 {
		if c.networks == nil {
			c.networks = &dictionary{}
		}
		network, _ = c.networks.key(id{lo: first})
		network++
	}
	key, isNew := c.key(id{binary.LittleEndian.Uint64(b[8:]), network})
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

// communityLists is a column of communities.
type communityLists struct {
	coded
	waiting []uint32
}

// add adds a row for each list.
func (c *communityLists) add(lists ...[]schemas.Community) {
	count := len(extendLists(&c.ends, &c.keys, lists))
	flatten(extend(&c.waiting, count), lists)
	prefetchSlots(&c.dictionary, c.waiting)
}

func (c *communityLists) resolve() {
	keys := c.keys[len(c.keys)-len(c.waiting):]
	for _, i := range findAtHome(&c.dictionary, c.waiting, keys) {
		v, isNew := c.waiting[i], false
		if keys[i], isNew = c.key(id{lo: uint64(v)}); isNew {
			c.addJoined(v>>16, v&0xffff)
		}
	}
	c.waiting = c.waiting[:0]
}

// largeLists is a column of large communities, which few routes have.
type largeLists struct {
	coded
	waiting []id
}

func (c *largeLists) add(lists ...[]schemas.LargeCommunity) {
	extendLists(&c.ends, &c.keys, lists)
	c.homes = c.homes[:0]
	for _, list := range lists {
		for _, community := range list {
			v := id{uint64(community.Local1)<<32 | uint64(community.Local2), community.Global}
			c.waiting, c.homes = append(c.waiting, v), append(c.homes, uint32(c.home(v)))
		}
	}
	if c.large() {
		prefetch.Each(c.slots, c.homes, 0)
	}
}

func (c *largeLists) resolve() {
	keys := c.keys[len(c.keys)-len(c.waiting):]
	for i, v := range c.waiting {
		var isNew bool
		if keys[i], isNew = c.key(v); isNew {
			c.addJoined(v.hi, uint32(v.lo>>32), uint32(v.lo))
		}
	}
	c.waiting = c.waiting[:0]
}

// extendLists records where each list ends, and returns room for their items.
func extendLists[T any](ends *[]uint64, items *[]uint32, lists [][]T) []uint32 {
	out, end := extendColumn(ends, len(lists)), len(*items)
	for i, list := range lists {
		end += len(list)
		out[i] = uint64(end)
	}
	return extendColumn(items, end-len(*items))
}

// flatten copies the lists' items to out, which has just the room for them.
// They are too short for copy to pay.
func flatten[T ~uint32](out []uint32, lists [][]T) {
	for _, list := range lists {
		for i, v := range list {
			out[i] = uint32(v)
		}
		out = out[len(list):]
	}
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
	flatten(extendLists(&l.ends, &l.values, lists), lists)
}

func (l *numberLists) reset() { l.ends, l.values = l.ends[:0], l.values[:0] }

func (l *numberLists) appendTo(block []Column, name, typ string) []Column {
	if len(l.values) == 0 {
		return block
	}
	return append(block, Column{name, typ, [][]byte{raw(l.ends), raw(l.values)}})
}
