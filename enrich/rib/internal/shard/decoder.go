package shard

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"net/netip"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/schemas"
)

// decoder remembers its first failure, after which it reads zeros.
type decoder struct {
	rest    []byte
	err     error
	version byte
}

func (d *decoder) refuse(err error) {
	if d.err == nil {
		d.err, d.rest = err, nil
	}
}

func (d *decoder) fail(what string) {
	if d.err == nil {
		d.refuse(fmt.Errorf("%w: bad %s, %d bytes before the end", ErrCheckpoint, what, len(d.rest)))
	}
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail("number")
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) below(limit int, what string) uint32 {
	if b := d.rest; len(b) > 0 && int(b[0]) < min(limit, 0x80) { // most numbers take one byte
		d.rest = b[1:]
		return uint32(b[0])
	}
	n := d.number()
	if n >= uint64(limit) || n > math.MaxUint32 {
		d.fail(what)
		return 0
	}
	return uint32(n)
}

// shortVarint reads the varint in four little-endian bytes, without a branch. Its
// length is 5 if it does not end there.
func shortVarint(b uint32) (value uint32, length int) {
	ends := ^b & 0x80808080
	b &= ends ^ (ends - 1)
	return b&0x7f | b>>1&(0x7f<<7) | b>>2&(0x7f<<14) | b>>3&(0x7f<<21), bits.TrailingZeros32(ends)/8 + 1
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail("length")
		return nil
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

// count reads the number of some items, each of which takes a byte or more.
func (d *decoder) count(what string) int   { return int(d.below(len(d.rest), "number of "+what)) }
func (d *decoder) word() uint32            { return d.below(math.MaxInt, "number") }
func (d *decoder) flag() bool              { return d.below(2, "flag") == 1 }
func (d *decoder) time() schemas.Timestamp { return schemas.Timestamp(d.number()) }
func (d *decoder) text() string            { return string(d.take(d.count("bytes"))) }

func (d *decoder) targets() Targets {
	t := Targets(d.text())
	if len(t)%targetLen != 0 {
		d.fail("route target")
	}
	return t
}

func (d *decoder) addr() netip.Addr {
	b := d.take(d.count("bytes"))
	a, ok := netip.AddrFromSlice(b)
	if !ok && len(b) > 0 {
		d.fail("address")
	}
	return a
}

func (d *decoder) peer() schemas.Peer {
	return schemas.Peer{
		Type: schemas.PeerType(d.below(256, "peer type")), RD: schemas.RD(d.number()), AS: d.word(),
		Addr: d.addr(), BGPID: d.addr(),
	}
}

// prefix returns the prefix's flags.
func (d *decoder) prefix(e *index.Entry) uint32 {
	b := d.rest
	if len(b) < 2 || b[1] > 128 || b[0]&prefixIsV6 == 0 && b[1] > 32 {
		d.fail("prefix")
		return 0
	}
	e.Bits = int(b[1])
	d.take(2 + (e.Bits+7)/8)
	if len(b) < 18 {
		b = append(b[:len(b):len(b)], make([]byte, 16)...)
	}
	key := index.Key{Hi: binary.BigEndian.Uint64(b[2:]), Lo: binary.BigEndian.Uint64(b[10:]), V6: b[0]&prefixIsV6 != 0}
	e.Key = key.Masked(e.Bits)
	return uint32(b[0])
}
