//go:build !linux

package collect

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/pipelines/internal/config"
)

func prepareForBGP(_ *net.TCPListener, peers []config.BGPPeer) error {
	if slices.ContainsFunc(peers, func(p config.BGPPeer) bool { return p.Password != "" }) {
		return errors.New("collect.bgp_peers: TCP MD5 passwords need Linux; remove them, or run the collector there")
	}
	return nil
}

func checkSigned(net.Conn, netip.Addr, string) error { return nil }
