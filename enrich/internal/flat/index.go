package flat

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/internal/hugepage"
	"github.com/weirflow/weir/internal/prefetch"
)

// mixed marks a bucket whose addresses differ in value. Its other bits are the
// index of the step that the bucket starts in.
const mixed = 1 << 31

// Index is Steps laid out for lookups. It never changes.
//
// In a large Index a lookup waits on memory. So a whole Batch takes each step
// together, after prefetching what that step reads.
type Index struct {
	buckets []uint32 // by an IPv4 address's leading bits: its value, or mixed
	shift   uint
	v4      []step4
	v6      tree6
}

type step4 struct{ start, value uint32 }

// NewIndex lays s out.
func NewIndex(s Steps) *Index {
	width := min(max(bits.Len(uint(len(s.v4)))+3, 16), 24)
	x := &Index{
		buckets: hugepage.Make[uint32](1<<width, 1<<width),
		shift:   uint(32 - width),
		v4:      hugepage.Make[step4](len(s.v4), len(s.v4)),
		v6:      newTree6(s.v6),
	}
	for i, step := range s.v4 {
		x.v4[i] = step4{uint32(step.start.hi >> 32), step.value}
	}
	at := 0
	for b := range uint32(len(x.buckets)) {
		for at+1 < len(x.v4) && x.v4[at+1].start <= b<<x.shift {
			at++
		}
		if at+1 < len(x.v4) && x.v4[at+1].start>>x.shift == b {
			x.buckets[b] = mixed | uint32(at)
		} else {
			x.buckets[b] = x.v4[at].value
		}
	}
	return x
}

// Batch is addresses to look up together. It is reused, and for one goroutine.
type Batch struct {
	v4      []query4
	v6      []query6
	pending []query4
	at      []uint32 // for each query, where its next step reads
}

type query4 struct{ addr, slot uint32 }

type query6 struct {
	addr point
	slot uint32
}

// Reset empties the batch.
func (b *Batch) Reset() { b.v4, b.v6 = b.v4[:0], b.v6[:0] }

// Add asks for an address's value to be put in a slot of Lookup's result.
func (b *Batch) Add(addr netip.Addr, slot int) {
	if addr.Is4() {
		bytes := addr.As4()
		b.v4 = append(b.v4, query4{binary.BigEndian.Uint32(bytes[:]), uint32(slot)})
	} else if addr.IsValid() {
		b.v6 = append(b.v6, query6{addr: pointOf(addr), slot: uint32(slot)})
	}
}

// Prefetch starts loading what a Lookup reads first, for the last few addresses
// of the batch. Called as the batch grows, it hides that wait behind other work.
func (x *Index) Prefetch(b *Batch, last int) {
	if x == nil {
		return
	}
	queries := b.v4[max(len(b.v4)-last, 0):]
	at, shift := b.places(len(queries)), x.shift&31
	for i, q := range queries {
		at[i] = q.addr >> shift
	}
	prefetch.Each(x.buckets, at, 0)
}

// Lookup fills the batch's slots in values, and zeroes the others. A nil Index
// has no values.
func (x *Index) Lookup(b *Batch, values []uint32) {
	clear(values)
	if x != nil {
		x.lookup4(b, values)
		x.v6.lookup(b.v6, b.places(len(b.v6)), values)
	}
}

func (b *Batch) places(n int) []uint32 {
	b.at = slices.Grow(b.at[:0], n)
	return b.at[:n]
}

func (x *Index) lookup4(b *Batch, values []uint32) {
	at, buckets, shift := b.places(len(b.v4)), x.buckets, x.shift&31
	for i, q := range b.v4 { // a loop of its own, since the next one's stores would hold these loads up
		at[i] = buckets[q.addr>>shift]
	}
	b.pending = slices.Grow(b.pending[:0], len(b.v4))
	pending, n := b.pending[:len(b.v4)], uint32(0)
	for i, q := range b.v4 {
		bucket := at[i]
		values[q.slot], pending[n], at[n] = bucket, q, bucket&^mixed
		n += bucket / mixed
	}
	prefetch.Each(x.v4, at[:n], 0)
	prefetch.Each(x.v4, at[:n], nearSteps)
	for i, q := range pending[:n] {
		values[q.slot] = search4(x.v4[at[i]:], q.addr)
	}
}

// nearSteps is how far into a bucket's steps a search looks first.
const nearSteps = 4

// search4 finds an address that is likely to be in one of the first few steps.
func search4(steps []step4, addr uint32) uint32 {
	size := nearSteps
	for size < len(steps) && steps[size].start <= addr {
		size *= 4
	}
	at := 0
	for size = min(size, len(steps)); size > 1; size -= size / 2 {
		beyond := int((int64(addr) - int64(steps[at+size/2].start)) >> 63)
		at += size / 2 &^ beyond
	}
	return steps[at].value
}
