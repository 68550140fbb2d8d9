// Package routeview holds the question and the answer of `weir route` and of
// the console's looking glass.
package routeview

import (
	"context"
	"errors"
	"net/netip"
	"time"
)

// ErrQuery marks a query that cannot be answered as asked. Its text is for the user.
var ErrQuery = errors.New("cannot look the route up")

// Lookup answers a query.
type Lookup func(context.Context, Query) (Answer, error)

// Query asks which route a flow to an address would get.
type Query struct {
	Addr netip.Addr
	At   time.Time // zero means now

	// What is known of the flow. All of it is optional.
	Exporter netip.Addr
	Site     string // the exporter's
	RD       string // its VRF's, such as 65000:1
	VRF      string // its VRF's name
	NextHop  netip.Addr
	Imported bool // it came from a file, so imported captures serve it too
}

// Answer lists every route that covers the address.
type Answer struct {
	Addr       netip.Addr  `json:"address"`
	At         time.Time   `json:"at"`
	Router     netip.Addr  `json:"router,omitzero"` // the exporter's own
	Match      string      `json:"match,omitempty"` // what tied the exporter to that router
	Candidates []Candidate `json:"candidates"`      // the winner first, if there is one
}

// Candidate is one route.
type Candidate struct {
	Chosen           bool         `json:"chosen"`
	Rejected         bool         `json:"rejected"` // seen only before the router's policy
	Reason           string       `json:"reason"`   // why it won or lost
	Prefix           netip.Prefix `json:"prefix"`
	Site             string       `json:"site"`
	Router           netip.Addr   `json:"router,omitzero"` // absent for a route from an MRT file
	RouterName       string       `json:"router_name"`
	Peer             netip.Addr   `json:"peer_addr,omitzero"` // absent for a Loc-RIB
	PeerAS           uint32       `json:"peer_as"`
	RIB              string       `json:"rib"`
	Family           string       `json:"family"`
	RD               string       `json:"rd"` // the route's or else its peer's; empty in the global table
	PathID           uint32       `json:"path_id"`
	NextHop          netip.Addr   `json:"next_hop,omitzero"`
	OriginAS         uint32       `json:"origin_as"`
	ASPath           []uint32     `json:"as_path"`
	Communities      []string     `json:"communities"`
	LargeCommunities []string     `json:"large_communities"`
	RouteTargets     []string     `json:"route_targets"`
	LocalPref        uint32       `json:"local_pref"`
	MED              uint32       `json:"med"`
	Since            time.Time    `json:"since"` // its last announcement
	Stale            bool         `json:"stale"` // from an earlier BMP session
}
