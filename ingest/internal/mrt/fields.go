package mrt

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

var errCutOff = errors.New("the record is shorter than its fields")

// fields reads a record's body. Past the end it yields zeros and remembers.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) take(n int) []byte {
	if n > len(f.rest) {
		f.rest, f.short = nil, true
		return make([]byte, min(n, 16))
	}
	b := f.rest[:n]
	f.rest = f.rest[n:]
	return b
}

func (f *fields) u8() uint8   { return f.take(1)[0] }
func (f *fields) u16() uint16 { return binary.BigEndian.Uint16(f.take(2)) }
func (f *fields) u32() uint32 { return binary.BigEndian.Uint32(f.take(4)) }

// sized reads a field that a two-byte length precedes.
func (f *fields) sized() []byte { return f.take(int(f.u16())) }

func (f *fields) as(fourBytes bool) uint32 {
	if fourBytes {
		return f.u32()
	}
	return uint32(f.u16())
}

func (f *fields) addr(ipv6 bool) netip.Addr {
	if ipv6 {
		return netip.AddrFrom16([16]byte(f.take(16)))
	}
	return netip.AddrFrom4([4]byte(f.take(4)))
}

func (f *fields) err() error {
	if f.short {
		return errCutOff
	}
	return nil
}
