// Package routeview holds the question and the answer of `weir route` and of
// the console's looking glass.
package routeview

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// ErrQuery marks a query that cannot be answered as asked. Its text is for the user.
var ErrQuery = errors.New("cannot look the route up")

// QueryError is an ErrQuery that is caused by one parameter.
type QueryError struct {
	Parameter string // as the API names it
	Message   string
}

func (e *QueryError) Error() string { return ErrQuery.Error() + ": " + e.Message }
func (e *QueryError) Unwrap() error { return ErrQuery }

// Invalid makes a QueryError.
func Invalid(parameter, format string, args ...any) error {
	return &QueryError{parameter, fmt.Sprintf(format, args...)}
}

// Lookup answers a query.
type Lookup func(context.Context, Query) (Answer, error)

// Query asks which route a flow to an address would get.
type Query struct {
	Addr netip.Addr
	At   time.Time // zero means now

	// What is known of the flow. Without an exporter, the answer has a winner for
	// each router, and without a VRF, for each table.
	Exporter     netip.Addr
	ExporterName string // in place of Exporter
	Site         string // the exporter's
	RD           string // its VRF's, such as 65000:1
	VRF          string // its VRF's name
	NextHop      netip.Addr
	Imported     bool // it came from a file, so the routes of imported captures apply too
}

// NamesExporter reports whether the query is about one exporter.
func (q Query) NamesExporter() bool { return q.Exporter.IsValid() || q.ExporterName != "" }

// ParseExporter reads an exporter's address, or else its name.
func ParseExporter(text string) (addr netip.Addr, name string) {
	text = strings.TrimSpace(text)
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr, ""
	}
	return addr, text
}

// Answer lists every route that covers the address.
type Answer struct {
	Addr       netip.Addr  `json:"address"`
	At         time.Time   `json:"at"`
	Exporter   netip.Addr  `json:"exporter,omitzero" doc:"The one that was asked about."`
	Site       string      `json:"site,omitempty" doc:"That exporter's."`
	Router     netip.Addr  `json:"router,omitzero" doc:"That exporter's own."`
	Match      string      `json:"match,omitempty" doc:"What tied the exporter to that router."`
	Winners    []Winner    `json:"winners" doc:"The route that flows get, for each router and table that has one."`
	Candidates []Candidate `json:"candidates" doc:"Every route, the winners first."`
	Notes      []string    `json:"notes"`
}

// Winner is the route that one router's flows get in one table.
type Winner struct {
	Site       string     `json:"site"`
	Router     netip.Addr `json:"router,omitzero" doc:"Absent for the exporters that match no router."`
	RouterName string     `json:"router_name"`
	VRF        string     `json:"vrf" doc:"The table's name, if it is a VRF that has one."`
	RD         string     `json:"rd" doc:"The table's distinguisher. Empty for the global table."`
	Route      Candidate  `json:"route"`
}

// Candidate is one route.
type Candidate struct {
	Chosen           bool         `json:"chosen"`
	ChosenFor        []string     `json:"chosen_for" doc:"The routers and tables whose winner it is, in words."`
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
	RPKI             string       `json:"rpki" enum:",valid,not_found,invalid,invalid_covered" doc:"Its RPKI state, as in dst_rpki. Empty with no RPKI data."`
	VRPs             []string     `json:"vrps" doc:"The VRPs that cover its prefix, such as 192.0.2.0/23-24 AS64500."`
	ASPath           []uint32     `json:"as_path"`
	Communities      []string     `json:"communities"`
	LargeCommunities []string     `json:"large_communities"`
	RouteTargets     []string     `json:"route_targets"`
	LocalPref        uint32       `json:"local_pref"`
	MED              uint32       `json:"med"`
	Since            time.Time    `json:"since"` // its last announcement
	Stale            bool         `json:"stale"` // from an earlier BMP session
	SessionEnded     time.Time    `json:"session_ended,omitzero" doc:"When its router's BMP session ended, if it has. The router may have changed the route since."`
}
