package tracker

import (
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

// undoExport turns a route that the router announced to the collector over plain BGP back into the
// route in its own table, as far as that can be known.
//
// Over eBGP the router has prepended its own AS, which would make every path one longer and
// make the router's AS the neighbour of every route. A next hop that it has set to itself says
// nothing about where it sends traffic. A VPN route keeps that next hop, since other routers'
// flows find the route by that address and its label.
func (r *Router) undoExport(u *schemas.RouteUpdate) {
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
