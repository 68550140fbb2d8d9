// Package rib holds the routes of many routers, with their recent history, and
// gives each flow the route that held when the flow was received.
//
// Each Router has one writer at a time. Readers take no lock and never wait
// for a writer. The package has no clock and starts no goroutine: all times
// come from the caller. docs/rib.md describes the structure.
package rib

import (
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Errors that callers may test for.
var (
	ErrLimit      = errors.New("RIB limit reached")
	ErrCheckpoint = errors.New("unreadable RIB checkpoint")
)

// Exporter names a flow exporter. In an alias, an empty Site stands for any.
type Exporter struct {
	Site string
	Addr netip.Addr
}

// Config sets a RIB's limits. A zero field takes its default.
type Config struct {
	// Aliases ties exporters to routers. A router's empty Site is the exporter's.
	Aliases map[Exporter]schemas.RouterID
	// Settle is how long the routes of a router's earlier session outlast the
	// start of the next, where no End-of-RIB ends them. The default is 5 minutes.
	Settle time.Duration

	MaxRouters  int // default 1,024
	MaxPeers    int // for each router; default 16,384
	MaxRoutes   int // for each router; default 50 million
	MaxPrefixes int // distinct, over all routers; default 16 million
}

// RIB is the routes of every router. Its methods are safe for concurrent use.
type RIB struct{}

// New returns an empty RIB.
func New(Config) *RIB { return &RIB{} }

// Router returns the writer's handle for a router, which it adds if need be.
// The zero id holds routes from MRT files, which serve every exporter.
func (r *RIB) Router(schemas.RouterID) (*Router, error) { return &Router{}, nil }

// Remove forgets a router and its history. Its handle must not be used again.
func (r *RIB) Remove(schemas.RouterID) {}

// Match returns the router whose routes are an exporter's own, and how it was
// found. The name is the exporter's, or empty.
func (r *RIB) Match(Exporter, string) (schemas.RouterID, MatchKind) {
	return schemas.RouterID{}, NoMatch
}

// MatchKind says what tied an exporter to a router.
type MatchKind string

// The ways to match, in the order in which they are tried.
const (
	MatchAlias  MatchKind = "alias"
	MatchSource MatchKind = "bmp_source"
	MatchPeerUp MatchKind = "peer_up"
	MatchName   MatchKind = "sys_name"
	NoMatch     MatchKind = ""
)

// Router writes one router's routes. Only one goroutine may use it at a time.
type Router struct{}

// Apply makes one change, as of u.Time. It keeps nothing that u points to.
// Adj-RIB-Out routes are ignored. Routes past a limit are refused with
// ErrLimit and counted in RouterStats.Refused; the rest of u is applied.
func (w *Router) Apply(*schemas.RouteUpdate) error { return nil }

// Publish shows readers the prefixes that no router had before. Other changes
// show as soon as Apply returns. Call it after each batch of updates; it costs
// nothing when no prefix is new.
func (w *Router) Publish() {}

// Opened starts a session. Routes already held turn stale: they serve until
// they are replaced, or their peer's End-of-RIB, or Config.Settle has passed.
func (w *Router) Opened(schemas.Timestamp) {}

// Closed ends the session. Its routes serve flows up to t+grace, unless a new
// session opens by then.
func (w *Router) Closed(t schemas.Timestamp, grace time.Duration) {}

// SetName records the router's sysName.
func (w *Router) SetName(string) {}

// Release says that no flow older than a time is expected any more. It
// compacts the router if that would free enough, and reports whether it did.
func (w *Router) Release(before schemas.Timestamp) bool { return false }

// Compact frees released history and unused attributes now.
func (w *Router) Compact() {}

// Dead reports whether the session is closed and its grace time lies in
// released history, so that the router can be removed.
func (w *Router) Dead() bool { return false }

// Checkpoint writes the router's present routes, peers and session state,
// without history.
func (w *Router) Checkpoint(io.Writer) error { return nil }

// Restore replaces the router's state with a checkpoint's and publishes it.
// After an error the router is unchanged.
func (w *Router) Restore(io.Reader) error { return nil }

// Reader looks routes up for one goroutine.
type Reader struct{}

// NewReader returns a reader of the RIB.
func (r *RIB) NewReader() *Reader { return &Reader{} }

// Enrich gives each flow the routes that held at its Time (zero means now). It
// reads Site, Exporter, ExporterInfo.Name, InRD, OutRD, NextHop, MPLSLabels and
// the two addresses. Where it finds a route it sets SrcPrefix and SrcAS, or
// DstPrefix, DstAS, DstAttributes, RouteSource and a missing NextHop; otherwise
// it changes nothing. DstAttributes is valid until the next call.
//
// It returns how many flows were older than the history kept. Those get the
// oldest routes known.
func (rd *Reader) Enrich(flows []schemas.Flow) (tooOld int) { return 0 }

// Query asks how a flow's destination would be looked up.
type Query struct {
	Addr     netip.Addr
	Time     schemas.Timestamp // zero means now
	Exporter Exporter          // optional, as are the rest
	Name     string            // the exporter's
	RD       schemas.RD
	NextHop  netip.Addr
	Label    uint32
}

// Explanation lists every route that covers an address.
type Explanation struct {
	Router     schemas.RouterID // the exporter's own, unless Match is NoMatch
	Match      MatchKind
	Candidates []Candidate // the winner first, if there is one
	TooOld     bool        // the time lies before the history kept
}

// Candidate is one route that covers an address.
type Candidate struct {
	Router     schemas.RouterID
	Peer       schemas.Peer
	RIB        schemas.RIBKind
	Family     schemas.Family
	Route      schemas.NLRI
	NextHop    netip.Addr
	Attributes schemas.Attributes
	OriginAS   uint32
	Stale      bool // from an earlier session
	Chosen     bool
	Reason     string // why it won or lost, in a few words
}

// Explain answers a query as Enrich would, and says why.
func (r *RIB) Explain(Query) Explanation { return Explanation{} }

// Stats describes a RIB.
type Stats struct {
	Prefixes int
	Bytes    int64 // the shared prefix index, without the routers
	Routers  []RouterStats
}

// RouterStats describes one router as of its last Publish.
type RouterStats struct {
	ID          schemas.RouterID
	Name        string
	Closed      bool
	Routes      int
	Attributes  int    // distinct sets
	Updates     uint64 // routes announced or withdrawn
	Refused     uint64 // routes past a limit
	Compactions uint64
	Bytes       int64
	History     schemas.Timestamp // lookups are exact from this time on
	Peers       []PeerStats
}

// PeerStats describes one peer of a router.
type PeerStats struct {
	Peer      schemas.Peer
	TableName string
	Up        bool
	Routes    int
	Updates   uint64
}

// Stats describes the RIB. It does not wait for writers.
func (r *RIB) Stats() Stats { return Stats{} }
