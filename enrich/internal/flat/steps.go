// Package flat maps addresses to small numbers, for data that is built once and
// read for every flow. Nested prefixes are flattened into steps, each a run of
// addresses with one value, so a lookup is a search in an array with no pointers.
package flat

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"sort"
)

// point is an address. IPv4 takes the top 32 bits, in a list of its own.
type point struct{ hi, lo uint64 }

func pointOf(addr netip.Addr) point {
	b := addr.As16()
	if addr.Is4() {
		return point{hi: uint64(binary.BigEndian.Uint32(b[12:])) << 32}
	}
	return point{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])}
}

// below is 1 if p comes before q, and 0 if not. It has no branch to mispredict.
func (p point) below(q point) uint64 {
	_, borrow := bits.Sub64(p.lo, q.lo, 0)
	_, borrow = bits.Sub64(p.hi, q.hi, borrow)
	return borrow
}

// step gives its value to the addresses from start up to the next step.
type step struct {
	start point
	value uint32
}

// stepList is steps in order. The first starts at zero, and neighbours differ in value.
type stepList []step

func (s stepList) add(start point, value uint32) stepList {
	if len(s) > 0 && s[len(s)-1].start == start {
		s = s[:len(s)-1]
	}
	if len(s) > 0 && s[len(s)-1].value == value {
		return s
	}
	return append(s, step{start, value})
}

// Steps gives every address a value below 1<<31. Zero stands for none.
type Steps struct{ v4, v6 stepList }

// Find returns one address's value. An Index is faster for many.
func (s *Steps) Find(addr netip.Addr) uint32 {
	if !addr.IsValid() {
		return 0
	}
	steps, p := s.v6, pointOf(addr)
	if addr.Is4() {
		steps = s.v4
	}
	return steps[sort.Search(len(steps), func(i int) bool { return p.below(steps[i].start) == 1 })-1].value
}

// Builder makes Steps from prefixes. The longest prefix gives an address its value.
type Builder struct{ v4, v6 sweep }

// sweep passes over one family's addresses.
type sweep struct {
	stepList stepList
	open     []span // the prefixes that cover the last one added, widest first
}

type span struct {
	last  point
	value uint32
}

// Add adds a prefix with no host bits. Within a family, prefixes must come in
// order of address, and wider ones first.
func (b *Builder) Add(prefix netip.Prefix, value uint32) {
	s, start := b.reach(prefix)
	last := point{start.hi | ^uint64(0)>>prefix.Bits(), start.lo | ^uint64(0)>>max(prefix.Bits()-64, 0)}
	s.stepList = s.stepList.add(start, value)
	s.open = append(s.open, span{last, value})
}

// Covering returns the value of the longest prefix that covers the next one to be added.
func (b *Builder) Covering(prefix netip.Prefix) uint32 {
	s, _ := b.reach(prefix)
	return s.value()
}

// reach closes the prefixes that end before this one.
func (b *Builder) reach(prefix netip.Prefix) (*sweep, point) {
	s, start := &b.v6, pointOf(prefix.Addr())
	if prefix.Addr().Is4() {
		s = &b.v4
	}
	s.closeBefore(start)
	return s, start
}

func (s *sweep) value() uint32 {
	if len(s.open) == 0 {
		return 0
	}
	return s.open[len(s.open)-1].value
}

func (s *sweep) closeBefore(p point) {
	if s.stepList == nil {
		s.stepList = stepList{{}}
	}
	for len(s.open) > 0 && s.open[len(s.open)-1].last.below(p) == 1 {
		last := s.open[len(s.open)-1].last
		s.open = s.open[:len(s.open)-1]
		lo, carry := bits.Add64(last.lo, 1, 0)
		s.stepList = s.stepList.add(point{last.hi + carry, lo}, s.value())
	}
}

// Steps ends the building.
func (b *Builder) Steps() Steps {
	end := point{^uint64(0), ^uint64(0)}
	b.v4.closeBefore(end)
	b.v6.closeBefore(end)
	return Steps{b.v4.stepList, b.v6.stepList}
}

// Combine gives each address a function of its values in a and b.
func Combine(a, b Steps, f func(a, b uint32) uint32) Steps {
	return Steps{combine(a.v4, b.v4, f), combine(a.v6, b.v6, f)}
}

func combine(a, b stepList, f func(a, b uint32) uint32) stepList {
	out := make(stepList, 0, max(len(a), len(b)))
	var x, y uint32
	for len(a) > 0 || len(b) > 0 {
		var at point
		if len(b) == 0 || (len(a) > 0 && a[0].start.below(b[0].start) == 1) {
			at = a[0].start
		} else {
			at = b[0].start
		}
		if len(a) > 0 && a[0].start == at {
			x, a = a[0].value, a[1:]
		}
		if len(b) > 0 && b[0].start == at {
			y, b = b[0].value, b[1:]
		}
		out = out.add(at, f(x, y))
	}
	return out
}
