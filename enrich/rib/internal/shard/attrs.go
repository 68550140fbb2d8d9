package shard

import (
	"hash/maphash"
	"slices"
	"unsafe"

	"github.com/weirflow/weir/internal/hugepage"
	"github.com/weirflow/weir/schemas"
)

// An attribute set is a run of words: this header, then the AS path, the
// communities and the large communities.
const (
	attrOriginAS = iota
	attrCounts   // AS numbers | communities<<16
	attrRank     // path length<<16 | origin<<14 | endsInSet | large communities
	attrLocalPref
	attrMED
	attrHeader

	maxListLen = 1<<16 - 1
	maxLarge   = 1<<13 - 1
	endsInSet  = 1 << 13
)

// attrSet is the words from the start of one attribute set on.
type attrSet []uint32

func (a attrSet) pathLen() int       { return int(a[attrCounts] & maxListLen) }
func (a attrSet) communities() int   { return int(a[attrCounts] >> 16) }
func (a attrSet) large() int         { return int(a[attrRank] & maxLarge) }
func (a attrSet) size() int          { return attrHeader + a.pathLen() + a.communities() + 3*a.large() }
func (a attrSet) pathLength() uint16 { return uint16(a[attrRank] >> 16) }
func (a attrSet) origin() uint8      { return uint8(a[attrRank] >> 14 & 3) }

// neighbourAS returns the AS that the route was learned from, or 0 for our own.
func (a attrSet) neighbourAS() uint32 {
	if a.pathLen() == 0 {
		return 0
	}
	return a[attrHeader]
}

// unpack points out's lists into the set, which never changes.
func (a attrSet) unpack(out *schemas.Attributes) {
	path, communities, large := a.pathLen(), a.communities(), a.large()
	out.ASPath = listAt[uint32](a, attrHeader, path)
	out.Communities = listAt[schemas.Community](a, attrHeader+path, communities)
	out.LargeCommunities = listAt[schemas.LargeCommunity](a, attrHeader+path+communities, large)
	out.PathLength, out.Origin = a.pathLength(), a.origin()
	out.LocalPref, out.MED = a[attrLocalPref], a[attrMED]
	if out.EndsInSet, out.BeforeSet = a[attrRank]&endsInSet != 0, 0; out.EndsInSet {
		out.BeforeSet = a[attrOriginAS]
	}
}

// listAt views n values that start at a word, without copying. A set's counts
// are checked against its length before it enters a pool.
func listAt[T byte | uint32 | schemas.Community | schemas.LargeCommunity](a attrSet, start, n int) []T {
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&a[start])), n)
}

// packAttrs appends a's words to b. It fails if a list is longer than any BGP
// message could hold.
func packAttrs(b []uint32, a *schemas.Attributes) ([]uint32, bool) {
	if len(a.ASPath) > maxListLen || len(a.Communities) > maxListLen || len(a.LargeCommunities) > maxLarge {
		return b, false
	}
	rank := uint32(a.PathLength)<<16 | uint32(min(a.Origin, 3))<<14 | uint32(len(a.LargeCommunities))
	if a.EndsInSet {
		rank |= endsInSet
	}
	b = append(b, a.OriginAS(), uint32(len(a.ASPath)|len(a.Communities)<<16), rank, a.LocalPref, a.MED)
	b = append(b, a.ASPath...)
	for _, c := range a.Communities {
		b = append(b, uint32(c))
	}
	for _, c := range a.LargeCommunities {
		b = append(b, c.Global, c.Local1, c.Local2)
	}
	return b, true
}

// attrPool stores each distinct attribute set once, and names it by its offset.
type attrPool struct {
	words []uint32 // append-only; offset 0 is unused
	slots []uint32 // offsets, in an open-addressed hash table
	count int
}

var attrSeed = maphash.MakeSeed()

func newAttrPool(words int) attrPool { return attrPool{words: hugepage.Make[uint32](1, 1+words)} }

func overLoadFactor(sets, slots int) bool { return 8*sets > 5*slots }

func (p *attrPool) at(offset uint32) attrSet {
	a := attrSet(p.words[offset:])
	return a[:a.size()]
}

func (p *attrPool) home(a attrSet) int {
	return int(maphash.Bytes(attrSeed, listAt[byte](a, 0, 4*len(a))) & uint64(len(p.slots)-1))
}

// intern returns the offset of a set, which it adds if it is new.
func (p *attrPool) intern(a attrSet) uint32 {
	if overLoadFactor(p.count+1, len(p.slots)) {
		p.rehash()
	}
	for i := p.home(a); p.slots[i] != 0; i = (i + 1) & (len(p.slots) - 1) {
		if slices.Equal(p.at(p.slots[i]), a) {
			return p.slots[i]
		}
	}
	offset := p.add(a)
	p.link(offset)
	return offset
}

// add only stores a set. It is for filling a new pool with distinct sets, whose
// hash table the first intern then builds.
func (p *attrPool) add(a attrSet) uint32 {
	offset := uint32(len(p.words))
	p.words = append(grown(p.words, len(a)), a...)
	p.count++
	return offset
}

func (p *attrPool) rehash() {
	slots := 16
	for overLoadFactor(p.count+1, slots) {
		slots *= 2
	}
	p.slots = make([]uint32, slots)
	for offset := uint32(1); int(offset) < len(p.words); offset += uint32(len(p.at(offset))) {
		p.link(offset)
	}
}

func (p *attrPool) link(offset uint32) {
	i := p.home(p.at(offset))
	for p.slots[i] != 0 {
		i = (i + 1) & (len(p.slots) - 1)
	}
	p.slots[i] = offset
}
