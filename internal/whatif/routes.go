package whatif

import (
	"context"
	"errors"
	"iter"
	"net/netip"
	"time"

	"github.com/gaissmai/bart"

	"github.com/weirflow/weir/schemas"
)

// MaxRoutes bounds the routes of one question, which take 24 bytes each.
const MaxRoutes = 32 << 20

// ErrTooManyRoutes marks a question that needs more than MaxRoutes.
var ErrTooManyRoutes = errors.New("the question needs more than 32 million routes; name the links that fail, or choose a shorter range")

// RouteReader reads the routes of a past time.
type RouteReader interface {
	ReadRoutes(context.Context, RouteRequest) (*Routes, error)
}

// RouteRequest says which routes a question needs.
type RouteRequest struct {
	At        time.Time
	Exporters []*Exporter
	// Destinations are the addresses whose covering routes are needed, unless All is set.
	Destinations []netip.Addr
	All          bool
}

// Speaker is a router that reports routes.
type Speaker struct {
	ID        schemas.RouterID
	Name      string
	AS        uint32 // 0 if unknown
	Addresses []netip.Addr
	IBGP      bool // it has reported an internal peer
}

// Source is what many routes share: where they came from, and where they lead.
type Source struct {
	Speaker     int // its place in Routes.Speakers
	Peer        schemas.Peer
	LocalAddr   netip.Addr // the speaker's, on that session
	RIB         schemas.RIBKind
	IPv6        bool
	RD          schemas.RD // of its table; 0 is the global one
	NextHop     netip.Addr
	NeighbourAS uint32 // the first of the path
	Session     Session
	AddPath     bool
	NoLocalPref bool // the router has left it out
	// Usable is false for routes that had ended, or that the router did not accept.
	Usable bool
}

// Session is the kind of BGP session that a route was learned over.
type Session uint8

// The kinds. A Loc-RIB and an MRT file do not tell.
const (
	UnknownSession Session = iota
	EBGP
	IBGP
)

// Route is one path to a prefix.
type Route struct {
	Source     uint32 // its place in Routes.Sources
	LocalPref  uint32
	MED        uint32
	OriginAS   uint32
	PathLength uint16
	Origin     uint8
	EndsInSet  bool

	next uint32 // the place of the prefix's next route, plus one
}

// Matcher ties exporters and their VRFs to routes, by the rules that flows get.
type Matcher interface {
	// Speaker returns the place of the exporter's own router.
	Speaker(*Exporter) (int, bool)
	// Table returns the distinguisher of a VRF, which is 0 for the global table.
	Table(*Exporter, schemas.VRF) (rd schemas.RD, known bool)
	// Imports reports whether an exporter's VRF holds the routes of a source.
	Imports(e *Exporter, v schemas.VRF, source int) bool
}

// Routes is what routers held at one time.
type Routes struct {
	Speakers []Speaker
	Sources  []Source
	Matcher  Matcher

	index  bart.Table[uint32] // the place of each prefix's first route, plus one
	blocks [][]Route          // not one slice, which would be in memory twice as it grows
	count  uint32
}

const blockSize = 1 << 14

// Add adds a route. Its source may be filled in later.
func (rs *Routes) Add(prefix netip.Prefix, r Route) error {
	if rs.count == MaxRoutes {
		return ErrTooManyRoutes
	}
	if rs.count%blockSize == 0 {
		rs.blocks = append(rs.blocks, make([]Route, blockSize))
	}
	rs.count++
	rs.index.Modify(prefix, func(first uint32, _ bool) (uint32, bool) {
		r.next = first
		return rs.count, false
	})
	*rs.at(rs.count) = r
	return nil
}

// Len returns the number of routes.
func (rs *Routes) Len() int { return int(rs.count) }

func (rs *Routes) at(place uint32) *Route {
	return &rs.blocks[(place-1)/blockSize][(place-1)%blockSize]
}

// from yields a prefix's routes, given the first.
func (rs *Routes) from(first uint32) iter.Seq[*Route] {
	return func(yield func(*Route) bool) {
		for place := first; place != 0 && yield(rs.at(place)); {
			place = rs.at(place).next
		}
	}
}
