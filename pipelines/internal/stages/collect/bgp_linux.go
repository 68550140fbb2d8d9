package collect

import (
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/sockets"
)

// prepareForBGP gives the listener each peer's TCP MD5 key (RFC 2385), and the
// TTL that a router with TTL security expects (RFC 5082).
func prepareForBGP(l *net.TCPListener, peers []config.BGPPeer) error {
	return sockets.Control(l, func(fd int) error {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TTL, 255)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, 255) // which an IPv4 socket refuses
		for _, peer := range peers {
			// With no password this removes the key that an inherited socket may have.
			if err := setMD5Key(fd, peer.Subnet.Prefix, string(peer.Password)); err != nil && peer.Password != "" {
				return fmt.Errorf("collect.bgp_peers: setting the TCP MD5 password of %v: %w", peer.Subnet, err)
			}
		}
		return nil
	})
}

// checkSigned refuses a connection that should be signed, but was made before
// the listener had its keys, as while a service manager held it. The kernel tells
// whether a connection has a key only by whether it can be removed.
func checkSigned(conn net.Conn, peer netip.Addr, password string) error {
	if password == "" {
		return nil
	}
	return sockets.Control(conn.(syscall.Conn), func(fd int) error {
		host := netip.PrefixFrom(peer, peer.BitLen())
		if err := setMD5Key(fd, host, ""); err != nil {
			return fmt.Errorf("it is not signed with TCP MD5: %w", err)
		}
		return setMD5Key(fd, host, password)
	})
}

func setMD5Key(fd int, subnet netip.Prefix, key string) error {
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
