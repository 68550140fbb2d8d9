package enrich

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weirflow/weir/enrich/internal/flat"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/schemas"
)

// anyID is the id of AnyValue. Those of a key's other values follow it.
const anyID = 1

// lookupKey numbers the values that a lookup table has in one key column.
type lookupKey struct {
	column schemas.Column
	hasAny bool
	lastID uint32

	// A column uses one of these. A community is its three numbers.
	numbers     map[uint64]uint32
	texts       map[string]uint32 // in lower case
	communities map[[3]uint32]uint32
	prefixes    map[netip.Prefix]uint32 // until they are indexed

	longest flat.Steps
	nested  []nestedPrefix // by id
}

type nestedPrefix struct {
	within uint32 // the id of the next shorter one that covers it, or 0
	bits   int
}

func newLookupKey(c schemas.Column) *lookupKey {
	return &lookupKey{
		column: c, lastID: anyID,
		numbers: map[uint64]uint32{}, texts: map[string]uint32{}, communities: map[[3]uint32]uint32{}, prefixes: map[netip.Prefix]uint32{},
	}
}

func idIn[T comparable](k *lookupKey, ids map[T]uint32, value T) uint32 {
	if ids[value] == 0 {
		k.lastID++
		ids[value] = k.lastID
	}
	return ids[value]
}

// add returns the id of a row's value.
func (k *lookupKey) add(text string) (uint32, error) {
	if text == AnyValue {
		k.hasAny = true
		return anyID, nil
	}
	switch k.column.Kind {
	case schemas.KindAddress, schemas.KindPrefix:
		prefix, err := textparse.Prefix(text)
		return idIn(k, k.prefixes, prefix), err
	case schemas.KindNumber, schemas.KindNumberList:
		n, err := strconv.ParseUint(text, 10, 64)
		return idIn(k, k.numbers, n), err
	case schemas.KindMAC:
		mac, err := net.ParseMAC(text)
		return idIn(k, k.numbers, binary.BigEndian.Uint64(append(make([]byte, 8), mac...)[len(mac):])), err
	case schemas.KindTextList:
		var community [3]uint32
		for i, part := range strings.SplitN(text, ":", len(community)) {
			n, err := strconv.ParseUint(part, 10, 32)
			if community[i] = uint32(n); err != nil {
				return 0, err
			}
		}
		return idIn(k, k.communities, community), nil
	}
	return idIn(k, k.texts, string(appendFolded(nil, text))), nil
}

// appendFolded is strings.ToLower with no allocation.
func appendFolded(b []byte, text string) []byte {
	for _, r := range text {
		b = utf8.AppendRune(b, unicode.ToLower(r))
	}
	return b
}

func (k *lookupKey) indexPrefixes() {
	if len(k.prefixes) == 0 {
		return
	}
	var builder flat.Builder
	k.nested = make([]nestedPrefix, k.lastID+1)
	for _, prefix := range slices.SortedFunc(maps.Keys(k.prefixes), netip.Prefix.Compare) {
		id := k.prefixes[prefix]
		k.nested[id] = nestedPrefix{builder.Covering(prefix), prefix.Bits()}
		builder.Add(prefix, id)
	}
	k.longest, k.prefixes = builder.Steps(), nil
}

// matches appends the ids of the values that match a flow, the best first. Some may be 0, for none.
func (k *lookupKey) matches(ids []uint32, f *schemas.Flow) []uint32 {
	switch v := k.column.Field(f).(type) {
	case *uint8:
		ids = append(ids, k.numbers[uint64(*v)])
	case *uint16:
		ids = append(ids, k.numbers[uint64(*v)])
	case *uint32:
		ids = append(ids, k.numbers[uint64(*v)])
	case *uint64:
		ids = append(ids, k.numbers[*v])
	case *schemas.MAC:
		ids = append(ids, k.numbers[uint64(*v)])
	case *string:
		ids = append(ids, k.text(*v))
	case *bool:
		ids = append(ids, k.texts[strconv.FormatBool(*v)])
	case *netip.Addr:
		ids = k.covering(ids, *v, 128)
	case *netip.Prefix:
		ids = k.covering(ids, v.Addr(), v.Bits())
	case *[]uint32:
		for _, n := range *v {
			ids = appendFound(ids, k.numbers[uint64(n)])
		}
	case *[]schemas.Community:
		for _, c := range *v {
			ids = appendFound(ids, k.communities[[3]uint32{uint32(c >> 16), uint32(c & 0xffff)}])
		}
	case *[]schemas.LargeCommunity:
		for _, c := range *v {
			ids = appendFound(ids, k.communities[[3]uint32{c.Global, c.Local1, c.Local2}])
		}
	case *schemas.CustomValue:
		ids = k.custom(ids, v)
	case fmt.Stringer: // an enumeration
		ids = append(ids, k.texts[v.String()])
	}
	if k.hasAny {
		ids = append(ids, anyID)
	}
	return ids
}

func appendFound(ids []uint32, id uint32) []uint32 {
	if id == 0 || slices.Contains(ids, id) {
		return ids
	}
	return append(ids, id)
}

func (k *lookupKey) custom(ids []uint32, v *schemas.CustomValue) []uint32 {
	switch k.column.Kind {
	case schemas.KindAddress:
		addr, _ := netip.AddrFromSlice(v.Bytes)
		return k.covering(ids, addr, 128)
	case schemas.KindText:
		return append(ids, k.text(string(v.Bytes)))
	}
	return append(ids, k.numbers[v.Number])
}

func (k *lookupKey) text(text string) uint32 {
	var room [128]byte
	return k.texts[string(appendFolded(room[:0], text))]
}

// covering appends the prefixes of at most so many bits that hold an address.
func (k *lookupKey) covering(ids []uint32, addr netip.Addr, bits int) []uint32 {
	if k.nested == nil || !addr.IsValid() {
		return ids
	}
	for id := k.longest.Find(addr.Unmap()); id != 0; id = k.nested[id].within {
		if k.nested[id].bits <= bits {
			ids = append(ids, id)
		}
	}
	return ids
}
