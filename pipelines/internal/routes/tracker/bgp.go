package tracker

import (
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

// asHeld turns a route that the router announced to the collector back into the
// route that it holds, as far as that can be known.
//
// Over eBGP it has put its own AS first, which would make every path one longer
// and every neighbour the router itself. And a next hop that it has set to itself
// says nothing of where it sends traffic. A VPN route keeps it, since other
// routers' flows find the route by that address and its label.
func (r *Router) asHeld(u *schemas.RouteUpdate) {
	if u.Action != schemas.Announce || len(u.Routes) == 0 {
		return
	}
	if hop := u.NextHop.Unmap(); (hop == r.RouterID.Addr || hop == u.Peer.BGPID) && u.Routes[0].RD == 0 {
		u.NextHop = netip.Addr{}
	}
	own := 0
	for own < len(u.Attributes.ASPath) && u.Attributes.ASPath[own] == u.Peer.AS {
		own++
	}
	if own > 0 {
		a := *u.Attributes
		a.ASPath, a.PathLength = a.ASPath[own:], a.PathLength-min(a.PathLength, uint16(own))
		u.Attributes = &a
	}
}
