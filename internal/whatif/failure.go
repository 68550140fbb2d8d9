package whatif

import (
	"net/netip"
	"slices"
	"strconv"
)

// The columns that name a peer.
const (
	ColumnNextHop = "next_hop"
	ColumnPeerAS  = "dst_peer_as"
)

// Facts returns the value of a column for a router, a link on it, or a peer on
// that link. A router has no value for a link's columns, nor a link for a peer's.
type Facts = func(column string) (value string, known bool)

func facts(all ...Labels) Facts {
	return func(column string) (string, bool) {
		for _, labels := range all {
			if value, known := labels[column]; known {
				return value, true
			}
		}
		return "", false
	}
}

// Facts returns the link's, with those of its exporter.
func (l *Link) Facts() Facts { return facts(l.Labels, l.Exporter.Labels) }

// FactsOfPeer returns those of a peer on the link.
func (l *Link) FactsOfPeer(nextHop netip.Addr, as uint32) Facts {
	return facts(peerLabels(nextHop, as), l.Labels, l.Exporter.Labels)
}

func peerLabels(addr netip.Addr, as uint32) Labels {
	return Labels{ColumnNextHop: addressText(addr), ColumnPeerAS: strconv.FormatUint(uint64(as), 10)}
}

// Failure says what is gone. Either function may be nil.
type Failure struct {
	// Down reports whether the known facts are enough to say that a router, link or peer is down.
	Down func(Facts) bool
	// Gone reports whether a route is withdrawn or refused. It is asked of iBGP copies too.
	Gone func(netip.Prefix, *Route, *Source) bool
}

// scenario is a network under a failure.
type scenario struct {
	*Network
	Failure
	routerDown, linkDown []bool
	states               []*viaState // by source, as far as asked

	candidates, second []candidate // scratch
	unranked           bool        // a choice has been made without a local preference
}

type viaState struct {
	gone  bool
	links []int // those that are left
}

func (n *Network) scenario(f Failure) *scenario {
	s := &scenario{Network: n, Failure: f, states: make([]*viaState, len(n.vias))}
	if f.Down == nil {
		s.Down = func(Facts) bool { return false }
	}
	for i, r := range n.routers {
		// An exporter that only borrows a router's routes does not take them with it.
		isUp := func(e *Exporter) bool { return !s.Down(facts(e.Labels)) }
		own := slices.Contains(n.speakerAddresses(i), r.Addr)
		s.routerDown = append(s.routerDown, !isUp(r.Exporter) && (own || !slices.ContainsFunc(r.exporters, isUp)))
	}
	for i := range n.Links {
		s.linkDown = append(s.linkDown, s.Down(n.Links[i].Facts()))
	}
	return s
}

func (n *Network) speakerAddresses(router int) []netip.Addr {
	if router >= len(n.routes.Speakers) {
		return nil
	}
	return n.routes.Speakers[router].Addresses
}

// peerDown reports whether a source's peer is down, on a link with some labels. A
// route server is named by the session's address or AS, and its clients by the route's.
func (s *scenario) peerDown(v *via, link, exporter Labels) bool {
	down := func(addr netip.Addr, as uint32) bool { return s.Down(facts(peerLabels(addr, as), link, exporter)) }
	// A filter for all peers but one must not catch that one by its route server.
	return down(v.NextHop, v.NeighbourAS) || v.Session == EBGP && down(v.Peer.Addr, v.Peer.AS) && !down(netip.Addr{}, 0)
}

func (s *scenario) state(source uint32) *viaState {
	if s.states[source] != nil {
		return s.states[source]
	}
	v, state := &s.vias[source], &viaState{}
	switch {
	case v.home == nowhere:
		state.gone = s.routerDown[v.holder] || s.peerDown(v, nil, nil)
	case len(v.links) == 0:
		link := Labels{}
		if v.provider != "" {
			link["out_if_provider"] = v.provider
		}
		state.gone = s.routerDown[v.home] || s.peerDown(v, link, s.routers[v.home].Labels)
	default:
		state.links = slices.DeleteFunc(slices.Clone(v.links), func(l int) bool {
			return s.linkDown[l] || s.peerDown(v, s.Links[l].Labels, s.Links[l].Exporter.Labels)
		})
		state.gone = len(state.links) == 0
	}
	s.states[source] = state
	return state
}

func (s *scenario) gone(prefix netip.Prefix, r *Route) bool {
	return s.state(r.Source).gone || s.Gone != nil && s.Gone(prefix, r, s.vias[r.Source].Source)
}

// wayDown reports whether a way's peer cannot be reached by a link.
func (s *scenario) wayDown(w *Way, link int) bool {
	return s.linkDown[link] || !s.links[link].internal && s.Down(s.Links[link].FactsOfPeer(w.NextHop, w.NeighbourAS))
}
