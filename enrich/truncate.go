package enrich

import (
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

func (k *Knowledge) truncate(f *schemas.Flow) {
	// A host on the router's own link is its own next hop.
	if f.NextHop == f.DstAddr || f.NextHop == f.DstAddrNAT {
		f.NextHop = k.cut(f.NextHop)
	}
	for _, addr := range [...]*netip.Addr{&f.SrcAddr, &f.DstAddr, &f.SrcAddrNAT, &f.DstAddrNAT} {
		*addr = k.cut(*addr)
	}
	// A longer prefix would give away what was cut from its address.
	for _, prefix := range [...]*netip.Prefix{&f.SrcPrefix, &f.DstPrefix} {
		if bits := k.bitsKept(prefix.Addr()); prefix.Bits() > bits {
			*prefix = netip.PrefixFrom(prefix.Addr(), bits).Masked()
		}
	}
}

// truncateCustom points addresses at truncated copies, since their bytes may be the datagram's own.
func (e *Enricher) truncateCustom(values []schemas.CustomValue) {
	for _, column := range e.knowledge.CustomAddresses {
		if column >= len(values) {
			continue
		}
		if addr, ok := netip.AddrFromSlice(values[column].Bytes); ok {
			start := len(e.truncated)
			e.truncated, _ = e.knowledge.cut(addr.Unmap()).AppendBinary(e.truncated) // it never fails
			values[column].Bytes = e.truncated[start:]
		}
	}
}

func (k *Knowledge) cut(addr netip.Addr) netip.Addr {
	if !addr.IsValid() {
		return addr
	}
	return netip.PrefixFrom(addr, k.bitsKept(addr)).Masked().Addr()
}

func (k *Knowledge) bitsKept(addr netip.Addr) int {
	bits := k.IPv6Bits
	if addr.Is4() {
		bits = k.IPv4Bits
	}
	if bits <= 0 {
		return addr.BitLen()
	}
	return min(bits, addr.BitLen())
}
