package shard

import (
	"math"
	"net/netip"
	"slices"
	"sort"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/schemas"
)

// Forever is later than every flow.
const Forever = schemas.Timestamp(math.MaxInt64)

// via is what many routes share: where they came from and where they lead.
type via struct {
	hop   netip.Addr
	vrf   schemas.RD // the table that flows find the route in
	rd    schemas.RD // the route's own
	table uint32

	targets Targets
}

// table is one peer's routes of one view and family, in one session. Ending it
// removes them all with one write.
type table struct {
	until      schemas.Timestamp // its routes serve flows before this time
	superseded dated[bool]       // see policy.go
	peer       *Peer
	id         schemas.Peer // as it was in this session
	ownAS      uint32
	rib        schemas.RIBKind
	family     schemas.Family
	external   bool
	stale      bool // from an earlier BMP session
	ended      bool // the writer's time has passed until
	outdated   bool // it has VPN routes from a checkpoint of format 1, which lack their targets
}

// timePoint says that the versions from an offset on were made at a time or later.
type timePoint struct {
	time   schemas.Timestamp
	offset uint32
	live   uint32 // the words before offset that were newest versions then
}

// View is a router at one moment, with its history. It never changes.
type View struct {
	store
	attrs    []uint32
	viaTags  []viaTag // by via
	vias     []via
	tables   []table
	timeline []timePoint

	Index    *index.Index      // numbers this view's prefixes
	History  schemas.Timestamp // lookups are exact from this time on
	HasVRFs  bool
	HasVPN   bool // some route has a distinguisher of its own
	Outdated bool // some table is outdated
	vrfs

	ID        schemas.RouterID
	Name      string
	Closed    bool
	Addresses []netip.Addr // the router's own, sorted
	Peers     []*Peer
	Counts
}

// Counts are a router's totals.
type Counts struct {
	Routes, Prefixes, Attributes  int
	Known                         int // prefixes with a version, live or not
	Updates, Refused, Compactions uint64
	Bytes                         int64
}

// Moment is a point in a View's history.
type Moment struct {
	time  schemas.Timestamp
	limit uint32 // versions from this offset on are later
}

// At returns the moment for a time, or the oldest one kept.
func (v *View) At(t schemas.Timestamp) Moment {
	m := Moment{v.clamp(t), uint32(len(v.versions))}
	if n := len(v.timeline); n > 0 && v.timeline[n-1].time > m.time {
		m.limit = v.timeline[firstAfter(v.timeline, m.time)].offset
	}
	return m
}

func (v *View) clamp(t schemas.Timestamp) schemas.Timestamp { return min(max(t, v.History), Forever-1) }

func firstAfter(timeline []timePoint, t schemas.Timestamp) int {
	return sort.Search(len(timeline), func(i int) bool { return timeline[i].time > t })
}

// NextHop returns a route's next hop, if it has one.
func (v *View) NextHop(r Route) netip.Addr { return v.vias[r.via].hop }

// VRF returns the distinguisher of the table that a route is in.
func (v *View) VRF(r Route) schemas.RD { return v.vias[r.via].vrf }

// PrePolicy reports whether a route is as its peer sent it.
func (v *View) PrePolicy(r Route) bool { return v.tableOf(r).rib == schemas.AdjInPre }

// OriginAS returns the AS that announced a route.
func (v *View) OriginAS(r Route) uint32 {
	if as := v.attrs[r.attrs+attrOriginAS]; as != 0 {
		return as
	}
	return v.tableOf(r).ownAS
}

// Unpack sets out to a route's attributes. Its lists must not be changed.
func (v *View) Unpack(r Route, out *schemas.Attributes) { v.attrsOf(r).unpack(out) }

// Source says where a route was learned.
type Source struct {
	Peer    schemas.Peer
	RIB     schemas.RIBKind
	Family  schemas.Family
	RD      schemas.RD
	Targets Targets
	Stale   bool
}

// Source returns where a route was learned.
func (v *View) Source(r Route) Source {
	t := v.tableOf(r)
	return Source{t.id, t.rib, t.family, v.vias[r.via].rd, v.vias[r.via].targets, t.stale}
}

// SameAttributes reports whether two routes have equal attributes.
func SameAttributes(av *View, a Route, bv *View, b Route) bool {
	x, y := av.attrsOf(a), bv.attrsOf(b)
	return slices.Equal(x[:x.size()], y[:y.size()])
}

// Each calls f with every route that a prefix had at a moment, superseded or
// not, until f returns false.
func (v *View) Each(head uint32, m Moment, f func(Route) bool) {
	list := v.before(head, m.limit)
	for i := range list.len() {
		if r := list.route(i); m.time < v.tableOf(r).until && !f(r) {
			return
		}
	}
}

func (v *View) tableOf(r Route) *table  { return &v.tables[v.vias[r.via].table] }
func (v *View) attrsOf(r Route) attrSet { return v.attrs[r.attrs:] }

// Origin returns a route's origin as RFC 6811 has it: the last AS of its path, the
// router's own for an empty path, and none, which is 0, for one that ends in a set.
func (v *View) Origin(r Route) (as uint32, isSet bool) {
	if v.attrs[r.attrs+attrRank]&endsInSet != 0 {
		return 0, true
	}
	return v.OriginAS(r), false
}
