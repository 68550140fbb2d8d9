package flow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
)

// codec writes or reads a snapshot. One function describes each structure for
// both directions, so that they cannot drift apart. Writing changes no value.
// After an error, reading gives zeros.
//
// Numbers are varints. Strings, lists and maps start with their length.
type codec struct {
	b       []byte
	reading bool
	version uint8
	err     error
}

func (c *codec) check(ok bool, problem string) {
	if !ok && c.err == nil {
		c.b, c.err = nil, errors.New(problem)
	}
}

func number[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64](c *codec, v *T) {
	if !c.reading {
		c.b = binary.AppendUvarint(c.b, uint64(*v))
		return
	}
	n, size := binary.Uvarint(c.b)
	if c.check(size > 0, "a number is cut off"); c.err == nil {
		*v, c.b = T(n), c.b[size:]
	}
}

func (c *codec) flag(v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if number(c, &n); c.reading {
		*v = n != 0
	}
}

// length codes a count of things that take at least a byte each.
func (c *codec) length(n int) int {
	count := uint64(n)
	number(c, &count)
	if c.check(!c.reading || count <= uint64(len(c.b)), "a length runs past the end"); c.err != nil {
		return 0
	}
	return int(count)
}

func blob[T ~string | ~[]byte](c *codec, v *T) {
	if n := c.length(len(*v)); c.reading {
		*v, c.b = T(bytes.Clone(c.b[:n])), c.b[n:]
	} else {
		c.b = append(c.b, *v...)
	}
}

func (c *codec) addr(a *netip.Addr) {
	b, _ := a.MarshalBinary() // it never fails
	if blob(c, &b); c.reading {
		c.check(a.UnmarshalBinary(b) == nil, "an address has a wrong length")
	}
}

func list[S ~[]T, T any](c *codec, s *S, item func(*T)) {
	n := c.length(len(*s))
	for i := 0; i < n && c.err == nil; i++ {
		if c.reading {
			*s = append(*s, *new(T))
		}
		item(&(*s)[i])
	}
}

// table writes a map's entries in the order of their bytes.
func table[K comparable, V any](c *codec, m *map[K]V, entry func(*K, *V)) {
	n := c.length(len(*m))
	if c.reading {
		for ; n > 0 && c.err == nil; n-- {
			var key K
			var value V
			entry(&key, &value)
			put(m, key, value)
		}
		return
	}
	out, entries := c.b, make([][]byte, 0, n)
	for key, value := range *m {
		c.b = nil
		entry(&key, &value)
		entries = append(entries, c.b)
	}
	slices.SortFunc(entries, bytes.Compare)
	for _, e := range entries {
		out = append(out, e...)
	}
	c.b = out
}

// pointee returns *p, which it first makes if it is nil.
func pointee[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}
