package batch

import (
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"unsafe"

	"github.com/weirflow/weir/internal/splitmix"
)

// cells reads the rows of an encoded column, whichever encoder made it.
type cells interface {
	// hash adds a hash of each row's value to that row's sum. Each call picks other
	// hashes at random, so no sender can make two rows collide.
	hash(sums []id)
	// pick encodes some rows, which may repeat.
	pick(rows []uint32) [][]byte
}

// cellsOf supports every type that schemas.Column has.
func cellsOf(c Column, rows int) cells {
	switch {
	case strings.HasPrefix(c.Type, "Array(Low"):
		return listCells{view[uint64](c.Data[1]), codedCellsOf(c)}
	case strings.HasPrefix(c.Type, "Array("):
		return listCells{view[uint64](c.Data[0]), fixedCells[uint32](view[uint32](c.Data[1]))}
	case strings.HasPrefix(c.Type, "Low"):
		return codedCellsOf(c)
	case c.Type == "String":
		return splitTexts(c.Data[0])
	}
	return fixedCellsOf(c.Data[0], len(c.Data[0])/rows)
}

// view is the opposite of raw.
func view[T any](data []byte) []T {
	var one T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(one)))
}

// widen makes 96 bits of a hash, so that sums of different hashes collide less often.
func widen(hash uint64) id { return id{hash, uint32((hash ^ hash>>32) * 0x9e3779b97f4a7c15 >> 32)} }

func (a id) plus(b id) id { return id{a.lo + b.lo, a.hi + b.hi} }

func gather[T any](values []T, rows []uint32) []T {
	picked := make([]T, len(rows))
	for i, row := range rows {
		picked[i] = values[row]
	}
	return picked
}

type unsigned interface {
	uint8 | uint16 | uint32 | uint64
}

type fixedCells[T unsigned] []T

func fixedCellsOf(data []byte, width int) cells {
	switch width {
	case 1:
		return fixedCells[uint8](data)
	case 2:
		return fixedCells[uint16](view[uint16](data))
	case 4:
		return fixedCells[uint32](view[uint32](data))
	case 8:
		return fixedCells[uint64](view[uint64](data))
	}
	return splitAddresses(data)
}

func (c fixedCells[T]) hash(sums []id) {
	seed := rand.Uint64()
	for i, v := range c[:len(sums)] {
		sums[i] = sums[i].plus(widen(splitmix.Hash(uint64(v) + seed)))
	}
}

func (c fixedCells[T]) pick(rows []uint32) [][]byte { return [][]byte{raw(gather(c, rows))} }

// textCells are values of any length, each as it is encoded.
type textCells [][]byte

func splitTexts(data []byte) (texts textCells) {
	for len(data) > 0 {
		length, header := binary.Uvarint(data)
		texts, data = append(texts, data[:header+int(length)]), data[header+int(length):]
	}
	return texts
}

func splitAddresses(data []byte) (addresses textCells) {
	for ; len(data) > 0; data = data[16:] {
		addresses = append(addresses, data[:16])
	}
	return addresses
}

func (c textCells) hash(sums []id) {
	seed := maphash.MakeSeed()
	for i, text := range c {
		sums[i] = sums[i].plus(widen(maphash.Bytes(seed, text)))
	}
}

func (c textCells) pick(rows []uint32) [][]byte {
	var data []byte
	for _, row := range rows {
		data = append(data, c[row]...)
	}
	return [][]byte{data}
}

// codedCells are a LowCardinality column's. Its dictionary may repeat a value.
type codedCells[K uint8 | uint16 | uint32] struct {
	header, encoded []byte
	dictionary      textCells
	keys            []K
}

// codedCellsOf takes apart what encodedKeys.with has put together.
func codedCellsOf(c Column) cells {
	header, encoded, keys := c.Data[2], c.Data[3], c.Data[5]
	split := splitTexts
	if strings.Contains(c.Type, "IPv6") {
		split = splitAddresses
	}
	switch header[0] {
	case widthByte:
		return codedCells[uint8]{header, encoded, split(encoded), keys}
	case widthShort:
		return codedCells[uint16]{header, encoded, split(encoded), view[uint16](keys)}
	}
	return codedCells[uint32]{header, encoded, split(encoded), view[uint32](keys)}
}

func (c codedCells[K]) hash(sums []id) {
	hashes, differ := make([]id, len(c.dictionary)), false
	c.dictionary.hash(hashes)
	for _, h := range hashes {
		differ = differ || h != hashes[0]
	}
	if !differ { // as with most labels
		return
	}
	for i, key := range c.keys[:len(sums)] {
		sums[i] = sums[i].plus(hashes[key])
	}
}

func (c codedCells[K]) pick(rows []uint32) [][]byte {
	return encodedKeys{c.header, raw([]uint64{uint64(len(rows))}), raw(gather(c.keys, rows))}.with(c.encoded, nil)
}

// listCells are an array column's.
type listCells struct {
	ends  []uint64
	items cells
}

func (c listCells) hash(sums []id) {
	items := make([]id, c.ends[len(c.ends)-1])
	c.items.hash(items)
	seed, start := rand.Uint64(), uint64(0)
	for i, end := range c.ends {
		hash := seed
		for _, item := range items[start:end] {
			hash = splitmix.Hash(hash + item.lo)
		}
		sums[i], start = sums[i].plus(widen(hash)), end
	}
}

func (c listCells) pick(rows []uint32) [][]byte {
	ends, items := make([]uint64, len(rows)), make([]uint32, 0, 3*len(rows))
	for i, row := range rows {
		var start uint64
		if row > 0 {
			start = c.ends[row-1]
		}
		for item := start; item < c.ends[row]; item++ {
			items = append(items, uint32(item))
		}
		ends[i] = uint64(len(items))
	}
	data := c.items.pick(items)
	switch {
	case len(data) == 1:
		return [][]byte{raw(ends), data[0]}
	case len(items) == 0: // ClickHouse then expects no dictionary
		return [][]byte{lowCardinalityVersion, raw(ends)}
	}
	data[1] = raw(ends)
	return data
}
