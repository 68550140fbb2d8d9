// Package rpki holds validated ROA payloads (VRPs) with their history, and
// validates the origins of routes against them (RFC 6811). It has no clock.
package rpki

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// MaxVRPs is the most that one source may have: several times the whole RPKI.
const MaxVRPs = 8_000_000

// The reasons to refuse a whole set.
var (
	ErrEmpty    = errors.New("the set is empty")
	ErrCutOff   = errors.New("cut off")
	ErrTooLarge = fmt.Errorf("the set has more than %d VRPs", MaxVRPs)
)

// VRP lets an AS originate a prefix, and its more specifics up to a length. It
// holds no pointer, so the garbage collector never reads a set.
type VRP struct {
	hi, lo    uint64 // the address, with its first bit leftmost in either family
	AS        uint32 // 0 lets nobody
	family    uint8  // 4 or 6
	bits      uint8
	MaxLength uint8
}

// NewVRP checks a VRP's parts.
func NewVRP(prefix netip.Prefix, maxLength int, as uint32) (VRP, error) {
	switch {
	case !prefix.IsValid():
		return VRP{}, errors.New("it has no valid prefix")
	case prefix != prefix.Masked():
		return VRP{}, fmt.Errorf("%v has bits set past its length", prefix)
	case maxLength < prefix.Bits() || maxLength > prefix.Addr().BitLen():
		return VRP{}, fmt.Errorf("%v cannot have the maximum length %d", prefix, maxLength)
	}
	v := place(prefix)
	v.MaxLength, v.AS = uint8(maxLength), as
	return v, nil
}

// place returns a VRP that has only a prefix.
func place(prefix netip.Prefix) VRP {
	b := prefix.Addr().As16()
	if prefix.Addr().Is4() {
		return VRP{hi: uint64(binary.BigEndian.Uint32(b[12:])) << 32, family: 4, bits: uint8(prefix.Bits())}
	}
	return VRP{hi: binary.BigEndian.Uint64(b[:]), lo: binary.BigEndian.Uint64(b[8:]), family: 6, bits: uint8(prefix.Bits())}
}

func (v VRP) address() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:], v.hi)
	binary.BigEndian.PutUint64(b[8:], v.lo)
	return b
}

// Prefix returns the VRP's prefix.
func (v VRP) Prefix() netip.Prefix {
	b := v.address()
	if v.family == 4 {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(b[:])), int(v.bits))
	}
	return netip.PrefixFrom(netip.AddrFrom16(b), int(v.bits))
}

func (v VRP) String() string { return fmt.Sprintf("%v-%d AS%d", v.Prefix(), v.MaxLength, v.AS) }

// covers reports whether v's prefix holds that of w.
func (v *VRP) covers(w *VRP) bool {
	const all = ^uint64(0)
	return v.family == w.family && v.bits <= w.bits &&
		(v.hi^w.hi)&^(all>>v.bits) == 0 && (v.bits <= 64 || (v.lo^w.lo)&^(all>>(v.bits-64)) == 0)
}

// comparePrefixes puts a prefix before those within it.
func comparePrefixes(v, w *VRP) int {
	switch {
	case v.family != w.family:
		return cmp.Compare(v.family, w.family)
	case v.hi != w.hi:
		return cmp.Compare(v.hi, w.hi)
	case v.lo != w.lo:
		return cmp.Compare(v.lo, w.lo)
	}
	return cmp.Compare(v.bits, w.bits)
}

func compare(v, w VRP) int {
	if c := comparePrefixes(&v, &w); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(v.MaxLength, w.MaxLength), cmp.Compare(v.AS, w.AS))
}

// Set is distinct VRPs in order. It never changes.
type Set []VRP

// NewSet reorders a list into a Set.
func NewSet(list []VRP) Set {
	slices.SortFunc(list, compare)
	return slices.Compact(list)
}

// Has reports whether the set holds a VRP.
func (s Set) Has(v VRP) bool {
	_, found := slices.BinarySearchFunc(s, v, compare)
	return found
}

// Without returns the VRPs that another set lacks.
func (s Set) Without(other Set) (rest Set) {
	for _, v := range s {
		for len(other) > 0 && other[0] != v && compare(other[0], v) < 0 {
			other = other[1:]
		}
		if len(other) == 0 || other[0] != v {
			rest = append(rest, v)
		}
	}
	return rest
}

// hash is stored, in the sum that names a set.
func (v VRP) hash() (h uint64) {
	for _, word := range [...]uint64{v.hi, v.lo, uint64(v.AS)<<32 | uint64(v.family)<<16 | uint64(v.bits)<<8 | uint64(v.MaxLength)} {
		h = (h ^ word) * 0x9e3779b97f4a7c15
		h ^= h >> 29
	}
	return h
}

// digest names a set by the sum of its hashes, which a change can keep up to date.
func (s Set) digest() (sum uint64) {
	for _, v := range s {
		sum += v.hash()
	}
	return sum
}

// largeSet is the size from which losing half at once is no ordinary change.
const largeSet = 1000

// CheckNext refuses a set that looks cut off, given the size of the one in force.
// A validator that has lost its repositories gives such a set, in good form.
func CheckNext(inForce int, next Set) error {
	switch {
	case len(next) == 0:
		return ErrEmpty
	case len(next) > MaxVRPs:
		return ErrTooLarge
	case inForce >= largeSet && len(next) < inForce/2:
		return fmt.Errorf("the set has shrunk from %d VRPs to %d, so it looks %w", inForce, len(next), ErrCutOff)
	}
	return nil
}
