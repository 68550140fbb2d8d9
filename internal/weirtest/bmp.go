package weirtest

import (
	"net"
	"net/netip"
	"testing"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/schemas"
)

// Prefix is what a test's router has a route to. Its one peer is in AS 64500.
var (
	Prefix = netip.MustParsePrefix("203.0.113.0/24")
	peer   = schemas.Peer{Addr: netip.MustParseAddr("192.0.2.2"), AS: 64500, BGPID: netip.MustParseAddr("192.0.2.2")}
)

// OpenBMP connects as a router at a loopback address. It sends two messages: the
// router's name, "edge1", and a PeerUp.
func OpenBMP(tb testing.TB, from, to string) net.Conn {
	tb.Helper()
	conn := Dial(tb, "tcp", from, to)
	Send(tb, conn, routegen.AppendInitiation(nil, "edge1"), PeerUp(netip.MustParseAddr(from)))
	return conn
}

// PeerUp returns the BMP message in which a router meets its peer.
func PeerUp(router netip.Addr) []byte {
	return routegen.AppendBMP(nil, &schemas.RouteUpdate{
		Action: schemas.PeerUp, Peer: peer, RIB: schemas.AdjInPost, LocalAddr: router, LocalAS: 64496, LocalBGPID: router,
	})
}

// Announcement returns the BMP message that gives Prefix the path 64500, origin
// and the community 64500:1.
func Announcement(origin uint32) []byte {
	return routegen.AppendBMP(nil, &schemas.RouteUpdate{
		Action: schemas.Announce, Peer: peer, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast, NextHop: peer.Addr,
		Routes:     []schemas.NLRI{{Prefix: Prefix}},
		Attributes: &schemas.Attributes{ASPath: []uint32{peer.AS, origin}, Communities: []schemas.Community{64500<<16 | 1}},
	})
}

// EndOfRIB returns the BMP message that ends the peer's table.
func EndOfRIB() []byte {
	return routegen.AppendBMP(nil, &schemas.RouteUpdate{Action: schemas.EndOfRIB, Peer: peer, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast})
}
