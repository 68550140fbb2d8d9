package rpki

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	forever = math.MaxUint32
	// maxSources is the bits of a mask. It counts sources that were renamed too.
	maxSources = 64
)

func second(t time.Time) uint32 { return uint32(min(max(t.Unix(), 0), forever-1)) }

// span is the Unix seconds from one up to another.
type span struct{ from, until uint32 }

func (s span) holds(t uint32) bool { return s.from <= t && t < s.until }

// entry is a VRP, and one span of time for which a source's set had it.
type entry struct {
	VRP
	span
	parent int32 // the nearest earlier entry that covers this one, or -1
}

// source is a cache or a file. What its slices hold never changes.
type source struct {
	name    string
	entries []entry // by VRP, then by time
	valid   []span  // when its set had not expired
	digest  uint64
	updated uint32
	size    int // of its latest set
}

// edit is a change that is not yet in a source's entries.
type edit struct {
	VRP
	time     uint32
	announce bool
}

// History gathers updates into Tables. It is for one goroutine, and its zero value is empty.
type History struct {
	sources []source
	pending [maxSources][]edit
	horizon uint32
	serial  uint32
	changed *blocks // shared with Tables, so it is copied before a change
}

// ErrOtherBase marks a change to a set that its source does not have, as from a
// writer that was replaced.
var ErrOtherBase = errors.New("the update changes a set that its source does not have")

// Apply takes the next update. On an error nothing changes.
func (h *History) Apply(u *Update) error {
	i := slices.IndexFunc(h.sources, func(s source) bool { return s.name == u.Source })
	switch {
	case !u.Snapshot && (i < 0 || h.sources[i].digest != u.Base):
		return ErrOtherBase
	case i < 0 && len(h.sources) == maxSources:
		return fmt.Errorf("there are more than %d sources", maxSources)
	case i < 0:
		i, h.sources = len(h.sources), append(h.sources, source{name: u.Source})
	}
	s, withdrawn, announced := &h.sources[i], u.Withdrawn, u.Announced
	if u.Snapshot {
		h.merge(i)
		old := s.latest()
		withdrawn, announced = old.Without(u.Announced), u.Announced.Without(old)
	}
	s.updated = max(s.updated, second(u.Time)) // a new writer's clock may be behind
	s.digest += announced.digest() - withdrawn.digest()
	h.pending[i] = slices.Grow(h.pending[i], len(withdrawn)+len(announced))
	for _, v := range withdrawn {
		h.pending[i] = append(h.pending[i], edit{v, s.updated, false})
	}
	for _, v := range announced {
		h.pending[i] = append(h.pending[i], edit{v, s.updated, true})
	}
	next, n := span{s.updated, max(s.updated, second(u.Expires))}, len(s.valid)
	if n > 0 && s.valid[n-1].until >= next.from {
		n--
		next.from = s.valid[n].from
	}
	s.valid = append(s.valid[:n:n], next)
	return nil
}

// Forget discards the history before a time, at each source's next change.
func (h *History) Forget(before time.Time) { h.horizon = second(before) }

// Table returns all that has been applied.
func (h *History) Table() *Table {
	for i := range h.sources {
		h.merge(i)
	}
	return &Table{history: h, sources: slices.Clone(h.sources), serial: h.serial, changed: h.changed}
}

// merge rewrites a source's entries with its pending edits.
func (h *History) merge(i int) {
	s, edits := &h.sources[i], h.pending[i]
	if len(edits) == 0 {
		return
	}
	h.pending[i], h.serial, h.changed = nil, h.serial+1, h.changed.clone()
	slices.SortStableFunc(edits, func(a, b edit) int { return compare(a.VRP, b.VRP) })
	old, merged := s.entries, make([]entry, 0, len(s.entries)+len(edits))
	for _, e := range edits {
		n := 0
		for n < len(old) && compare(old[n].VRP, e.VRP) <= 0 {
			n++
		}
		merged, old = append(merged, old[:n]...), old[n:]
		last := len(merged) - 1
		switch inForce := last >= 0 && merged[last].VRP == e.VRP && merged[last].until == forever; {
		case inForce && !e.announce:
			merged[last].until = e.time
		case !inForce && e.announce:
			merged = append(merged, entry{VRP: e.VRP, span: span{e.time, forever}})
		}
		h.changed.mark(e.VRP, h.serial)
	}
	merged = slices.DeleteFunc(append(merged, old...), func(e entry) bool { return e.until <= max(e.from, h.horizon) })
	s.entries, s.size = merged, 0
	for j := range merged {
		e := &merged[j]
		for e.parent = int32(j - 1); e.parent >= 0 && !merged[e.parent].covers(&e.VRP); {
			e.parent = merged[e.parent].parent
		}
		if e.until == forever {
			s.size++
		}
	}
	s.valid = slices.Clone(s.valid)
	for j := range s.valid { // what is forgotten is unknown
		s.valid[j].from = min(max(s.valid[j].from, h.horizon), s.valid[j].until)
	}
}

func (s *source) latest() Set {
	set := make(Set, 0, s.size)
	for i := range s.entries {
		if s.entries[i].until == forever {
			set = append(set, s.entries[i].VRP)
		}
	}
	return set
}

// blocks holds, for each block of addresses, the serial of the last change of a
// VRP that overlaps it. A block is an IPv4 /16, or the IPv6 /28s that differ only
// in their first 12 bits.
type blocks [2 << 16]uint32

func (b *blocks) clone() *blocks {
	next := new(blocks)
	if b != nil {
		*next = *b
	}
	return next
}

// blockRange returns the first block that a prefix overlaps, and how many it does.
func blockRange(v VRP) (first, count int) {
	if v.family == 4 {
		return int(v.hi >> 48), 1 << max(16-int(v.bits), 0)
	}
	return 1<<16 + int(v.hi>>36&0xffff), 1 << min(max(28-int(v.bits), 0), 16)
}

func (b *blocks) mark(v VRP, serial uint32) {
	first, count := blockRange(v)
	for i := range count {
		b[first+i] = serial
	}
}
