package collect

import (
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/sockets"
)

// prepareForBGP gives the listener each peer's TCP MD5 key (RFC 2385), and the
// TTL that a router with TTL security expects (RFC 5082).
func prepareForBGP(l *net.TCPListener, peers []config.BGPPeer) error {
	return sockets.Control(l, func(fd int) error {
		sockets.SetMaxTTL(fd)
		for _, peer := range peers {
			// With no password this removes the key that an inherited socket may have.
			if err := sockets.SetMD5Key(fd, peer.Subnet.Prefix, string(peer.Password)); err != nil && peer.Password != "" {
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
		if err := sockets.SetMD5Key(fd, host, ""); err != nil {
			return fmt.Errorf("it is not signed with TCP MD5: %w", err)
		}
		return sockets.SetMD5Key(fd, host, password)
	})
}
