package sockets

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// SetMaxTTL gives a socket the TTL that a router with TTL security expects (RFC 5082).
func SetMaxTTL(fd int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TTL, 255)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, 255) // which an IPv4 socket refuses
}

// SetMD5Key sets the TCP MD5 key for a subnet (RFC 2385). An empty key removes it.
func SetMD5Key(fd int, subnet netip.Prefix, key string) error {
	family, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil {
		return err
	}
	sig := unix.TCPMD5Sig{Flags: unix.TCP_MD5SIG_FLAG_PREFIX, Prefixlen: uint8(subnet.Bits())}
	sig.Keylen, sig.Addr.Family = uint16(copy(sig.Key[:], key)), uint16(family)
	switch addr := subnet.Addr(); {
	case family == unix.AF_INET6: // after the port and the flow label; IPv4 is mapped, and keeps its length
		copy(sig.Addr.Data[6:], new(addr.As16())[:])
	case addr.Is4(): // after the port
		copy(sig.Addr.Data[2:], addr.AsSlice())
	default:
		return nil // no such peer can reach an IPv4 socket
	}
	return unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG_EXT, &sig)
}
