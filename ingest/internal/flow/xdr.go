package flow

import "net/netip"

// xdr reads the encoding of sFlow (RFC 4506). It remembers a failure and reads
// zeros after it, so callers check once, at the end of a structure.
type xdr struct {
	b     []byte
	at    int
	short bool
}

func (x *xdr) left() int { return len(x.b) - x.at }

func (x *xdr) fail() { x.at, x.short = len(x.b), true }

func (x *xdr) uint32() uint32 {
	if x.left() < 4 {
		x.fail()
		return 0
	}
	x.at += 4
	return be.Uint32(x.b[x.at-4:])
}

// take returns n bytes and passes their padding, which the last value may lack.
func (x *xdr) take(n uint64) []byte {
	if n > uint64(x.left()) {
		x.fail()
		return nil
	}
	b := x.b[x.at : x.at+int(n)]
	x.at = min(x.at+(int(n)+3)&^3, len(x.b))
	return b
}

// opaque returns a value that starts with its length in bytes.
func (x *xdr) opaque() []byte { return x.take(uint64(x.uint32())) }

// words returns an array of 32-bit values that starts with their count.
func (x *xdr) words() []byte { return x.take(4 * uint64(x.uint32())) }

// address reads an address with its type. Zeros, and the type "unknown", give none.
func (x *xdr) address() netip.Addr {
	switch x.uint32() {
	case 0:
	case 1:
		return specified(x.take(4))
	case 2:
		return specified(x.take(16))
	default:
		x.fail()
	}
	return netip.Addr{}
}

// cutTagged splits off a sample or a record: a format, a length and a body. The
// body is nil if it runs past b. It runs about five times a flow, so it does
// without an xdr, whose state would live in memory.
func cutTagged(b []byte) (format uint32, body, rest []byte) {
	if len(b) < 8 || uint64(be.Uint32(b[4:])) > uint64(len(b)-8) {
		return 0, nil, nil
	}
	end := 8 + int(be.Uint32(b[4:]))
	return be.Uint32(b), b[8:end], b[min((end+3)&^3, len(b)):]
}
