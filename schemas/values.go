package schemas

import (
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"net/netip"
)

// MAC is an Ethernet address, in the low 48 bits.
type MAC uint64

func (m MAC) String() string {
	return net.HardwareAddr(binary.BigEndian.AppendUint64(nil, uint64(m))[2:]).String()
}

// RD is a route distinguisher: the 8 bytes of RFC 4364, big-endian. Zero is
// the global table.
type RD uint64

func (rd RD) String() string {
	switch rd >> 48 {
	case 0:
		return fmt.Sprintf("%d:%d", uint16(rd>>32), uint32(rd))
	case 1:
		addr := netip.AddrFrom4([4]byte{byte(rd >> 40), byte(rd >> 32), byte(rd >> 24), byte(rd >> 16)})
		return fmt.Sprintf("%s:%d", addr, uint16(rd))
	case 2:
		return fmt.Sprintf("%d:%d", uint32(rd>>16), uint16(rd))
	}
	return fmt.Sprintf("%#016x", uint64(rd))
}

// Community is a BGP community (RFC 1997).
type Community uint32

func (c Community) String() string { return fmt.Sprintf("%d:%d", uint16(c>>16), uint16(c)) }

// LargeCommunity is a BGP large community (RFC 8092).
type LargeCommunity struct {
	Global, Local1, Local2 uint32
}

func (c LargeCommunity) String() string { return fmt.Sprintf("%d:%d:%d", c.Global, c.Local1, c.Local2) }

// Canonical gives one value for distinguishers that are written alike: type 2
// with a small AS number becomes type 0.
func (rd RD) Canonical() RD {
	if as := uint32(rd >> 16); rd>>48 == 2 && as <= math.MaxUint16 {
		return RD(as)<<32 | rd&math.MaxUint16
	}
	return rd
}
