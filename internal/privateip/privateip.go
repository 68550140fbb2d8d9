// Package privateip recognises the addresses that many networks use at once.
package privateip

import "net/netip"

var sharedAddressSpace = netip.MustParsePrefix("100.64.0.0/10")

// Is reports whether an address is private (RFC 1918 and RFC 4193), or in the shared
// address space of carrier-grade NAT (RFC 6598).
func Is(addr netip.Addr) bool { return addr.IsPrivate() || sharedAddressSpace.Contains(addr) }
