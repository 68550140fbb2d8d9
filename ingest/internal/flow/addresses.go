package flow

import (
	"net/netip"

	"github.com/weirflow/weir/ingest/internal/packet"
	"github.com/weirflow/weir/schemas"
)

// prefix returns the route that an exporter's mask length names. Exporters
// send 0 when they know none.
func prefix(addr netip.Addr, bits uint64) netip.Prefix {
	if bits == 0 || bits > uint64(addr.BitLen()) {
		return netip.Prefix{}
	}
	p, _ := addr.Prefix(int(bits)) // the length is in range
	return p
}

// address reads 4 or 16 bytes. Any other length gives no address.
func address(b []byte) netip.Addr {
	switch len(b) {
	case 4:
		return netip.AddrFrom4([4]byte(b))
	case 16:
		return netip.AddrFrom16([16]byte(b)).Unmap()
	}
	return netip.Addr{}
}

// specified is like address for a field in which zeros mean "none".
func specified(b []byte) netip.Addr {
	if a := address(b); !a.IsUnspecified() {
		return a
	}
	return netip.Addr{}
}

func setAddresses(f *schemas.Flow, src, dst []byte) {
	f.SrcAddr, f.DstAddr = address(src), address(dst)
	switch {
	case f.SrcAddr.Is4() || f.DstAddr.Is4():
		f.EType = packet.IPv4
	case f.SrcAddr.IsValid() || f.DstAddr.IsValid():
		f.EType = packet.IPv6
	}
}

// nextHop reads a next hop. No router has one in 0.0.0.0/8, but IOS XR puts a
// small number there when an IPv4 route's next hop is IPv6.
func nextHop(b []byte) netip.Addr {
	if len(b) == 4 && b[0] == 0 {
		return netip.Addr{}
	}
	return specified(b)
}
