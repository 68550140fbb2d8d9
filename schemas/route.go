package schemas

import (
	"math"
	"net/netip"
)

// RouterID names a BMP router by its site and the source address of its
// session. Its Source tells live routers from imported ones.
type RouterID struct {
	Site string
	Addr netip.Addr
}

// PeerType is the kind of a BMP peer, numbered as on the wire.
type PeerType uint8

// The peer types of RFC 7854 and RFC 9069.
const (
	GlobalPeer PeerType = iota
	RDPeer
	LocalPeer
	LocRIBPeer
)

// Peer is one BGP neighbour of a router, or one of its Loc-RIB instances.
type Peer struct {
	Type  PeerType
	RD    RD
	Addr  netip.Addr // not valid for a Loc-RIB
	AS    uint32
	BGPID netip.Addr
}

// PeerKey is the part of a Peer that identifies it.
type PeerKey struct {
	Type PeerType   `json:"type"`
	RD   RD         `json:"rd"`
	Addr netip.Addr `json:"addr"`

	// Only where neighbours may share the address.
	AS    uint32     `json:"as,omitzero"`
	BGPID netip.Addr `json:"bgp_id,omitzero"`
}

// Key returns what identifies the peer.
func (p Peer) Key() PeerKey {
	key := PeerKey{Type: p.Type, RD: p.RD, Addr: p.Addr}
	if p.MayShareAddr() {
		if key.AS = p.AS; !p.BGPID.IsUnspecified() {
			key.BGPID = p.BGPID
		}
	}
	return key
}

// MayShareAddr reports whether a neighbour on another link may have the same
// address. BMP and MRT do not name the link.
func (p Peer) MayShareAddr() bool { return p.Addr.IsLinkLocalUnicast() || p.Addr.IsUnspecified() }

// FindPeer returns what a map holds for a peer. A router may leave out the AS or
// the BGP id, as in the Peer Down of a session that it has cleared. Where a key
// needs them, the peer is then the only one that fits the rest.
func FindPeer[T any](peers map[PeerKey]*T, p Peer) *T {
	want := p.Key()
	found := peers[want]
	if found != nil || !p.MayShareAddr() {
		return found
	}
	for k, candidate := range peers {
		if k.Type == want.Type && k.RD == want.RD && k.Addr == want.Addr &&
			(k.AS == want.AS || k.AS == 0 || want.AS == 0) &&
			(k.BGPID == want.BGPID || !k.BGPID.IsValid() || !want.BGPID.IsValid()) {
			if found != nil {
				return nil
			}
			found = candidate
		}
	}
	return found
}

// Attributes are the BGP path attributes that Weir keeps. They are shared, so
// they never change once made.
type Attributes struct {
	ASPath           []uint32 // nearest first, with the ASes of a set in wire order and no confederation segments
	Communities      []Community
	LargeCommunities []LargeCommunity
	PathLength       uint16 // as route selection counts it: a set is 1
	Origin           uint8  // 0 IGP, 1 EGP, 2 incomplete
	EndsInSet        bool   // the path ends in an AS_SET
	BeforeSet        uint32 // the AS before that set, if there is one
	LocalPref        uint32 // 100 if the route has none
	MED              uint32
}

// SegmentType is the type of an AS path's segment, numbered as on the wire.
type SegmentType uint32

// The segment types of RFC 4271 and RFC 5065.
const (
	ASSet SegmentType = iota + 1
	ASSequence
	ASConfedSequence
	ASConfedSet
)

// IsConfederation reports whether a segment lists member ASes of a confederation.
func (t SegmentType) IsConfederation() bool { return t == ASConfedSequence || t == ASConfedSet }

// AddSegment extends the AS path of attributes that are being made. The member
// ASes of a confederation are no hops, so it leaves them out.
func (a *Attributes) AddSegment(kind SegmentType, numbers []uint32) {
	length := len(numbers)
	switch {
	case kind.IsConfederation() || length == 0:
		return
	case kind == ASSet:
		a.EndsInSet, a.BeforeSet, length = true, a.OriginAS(), 1
	default:
		a.EndsInSet, a.BeforeSet = false, 0
	}
	a.ASPath = append(a.ASPath, numbers...)
	a.PathLength = uint16(min(int(a.PathLength)+length, math.MaxUint16))
}

// OriginAS returns the AS that announced the route, or 0 for the router's own.
// A set at the path's end lists the sources of an aggregate in no order, and
// the AS before it made the aggregate.
func (a *Attributes) OriginAS() uint32 {
	if a.EndsInSet || len(a.ASPath) == 0 {
		return a.BeforeSet
	}
	return a.ASPath[len(a.ASPath)-1]
}

// PeerAS returns the first AS of the path, or 0 for the router's own route.
func (a *Attributes) PeerAS() uint32 {
	if len(a.ASPath) == 0 {
		return 0
	}
	return a.ASPath[0]
}

// RouteTarget names a set of VPN routes that VRFs import (RFC 4364). It is
// written like a distinguisher, and laid out like RD.Canonical's.
type RouteTarget uint64

func (t RouteTarget) String() string { return RD(t).String() }

// NLRI names one route within a peer's table.
type NLRI struct {
	Prefix netip.Prefix
	RD     RD     // VPN and EVPN routes only
	PathID uint32 // with ADD-PATH only
	Label  uint32 // the innermost MPLS label, or 0; no part of the route's identity
}

// RouteUpdate is one change to a router's tables. A BGP UPDATE yields one for
// each family that it withdraws, then one for each that it announces.
type RouteUpdate struct {
	Time   Timestamp // when the collector received it
	Action Action
	Peer   Peer
	RIB    RIBKind
	Family Family // Announce, Withdraw and EndOfRIB
	Routes []NLRI // Announce and Withdraw

	// Announce only.
	NextHop           netip.Addr
	Attributes        *Attributes
	RouteTargets      []RouteTarget // sorted
	ConfederationPath []uint32      // the member ASes that the route has crossed

	// The router's own side of the BGP session. PeerUp only.
	LocalAddr  netip.Addr
	LocalAS    uint32
	LocalBGPID netip.Addr
	TableName  string // the VRF's name, if the router sends one
}
