// Package shard holds one router's routes and their recent history.
//
// One writer changes a Shard and takes Views of it, which any number of
// readers share without a lock. Invariants:
//
//   - Versions, attribute sets, vias and time points are only appended. Nothing that
//     a View can reach is reused; the garbage collector frees it.
//   - Only heads change in place, atomically. A head may so lead to versions
//     newer than a View, which steps back over them: a View is a snapshot.
//   - Versions are appended in time order, so a lookup for a past time ignores
//     everything after one offset.
//   - Tables are copied before the first change after a View, as is what is
//     known of the VRFs.
package shard

import (
	"slices"
	"sync/atomic"

	"github.com/weirflow/weir/internal/hugepage"
)

// A version is one prefix's list of routes from some moment on: this header,
// then the routes, sorted by VRF and then best first.
const (
	versionPrev  = iota // the offset of the version before, or 0
	versionShape        // routes<<shapeBits | flags
	versionHeader

	shapeWide = 1 // routes have a path id and a label
	shapeMED  = 2 // MED may overrule the order of the routes
	shapeBits = 2

	// firstVersion aligns versions of one route, so that none spans two cache lines.
	firstVersion = 4

	pageBits = 8
	pageSize = 1 << pageBits
)

// Route is one entry of a version. Its numbers mean something only to the View
// that gave it.
type Route struct {
	via, attrs    uint32
	PathID, Label uint32
}

// IsValid reports whether r is a route. The zero Route is none.
func (r *Route) IsValid() bool { return r.attrs != 0 }

// version is the words from the start of one version on.
type version []uint32

func (v version) len() int     { return int(v[versionShape] >> shapeBits) }
func (v version) width() int   { return 2 + 2*int(v[versionShape]&shapeWide) }
func (v version) size() int    { return versionHeader + v.len()*v.width() }
func (v version) hasMED() bool { return v[versionShape]&shapeMED != 0 }

func (v version) via(i int) uint32 { return v[versionHeader+i*v.width()] }

func (v version) route(i int) Route {
	w := v[versionHeader+i*v.width():]
	if v[versionShape]&shapeWide == 0 {
		return Route{via: w[0], attrs: w[1]}
	}
	return Route{w[0], w[1], w[2], w[3]}
}

// store maps prefix ids to chains of versions. Heads come in pages, so that a
// router with few routes pays little for the prefixes of the others.
type store struct {
	pages    []uint32 // by id>>pageBits: an offset in heads; atomic
	heads    []uint32 // offsets in versions; atomic. Page 0 stays empty.
	versions []uint32 // offset 0 is an empty version
}

func newStore(prefixes, words int) store {
	return store{
		heads:    hugepage.Make[uint32](pageSize, 2*pageSize+prefixes),
		versions: hugepage.Make[uint32](firstVersion, firstVersion+words),
	}
}

// place returns where in heads a prefix's head lies. For a prefix with no page,
// that is in the empty one.
func (s *store) place(id uint32) uint32 {
	if page := int(id >> pageBits); page < len(s.pages) {
		// A page past the end was added after this copy of the store was taken.
		if i := atomic.LoadUint32(&s.pages[page]) + id%pageSize; int(i) < len(s.heads) {
			return i
		}
	}
	return 0
}

// Head returns the offset of a prefix's newest version.
func (s *store) Head(id uint32) uint32 { return atomic.LoadUint32(&s.heads[s.place(id)]) }

// version reads up to the capacity, where versions newer than a View lie.
func (s *store) version(offset uint32) version { return s.versions[offset:cap(s.versions)] }

// before follows a chain to its newest version below an offset.
func (s *store) before(offset, limit uint32) version {
	for offset >= limit {
		offset = s.version(offset)[versionPrev]
	}
	return s.version(offset)
}

// push makes routes a prefix's newest version, and returns that.
func (s *store) push(id uint32, routes []Route, med bool) version {
	shape, width := uint32(len(routes))<<shapeBits, 2
	for _, r := range routes {
		if r.PathID|r.Label != 0 {
			shape, width = shape|shapeWide, 4
		}
	}
	if med && len(routes) > 1 {
		shape |= shapeMED
	}
	if size := versionHeader + width*len(routes); len(s.versions)+size > cap(s.versions) {
		// Views of the old array must never see a head that leads past its end.
		s.versions = grown(s.versions, size)
		s.heads = moved(s.heads, cap(s.heads))
	}
	head, offset := s.headOf(id), len(s.versions)
	s.versions = append(s.versions, *head, shape)
	for _, r := range routes {
		s.versions = append(s.versions, r.via, r.attrs)
		if width == 4 {
			s.versions = append(s.versions, r.PathID, r.Label)
		}
	}
	atomic.StoreUint32(head, uint32(offset))
	return s.versions[offset:]
}

func (s *store) headOf(id uint32) *uint32 { return &s.pageOf(id)[id%pageSize] }

// pageOf returns the page of heads that has a prefix's, until the next call.
func (s *store) pageOf(id uint32) []uint32 {
	page := int(id >> pageBits)
	if page >= len(s.pages) {
		s.pages = slices.Grow(s.pages, page+1-len(s.pages))[:page+1]
	}
	if s.pages[page] == 0 {
		offset := len(s.heads)
		s.heads = grown(s.heads, pageSize)[:offset+pageSize]
		atomic.StoreUint32(&s.pages[page], uint32(offset))
	}
	return s.heads[s.pages[page]:][:pageSize]
}

// each yields the id and head of every prefix that has a version.
func (s *store) each(yield func(id, head uint32) bool) {
	for page, offset := range s.pages {
		if offset == 0 {
			continue
		}
		for i, head := range s.heads[offset : offset+pageSize] {
			if head != 0 && !yield(uint32(page<<pageBits+i), head) {
				return
			}
		}
	}
}

// grown returns words with room for n more. Large arrays grow by a quarter,
// since their slack is most of what the RIB wastes.
func grown(words []uint32, n int) []uint32 {
	need := len(words) + n
	if need <= cap(words) {
		return words
	}
	return moved(words, need+max(need/4, min(need, 1<<17)))
}

func moved(words []uint32, capacity int) []uint32 {
	return append(hugepage.Make[uint32](0, capacity), words...)
}
