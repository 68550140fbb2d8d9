package demo

import (
	"iter"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// hop is a way through a router.
type hop struct{ in, out *Link }

// path returns the hops between a remote's link and a customer. A customer with no
// port at that site is reached over the core link, and sends by its own site's transit.
func (n *Network) path(remote *Link, customer *Remote, outbound bool) []hop {
	at := func(site *Link, links []*Link) *Link {
		if i := slices.IndexFunc(links, func(l *Link) bool { return l.Protocol == site.Protocol }); i >= 0 {
			return links[i]
		}
		return nil
	}
	hops := []hop{{remote, at(remote, customer.Links)}}
	if hops[0].out == nil {
		near, far := n.core[1], n.core[0]
		hops = []hop{{remote, near}, {far, at(far, customer.Links)}}
		if outbound && remote.Connectivity == Transit {
			hops = []hop{{at(far, n.transits), hops[1].out}}
		}
	}
	if outbound {
		slices.Reverse(hops)
		for i, h := range hops {
			hops[i] = hop{h.out, h.in}
		}
	}
	return hops
}

// sightings yields each record that the routers on a path make of a flow, with its hop.
func sightings(f schemas.Flow, hops []hop) iter.Seq2[schemas.Flow, hop] {
	return func(yield func(schemas.Flow, hop) bool) {
		for _, h := range hops {
			f.InIf, f.OutIf, f.InVRF, f.OutVRF = h.in.Index, h.out.Index, h.in.VRF, h.out.VRF
			f.Direction = schemas.Ingress
			if !yield(f, h) {
				return
			}
			if f.Direction = schemas.Egress; h.in.Protocol == samplesBothWays && !yield(f, h) {
				return
			}
		}
	}
}
