package index

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/weirflow/weir/internal/hugepage"
)

// MaxPrefixes is the most prefixes that a Ref can number.
const MaxPrefixes = 1<<24 - 1

const (
	maxSlots    = fanout << 24
	insertSlots = fanout * (128 - rootBits) / stride // the most that one insert adds
)

// Index is a growing set of prefixes. It is safe for concurrent use.
type Index struct {
	trie  atomic.Pointer[Trie]
	limit int

	_     [64]byte   // keeps inserts off the cache line that readers load
	mu    sync.Mutex // held to insert
	size  atomic.Int64
	slots int // in use
}

// New returns an index for at most limit prefixes.
func New(limit int) *Index {
	x := &Index{limit: min(limit, MaxPrefixes), slots: rootSlots}
	x.trie.Store(&Trie{make([]uint32, rootSlots+rootSlots/32), make([]record, 1<<12)})
	return x
}

// Load returns the trie as it is now.
func (x *Index) Load() *Trie { return x.trie.Load() }

// Len counts the prefixes.
func (x *Index) Len() int { return int(x.size.Load()) }

// Bytes returns the memory held.
func (x *Index) Bytes() int64 {
	t := x.Load()
	return int64(4*len(t.slots) + int(unsafe.Sizeof(record{}))*len(t.records))
}

// Add returns a prefix's Ref, and inserts the prefix if it is new. It returns
// zero if the index is full.
func (x *Index) Add(k Key, bits int) Ref {
	if r := x.Load().Find(k, bits); r != 0 {
		return r
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.add(k, bits)
}

// Entry is a prefix for AddEach, which sets its Ref.
type Entry struct {
	Key  Key
	Bits int
	Ref  Ref
}

// AddEach is Add for many prefixes. It takes the lock once, if at all.
//
// Routers' checkpoints list much the same prefixes in the same order. So after
// the first of them, a prefix's id is nearly always the one after the last.
func (x *Index) AddEach(entries []Entry) {
	whole := x.Len() - 1 // the newest may still be half inserted
	for t, next := x.Load(), uint32(1); len(entries) > 0; entries = entries[1:] {
		e := &entries[0]
		if int(next) <= whole && t.records[next].is(e.Key, e.Bits) {
			e.Ref = refOf(next, e.Bits)
		} else if e.Ref = t.Find(e.Key, e.Bits); e.Ref == 0 {
			break
		}
		next = e.Ref.ID() + 1
	}
	if len(entries) == 0 {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for i := range entries {
		entries[i].Ref = x.add(entries[i].Key, entries[i].Bits)
	}
}

func (x *Index) add(k Key, bits int) Ref {
	parent := x.Load().Longest(k, bits)
	if parent.Bits() == bits {
		return parent
	}
	if x.Len() >= x.limit || x.slots+insertSlots > maxSlots {
		return 0
	}
	t := x.reserve(1)
	k = k.Masked(bits)
	r := refOf(uint32(x.size.Add(1)), bits)
	t.records[r.ID()] = record{k.Hi, k.Lo, uint32(parent), uint8(bits), k.V6}
	x.place(t, k, r, parent)
	return r
}

// Expect makes room for a total of n prefixes in one step.
func (x *Index) Expect(n int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if more := min(n, x.limit) - x.Len(); more > 0 {
		x.reserve(more)
	}
}

// reserve makes room for n more prefixes: surely for one, and for the rest if
// they need as many nodes as the Internet's table does.
func (x *Index) reserve(n int) *Trie {
	const usualSlots = 3
	t := x.Load()
	records, slots := x.Len()+1+n, x.slots+insertSlots+usualSlots*n
	if records <= len(t.records) && slots <= len(t.slots) {
		return t
	}
	records, slots = max(len(t.records), records+x.Len()), max(len(t.slots), slots+x.slots-rootSlots)
	grown := &Trie{
		hugepage.Make[uint32](slots, slots),
		hugepage.Make[record](records, records),
	}
	copy(grown.slots, t.slots[:x.slots])
	copy(grown.records, t.records[:x.Len()+1])
	x.trie.Store(grown)
	return grown
}

// place makes the new prefix r reachable from every slot that it overlaps.
func (x *Index) place(t *Trie, k Key, r, parent Ref) {
	i, depth := k.root(), rootBits
	for ; depth < r.Bits(); depth += stride {
		held := t.slot(i)
		if !held.isNode() {
			if held == parent || k.shared(&t.records[held.ID()]) >= r.Bits() && held.Bits() > r.Bits() {
				t.cover(i, r, parent) // the slot's prefixes still form one chain
				return
			}
			held = x.split(t, i, depth)
		}
		i = held.firstSlot() + k.digit(depth)
	}
	for n := range uint32(1) << (depth - r.Bits()) {
		t.cover(i+n, r, parent)
	}
}

// cover puts r just below its parent on the chains under slot i.
func (t *Trie) cover(i uint32, r, parent Ref) {
	switch held := t.slot(i); {
	case held == parent:
		atomic.StoreUint32(&t.slots[i], uint32(r))
	case held.isNode():
		for n := range uint32(fanout) {
			t.cover(held.firstSlot()+n, r, parent)
		}
	default:
		for t.Parent(held).Bits() > r.Bits() {
			held = t.Parent(held)
		}
		if t.Parent(held) != r {
			atomic.StoreUint32(&t.records[held.ID()].parent, uint32(r))
		}
	}
}

// split replaces the prefix in slot i with a node that gives the same answers.
func (x *Index) split(t *Trie, i uint32, depth int) Ref {
	node := Ref(x.slots/fanout)<<8 | nodeTag
	slots := t.slots[x.slots : x.slots+fanout]
	x.slots += fanout
	r := t.slot(i)
	for ; r.Bits() > depth; r = t.Parent(r) {
		k, bits := t.Prefix(r.ID())
		fill(slots[k.digit(depth):][:1<<max(depth+stride-bits, 0)], r)
	}
	fill(slots, r)
	atomic.StoreUint32(&t.slots[i], uint32(node))
	return node
}

// fill sets the slots that no longer prefix has taken.
func fill(slots []uint32, r Ref) {
	for i := range slots {
		if slots[i] == 0 {
			slots[i] = uint32(r)
		}
	}
}
