package demo

import (
	"iter"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/schemas"
)

var anyIPv4, anyIPv6 = netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")

func (l *Link) peer() schemas.Peer {
	p := schemas.Peer{Addr: l.NextHop(anyIPv4), AS: l.AS, BGPID: l.NextHop(anyIPv4), RD: l.rd()}
	if p.RD != 0 {
		p.Type = schemas.RDPeer
	}
	return p
}

// Updates yields what a link's peer announces: a whole table from transit, what is
// reached over it from the core link, and its own prefixes from any other.
func (n *Network) Updates(l *Link) iter.Seq[*schemas.RouteUpdate] {
	if l.Connectivity == Transit {
		return n.table.Updates(l.peer(), l.NextHop(anyIPv4), l.NextHop(anyIPv6))
	}
	origins := []uint32{l.AS}
	if l == n.core[0] {
		for _, peer := range n.core[1].Router.Links {
			if peer.Protocol == n.core[1].Protocol && (peer.Connectivity == PNI || peer.Connectivity == IX) {
				origins = append(origins, peer.AS)
			}
		}
	}
	return func(yield func(*schemas.RouteUpdate) bool) {
		for i, prefix := range n.table.Prefixes {
			if as := n.table.OriginAS(i); slices.Contains(origins, as) && !yield(l.update(schemas.Announce, prefix, as)) {
				return
			}
		}
		for _, c := range n.attached() {
			overCore := l == n.core[1] && c.Links[0].VRF == 0 && len(n.path(l, &c, false)) > 1
			if (overCore || slices.Contains(c.Links, l)) && !yield(l.update(schemas.Announce, c.Prefix, c.AS)) {
				return
			}
		}
	}
}

func (l *Link) peerUp() *schemas.RouteUpdate {
	return &schemas.RouteUpdate{
		Time: schemas.At(time.Now()), Action: schemas.PeerUp, Peer: l.peer(), RIB: schemas.AdjInPost,
		TableName: l.vrfName(), LocalAddr: l.Router.Addr, LocalAS: localAS, LocalBGPID: l.Router.Addr,
	}
}

// vrfName is "bank" for the VRF of Example Bank.
func (l *Link) vrfName() string {
	if l.VRF == 0 {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(l.Provider, "Example "))
}

// update announces or withdraws one prefix. Its communities say where it was learned.
func (l *Link) update(action schemas.Action, prefix netip.Prefix, path ...uint32) *schemas.RouteUpdate {
	u := &schemas.RouteUpdate{
		Time: schemas.At(time.Now()), Action: action, Peer: l.peer(), RIB: schemas.AdjInPost,
		Family: schemas.IPv4Unicast, Routes: []schemas.NLRI{{Prefix: prefix}},
	}
	if prefix.Addr().Is6() {
		u.Family = schemas.IPv6Unicast
	}
	if action == schemas.Announce {
		u.NextHop = l.NextHop(prefix)
		u.Attributes = &schemas.Attributes{
			ASPath: path, PathLength: uint16(len(path)), LocalPref: 200,
			Communities:      []schemas.Community{schemas.Community(localAS<<16 | l.Index)},
			LargeCommunities: []schemas.LargeCommunity{{Global: localAS, Local1: l.Index / 100, Local2: l.AS}},
		}
	}
	return u
}
