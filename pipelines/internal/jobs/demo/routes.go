package demo

import (
	"iter"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

var anyIPv4, anyIPv6 = netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")

func (l *Link) peer() schemas.Peer {
	return schemas.Peer{Addr: l.NextHop(anyIPv4), AS: l.AS, BGPID: l.NextHop(anyIPv4)}
}

// Updates yields what a link's peer announces: a whole table from transit, and
// its own prefixes from any other.
func (n *Network) Updates(l *Link) iter.Seq[*schemas.RouteUpdate] {
	if l.Connectivity == Transit {
		return n.table.Updates(l.peer(), l.NextHop(anyIPv4), l.NextHop(anyIPv6))
	}
	return func(yield func(*schemas.RouteUpdate) bool) {
		for i, prefix := range n.table.Prefixes {
			if n.table.OriginAS(i) == l.AS && !yield(l.update(schemas.Announce, prefix, l.AS)) {
				return
			}
		}
		for _, c := range n.Customers {
			if c.AS == l.AS && !yield(l.update(schemas.Announce, c.Prefix, l.AS)) {
				return
			}
		}
	}
}

func (l *Link) peerUp() *schemas.RouteUpdate {
	return &schemas.RouteUpdate{
		Time: schemas.At(time.Now()), Action: schemas.PeerUp, Peer: l.peer(), RIB: schemas.AdjInPost,
		LocalAddr: l.Router.Addr, LocalAS: localAS, LocalBGPID: l.Router.Addr,
	}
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
