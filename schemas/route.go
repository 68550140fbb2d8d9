package schemas

import "net/netip"

// RouterID names a BMP router by its site and the source address of its
// session. The zero RouterID stands for routes imported from MRT files, which
// serve every exporter.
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
// Type, RD and Addr identify it.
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
}

// Key returns what identifies the peer.
func (p Peer) Key() PeerKey { return PeerKey{p.Type, p.RD, p.Addr} }

// Attributes are the BGP path attributes that Weir keeps. They are shared, so
// they never change once made.
type Attributes struct {
	ASPath           []uint32 // nearest first, with the ASes of a set in wire order
	Communities      []Community
	LargeCommunities []LargeCommunity
	PathLength       uint16 // as route selection counts it: a set is 1, a confederation 0
	Origin           uint8  // 0 IGP, 1 EGP, 2 incomplete
	LocalPref        uint32 // 100 if the route has none
	MED              uint32
}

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

	NextHop    netip.Addr  // Announce
	Attributes *Attributes // Announce

	// The router's own side of the BGP session. PeerUp only.
	LocalAddr  netip.Addr
	LocalAS    uint32
	LocalBGPID netip.Addr
	TableName  string // the VRF's name, if the router sends one
}
