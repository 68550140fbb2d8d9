// Package batch gathers rows as columns, already in ClickHouse's Native format,
// so that an insert only has to write them to the socket.
//
// A batch copies all that it needs, and allocates nothing once it has grown. It
// is for one goroutine. Numbers are kept in the machine's byte order, which must
// be little-endian.
package batch

import (
	"bytes"
	"slices"
	"time"
	"unsafe"

	"github.com/weirflow/weir/internal/prefetch"
)

// Column is one column of a block. Its Native encoding is Data's pieces, one
// after another. They alias the batch, and hold until it next changes.
type Column struct {
	Name string
	Type string
	Data [][]byte
}

// raw views numbers as their bytes.
func raw[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

// extend lengthens *values by n, and returns the new part, which is not cleared.
func extend[T any](values *[]T, n int) []T {
	old := len(*values)
	*values = slices.Grow(*values, n)[:old+n]
	return (*values)[old:]
}

// extendColumn is extend for a column, which is too long to stay in the cache. It
// starts loading the memory for as many values again: the processor cannot follow
// so many columns by itself.
func extendColumn[T any](values *[]T, n int) []T {
	added := extend(values, n)
	prefetch.Range(raw(added[n:min(2*n, cap(added))]))
	return added
}

// appendFixed adds a column of fixed-width values to a block. A column of zeros
// is left out, since that is the table's default and costs nothing to send.
func appendFixed[T any](block []Column, name, typ string, values []T) []Column {
	data := raw(values)
	if len(data) == 0 || data[0] == 0 && bytes.Equal(data[1:], data[:len(data)-1]) {
		return block
	}
	return append(block, Column{name, typ, [][]byte{data}})
}

// countPeriods counts times, which are in the given unit, by the period they fall in.
func countPeriods(times []int64, unit, period time.Duration) map[time.Time]int {
	counts := map[time.Time]int{}
	for len(times) > 0 { // neighbours nearly always share a period
		start := time.Unix(0, times[0]*int64(unit)).UTC().Truncate(period)
		from := start.UnixNano() / int64(unit)
		to, n := from+int64(period/unit), 1
		for n < len(times) && times[n] >= from && times[n] < to {
			n++
		}
		counts[start] += n
		times = times[n:]
	}
	return counts
}
