// Package index numbers prefixes densely and finds those that cover an address.
//
// It is an insert-only trie in two flat arrays. Invariants:
//
//   - Each prefix links to its parent, the longest other prefix that holds it.
//   - A slot names a node, or a prefix whose chain of parents has every prefix
//     that overlaps the slot. So a lone deep prefix needs no nodes above it.
//   - A record or node is filled in before an atomic store makes it reachable,
//     and each such store keeps every earlier prefix on its chains. Readers
//     therefore need no lock, and a half-done insert hides nothing.
//   - Growing copies both arrays, which leaves the old pair frozen and whole.
package index

import (
	"sync/atomic"

	"github.com/weirflow/weir/internal/prefetch"
)

const (
	rootBits  = 20
	stride    = 4
	fanout    = 1 << stride // a node fills one cache line
	rootSlots = 2 << rootBits
	nodeTag   = 0xff
)

// Ref names a prefix, with its length so that most lookups never read its
// record. Zero is no prefix. Within the trie, nodeTag marks a node instead.
type Ref uint32

func refOf(id uint32, bits int) Ref { return Ref(id<<8) | Ref(bits+1) }

// ID returns the prefix's dense number, which starts at 1.
func (r Ref) ID() uint32 { return uint32(r >> 8) }

// Bits returns the prefix's length, or -1 for no prefix.
func (r Ref) Bits() int { return int(r&0xff) - 1 }

func (r Ref) isNode() bool      { return r&0xff == nodeTag }
func (r Ref) firstSlot() uint32 { return r.ID() * fanout }

type record struct {
	hi, lo uint64
	parent uint32 // a Ref, accessed atomically
	bits   uint8
	v6     bool
}

func (r *record) is(k Key, bits int) bool {
	return r.hi == k.Hi && r.lo == k.Lo && int(r.bits) == bits && r.v6 == k.V6
}

// Trie reads an Index. It has at least the prefixes added before it was loaded.
type Trie struct {
	slots   []uint32 // Refs, accessed atomically
	records []record
}

func (t *Trie) slot(i uint32) Ref { return Ref(atomic.LoadUint32(&t.slots[i])) }

// Parent returns the longest other prefix that holds r.
func (t *Trie) Parent(r Ref) Ref { return Ref(atomic.LoadUint32(&t.records[r.ID()].parent)) }

// Prefix returns the prefix that has an id.
func (t *Trie) Prefix(id uint32) (Key, int) {
	r := &t.records[id]
	return Key{r.hi, r.lo, r.v6}, int(r.bits)
}

// Longest returns the longest prefix of at most limit bits that holds the key.
func (t *Trie) Longest(k Key, limit int) Ref {
	r, depth := t.slot(k.root()), rootBits
	for ; r.isNode(); depth += stride {
		r = t.slot(r.firstSlot() + k.digit(depth))
	}
	for r.Bits() > limit {
		r = t.Parent(r)
	}
	return t.holder(r, k, depth)
}

// holder climbs from the prefix in k's slot to the first that holds k.
func (t *Trie) holder(r Ref, k Key, depth int) Ref {
	for r.Bits() > depth && k.shared(&t.records[r.ID()]) < r.Bits() {
		r = t.Parent(r)
	}
	return r
}

// Find returns exactly that prefix, or zero.
func (t *Trie) Find(k Key, bits int) Ref {
	if r := t.Longest(k, bits); r.Bits() == bits {
		return r
	}
	return 0
}

// Group is how many walks Prefetch takes at a time. It is about as many cache
// misses as a core can have under way. With more, asking for them stalls it.
const Group = 16

// Prefetch is for a list of walks that has just grown by a Group. It starts
// loading the first slots of that group, and the second of the group before.
func (t *Trie) Prefetch(walks []Walk) {
	var at [2 * Group]uint32
	n := Group
	last := (*[Group]Walk)(walks[len(walks)-Group:])
	for i := range last {
		at[i] = last[i].Key.root()
	}
	if len(walks) > Group {
		before := (*[Group]Walk)(walks[len(walks)-2*Group:])
		for i := range before {
			r := t.slot(before[i].Key.root())
			at[n%len(at)] = r.firstSlot() + before[i].Key.digit(rootBits)
			n += oneIf(r.isNode())
		}
	}
	prefetch.Each(t.slots, at[:n], 0)
}

// BatchSize is the most walks that one call of LongestEach takes.
const BatchSize = 256

// Walk is one address to look up.
type Walk struct {
	Key   Key
	Ref   Ref // the result
	depth uint8
}

// LongestEach finds the longest prefix for each walk. It takes all of them
// down one level at a time. Its loads are in short loops of their own, and no
// branch depends on them, so that the processor overlaps their cache misses.
func (t *Trie) LongestEach(walks []Walk) {
	var at [BatchSize]uint32 // for each active walk: a slot, then what it holds
	var active, unsure [BatchSize]uint8
	for i := range walks {
		at[uint8(i)], active[uint8(i)] = walks[i].Key.root(), uint8(i)
	}
	slots, doubts := t.slots, 0
	for n, depth := len(walks), rootBits; n > 0; depth += stride {
		level := at[:n]
		if depth > rootBits {
			prefetch.Each(slots, level, 0)
		}
		for j, slot := range level {
			level[j] = atomic.LoadUint32(&slots[slot])
		}
		n = 0
		for j, held := range level {
			i, r := active[uint8(j)], Ref(held)
			w := &walks[i]
			w.Ref, w.depth = r, uint8(depth)
			at[uint8(n)], active[uint8(n)] = r.firstSlot()+w.Key.digit(depth), i
			n += oneIf(r.isNode())
		}
	}
	for i := range walks {
		unsure[uint8(doubts)], at[uint8(doubts)] = uint8(i), walks[i].Ref.ID()
		doubts += oneIf(walks[i].Ref.Bits() > int(walks[i].depth))
	}
	prefetch.Each(t.records, at[:doubts], 0)
	for _, i := range unsure[:doubts] {
		w := &walks[i]
		w.Ref = t.holder(w.Ref, w.Key, int(w.depth))
	}
}

// oneIf compiles to no branch.
func oneIf(b bool) (n int) {
	if b {
		n = 1
	}
	return n
}
