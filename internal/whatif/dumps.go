package whatif

import (
	"net/netip"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// An MRT file does not say whose table it is. One that has the peers that a router's
// flows leave for is that router's own, and so has all of its alternatives.

// dumpedShare is how much of a router's upstream traffic must go to such peers.
const dumpedShare = 0.9

func (r *resolver) fromFile(v *via) bool {
	return r.routes.Speakers[v.holder].ID.Source() == schemas.SourceMRT
}

// isDumpedPeer reports whether a file has a source's routes straight from a neighbour, and not from a router of ours.
func (r *resolver) isDumpedPeer(v *via) bool {
	return !v.ignored && r.fromFile(v) && v.NeighbourAS != 0 && len(r.owners[v.Peer.Addr])+len(r.owners[v.NextHop]) == 0 &&
		(v.Peer.AS == v.NeighbourAS || v.Peer.Addr == v.NextHop)
}

// readDumps finds the routers whose whole tables the files hold.
func (r *resolver) readDumps() {
	hops := map[netip.Addr]bool{}
	r.peerRouters = map[schemas.Peer][]int{}
	for i := range r.vias {
		if v := &r.vias[i]; r.isDumpedPeer(v) {
			hops[v.NextHop], r.peerRouters[peerID(v)] = true, append(r.peerRouters[peerID(v)], r.edgeHops[v.NextHop]...)
		}
	}
	upstream, found := make([]float64, len(r.routers)), make([]float64, len(r.routers))
	for _, w := range r.Ways {
		l := &r.links[w.Link]
		if l.internal || w.NeighbourAS == 0 || len(r.owners[w.NextHop]) > 0 || r.Links[w.Link].ToCustomer() {
			continue
		}
		if upstream[l.router] += w.Load.Bits; hops[w.NextHop] {
			found[l.router] += w.Load.Bits
		}
	}
	for i := range r.routers {
		if !r.routers[i].speaks && found[i] > dumpedShare*upstream[i] {
			r.dumped = append(r.dumped, i)
		}
	}
	for _, routers := range r.peerRouters {
		if len(routers) == 0 && len(r.dumped) > 1 { // nothing tells which of them has that peer
			r.dumped = nil
		}
	}
}

// peerID is the same for a neighbour's sessions in both address families.
func peerID(v *via) schemas.Peer {
	if id := v.Peer.BGPID; id.IsValid() && !id.IsUnspecified() {
		return schemas.Peer{AS: v.Peer.AS, BGPID: id}
	}
	return v.Peer
}

// dumpedHome returns the router that has a file's routes whose next hop no flow has, or nowhere.
func (r *resolver) dumpedHome(v *via) int {
	for _, i := range r.dumped {
		if routers := r.peerRouters[peerID(v)]; len(routers) == 0 || slices.Contains(routers, i) {
			return i
		}
	}
	return nowhere
}
