package schemas

import "fmt"

// The numbers of these enumerations are stored, in ClickHouse and in
// checkpoints. Add new values at the end.

// FlowType is the protocol that carried a flow.
type FlowType uint8

// The flow protocols.
const (
	NetFlow5 FlowType = iota + 1
	NetFlow9
	IPFIX
	SFlow5
)

// Direction says whether a flow was seen entering or leaving its exporter.
type Direction uint8

// The directions.
const (
	Ingress Direction = iota + 1
	Egress
)

// Fragment says which part of a fragmented IP packet a flow's packets are.
type Fragment uint8

// The parts. Only the first has the ports.
const (
	FirstFragment Fragment = iota + 1
	LaterFragment
)

// SamplingSource says where a flow's sampling rate came from.
type SamplingSource uint8

// The sources of a sampling rate.
const (
	SamplingUnknown SamplingSource = iota
	SamplingOverride
	SamplingRecord
	SamplingOptions
	SamplingDefault
)

// RouteSource says where a flow's destination route came from.
type RouteSource uint8

// The sources of a route.
const (
	RouteNone RouteSource = iota
	RouteRouter
	RouteOtherRouter
	RouteFlow
	RouteGeoIP
	RouteNetworks
)

// Action is what a RouteUpdate does.
type Action uint8

// The actions.
const (
	Announce Action = iota + 1
	Withdraw
	PeerUp
	PeerDown
	EndOfRIB // the peer's first full table of one family is complete
)

// RIBKind is one of the views that BMP has of a peer's routes.
type RIBKind uint8

// The views.
const (
	AdjInPre RIBKind = iota + 1
	AdjInPost
	AdjOutPre
	AdjOutPost
	LocRIB
)

// Family is a BGP address family.
type Family uint8

// The families that Weir reads.
const (
	IPv4Unicast Family = iota + 1
	IPv6Unicast
	IPv4Labeled
	IPv6Labeled
	IPv4VPN
	IPv6VPN
	EVPN // type 5 routes only
)

var (
	flowTypeNames       = []string{"", "netflow5", "netflow9", "ipfix", "sflow5"}
	directionNames      = []string{"", "ingress", "egress"}
	fragmentNames       = []string{"", "first", "later"}
	samplingSourceNames = []string{"unknown", "override", "record", "options", "default"}
	routeSourceNames    = []string{"none", "router", "other_router", "flow", "geoip", "networks"}
	actionNames         = []string{"", "announce", "withdraw", "peer_up", "peer_down", "end_of_rib"}
	ribKindNames        = []string{"", "adj-in-pre", "adj-in-post", "adj-out-pre", "adj-out-post", "loc"}
	familyNames         = []string{
		"", "ipv4-unicast", "ipv6-unicast", "ipv4-labeled", "ipv6-labeled", "ipv4-vpn", "ipv6-vpn", "evpn",
	}
)

func enumName[T ~uint8](names []string, v T) string {
	if int(v) < len(names) {
		return names[v]
	}
	return ""
}

func (t FlowType) String() string       { return enumName(flowTypeNames, t) }
func (d Direction) String() string      { return enumName(directionNames, d) }
func (f Fragment) String() string       { return enumName(fragmentNames, f) }
func (s SamplingSource) String() string { return enumName(samplingSourceNames, s) }
func (s RouteSource) String() string    { return enumName(routeSourceNames, s) }
func (a Action) String() string         { return enumName(actionNames, a) }
func (k RIBKind) String() string        { return enumName(ribKindNames, k) }
func (f Family) String() string         { return enumName(familyNames, f) }

// enum is an enumeration that a flow's column holds.
type enum interface {
	fmt.Stringer
	names() []string
}

func (FlowType) names() []string { return flowTypeNames }

func (Direction) names() []string { return directionNames }

func (Fragment) names() []string { return fragmentNames }

func (SamplingSource) names() []string { return samplingSourceNames }

func (RouteSource) names() []string { return routeSourceNames }
