package index

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
)

// Key is an address with its first bit leftmost, in either family.
type Key struct {
	Hi, Lo uint64
	V6     bool
}

// KeyOf converts a valid address. An IPv4-mapped address stays IPv6.
func KeyOf(a netip.Addr) Key {
	if a.Is4() {
		b := a.As4()
		return Key{Hi: uint64(binary.BigEndian.Uint32(b[:])) << 32}
	}
	b := a.As16()
	return Key{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:]), true}
}

// Masked returns the key with all but its first n bits cleared.
func (k Key) Masked(n int) Key {
	k.Hi &^= ^uint64(0) >> uint(n)
	k.Lo &^= ^uint64(0) >> uint(max(n-64, 0))
	return k
}

// Prefix returns the prefix of n bits that holds the key.
func (k Key) Prefix(n int) netip.Prefix {
	if !k.V6 {
		var b [4]byte
		binary.BigEndian.PutUint32(b[:], uint32(k.Hi>>32)&^(^uint32(0)>>uint(n)))
		return netip.PrefixFrom(netip.AddrFrom4(b), n)
	}
	k = k.Masked(n)
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], k.Hi)
	binary.BigEndian.PutUint64(b[8:], k.Lo)
	return netip.PrefixFrom(netip.AddrFrom16(b), n)
}

// root returns the key's slot in the trie's first level.
func (k Key) root() uint32 {
	slot := uint32(k.Hi >> (64 - rootBits))
	if k.V6 {
		slot += 1 << rootBits
	}
	return slot
}

// digit returns the stride bits that follow the first depth bits.
func (k Key) digit(depth int) uint32 {
	word := k.Hi
	if depth >= 64 {
		word = k.Lo
	}
	return uint32(word << (uint(depth) & 63) >> (64 - stride))
}

// shared counts the leading bits that the key has in common with a record.
func (k Key) shared(r *record) int {
	if k.Hi != r.hi {
		return bits.LeadingZeros64(k.Hi ^ r.hi)
	}
	return 64 + bits.LeadingZeros64(k.Lo^r.lo)
}
