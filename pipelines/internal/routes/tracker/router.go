package tracker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

// rememberedSessions is how many sessions of a router are known well enough to
// tell a repeated record from a new one.
const rememberedSessions = 64

// Phase is the state of a session.
type Phase string

// The phases of a session.
const (
	PhaseUp     Phase = "up"
	PhaseSilent Phase = "silent" // its collector stopped writing; it may yet go on
	PhaseClosed Phase = "closed"
)

// position is the next sequence number due in a session.
type position struct {
	Session uint64 `json:"session,string"`
	Next    uint64 `json:"next"`
}

// Session is what is known of a router's present session.
type Session struct {
	ID         uint64            `json:"id,string"`
	Phase      Phase             `json:"phase"` // empty before the first record
	Name       string            `json:"name"`
	Opened     schemas.Timestamp `json:"opened"`
	Watermark  schemas.Timestamp `json:"mark"`         // all that the router sent before this time is applied
	Incomplete bool              `json:"incomplete"`   // records are missing
	TookOver   bool              `json:"took_over"`    // it replaced a later session, so its earlier records were dropped
	BGP        bool              `json:"bgp,omitzero"` // it is plain BGP, which the collector has wrapped in BMP
	FirstTable FirstTable        `json:"load,omitzero"`
	Skipped    uint64            `json:"skipped"`
	Retried    uint64            `json:"-"`
	Ignored    uint64            `json:"-"` // messages of unsupported families
}

// Protocol returns what the router speaks.
func (s *Session) Protocol() string {
	if s.BGP {
		return "BGP"
	}
	return "BMP"
}

// Router is the state machine of one router's sessions. Every method except Published and
// Locked needs its lock, which Locked, Tracker.With and Tracker.Each hold.
type Router struct {
	tracker   *Tracker
	RouterID  schemas.RouterID
	published atomic.Pointer[Session] // as of the last publish, for readers
	added     uint64                  // counts up with each router
	routeless atomic.Bool             // it has never announced a route

	mu sync.Mutex // guards all below
	Session
	positions      []position // the latest in use comes last
	parser         *ingest.BMPParser
	dumps          dumps
	routes         routeWriter
	emit           func(*schemas.RouteUpdate)
	restored, kept schemas.RouteUpdate // scratch
	changed        bool
	removed        bool
	loadTables     map[loadTable]bool // those of FirstTable, and whether each has ended
	// CatchingUp is set while the log overlaps the checkpoint that the router
	// came from. Repeats are then expected, and not counted.
	CatchingUp bool
}

func newRouter(t *Tracker, id schemas.RouterID, routes routeWriter) *Router {
	r := &Router{tracker: t, RouterID: id, routes: routes, parser: ingest.NewBMPParser(addPathOf(t.config, id))}
	t.added++
	r.added, r.emit = t.added, r.update
	r.routeless.Store(true)
	r.published.Store(&Session{})
	return r
}

// Locked calls use under the router's lock, unless it has been removed.
func (r *Router) Locked(use func(*Router)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.removed {
		return false
	}
	use(r)
	return true
}

// OmitsLocalPref reports whether the router is known to leave the local preference out of eBGP routes.
func (r *Router) OmitsLocalPref() bool { return r.parser.OmitsLocalPref() }

// Published returns the session as of the last Publish.
func (r *Router) Published() *Session { return r.published.Load() }

// Rewind forgets which records have been applied, and keeps what the peers negotiated.
func (r *Router) Rewind() { r.positions, r.Phase = nil, PhaseSilent }

// Apply takes in one of the router's records.
func (r *Router) Apply(record *schemas.BMPRecord) {
	if record.Kind < schemas.BMPMessages || record.Kind > schemas.BMPTable ||
		(record.Kind == schemas.BMPTable) == r.RouterID.Source().HasSessions() {
		r.tracker.faults.note(unreadableRecord, r.RouterID, fmt.Errorf("a record of kind %d", record.Kind))
		return
	}
	fresh, gap := r.advance(record)
	if !fresh {
		if !r.CatchingUp {
			r.tracker.faults.note(repeatedRecord, r.RouterID, nil)
		}
		return
	}
	r.changed = true
	if record.Kind == schemas.BMPTable {
		r.applyTable(record)
		return
	}
	if !r.selectSession(record) {
		return
	}
	r.Incomplete = r.Incomplete || gap
	r.Watermark = max(r.Watermark, record.Time)
	switch record.Kind {
	case schemas.BMPMessages:
		r.parse(record)
	case schemas.BMPClosed:
		r.Phase = PhaseClosed
		r.routes.Closed(record.Time, r.tracker.config.Grace)
	default: // a session event says no more than its time
	}
}

// advance moves to a record's position, unless that has been seen.
func (r *Router) advance(record *schemas.BMPRecord) (fresh, gap bool) {
	var due uint64
	if i := slices.IndexFunc(r.positions, func(p position) bool { return p.Session == record.Session }); i >= 0 {
		if due = r.positions[i].Next; record.Sequence < due {
			return false, false
		}
		r.positions = slices.Delete(r.positions, i, i+1)
	} else if len(r.positions) == rememberedSessions {
		r.positions = slices.Delete(r.positions, 0, 1)
	}
	r.positions = append(r.positions, position{record.Session, record.Sequence + 1})
	return true, record.Sequence > due
}

// selectSession makes the record's session the present one, if it may be. A later
// session always takes over. An earlier one does so only when the present one
// has ended, as when a router moves to a collector whose clock is behind, or
// sends to two collectors and one of them stops.
func (r *Router) selectSession(record *schemas.BMPRecord) bool {
	switch {
	case r.Phase != "" && record.Session == r.ID:
		if r.Phase == PhaseSilent {
			r.Phase = PhaseUp
			r.routes.Resumed()
		}
		return true
	case record.Session < r.ID && record.Kind != schemas.BMPMessages && record.Kind != schemas.BMPOpened:
		return false // the last events of a connection that the router has left
	case record.Session < r.ID && r.Phase == PhaseUp:
		r.tracker.faults.note(supersededSession, r.RouterID, nil)
		return false
	}
	if record.Time > r.SilentEnd() { // so that a replay, which has no housekeeping, sees the same gap
		r.Expire()
	}
	r.Session = Session{
		ID: record.Session, Phase: PhaseUp, Name: r.Name, Opened: record.Time, Incomplete: record.Sequence > 0,
		TookOver:   record.Session < r.ID && record.Sequence > 0,
		BGP:        record.Kind == schemas.BMPOpened && string(record.Payload) == schemas.OpenedByBGP,
		FirstTable: r.nextFirstTable(record),
		Skipped:    r.Skipped, Retried: r.Retried, Ignored: r.Ignored,
	}
	if r.TookOver { // the router will repeat neither its routes nor its Peer Ups
		r.routes.TookOver(record.Time)
		return true
	}
	r.parser = ingest.NewBMPParser(addPathOf(r.tracker.config, r.RouterID))
	r.routes.Opened(record.Time)
	return true
}

func (r *Router) parse(record *schemas.BMPRecord) {
	before := r.parser.Counts()
	for b := record.Payload; len(b) > 0; {
		n, err := ingest.SplitBMP(b)
		if n == 0 {
			r.skip(cmp.Or(err, errors.New("the record ends within a message")))
			break
		}
		if err := r.parser.Parse(record.Time, b[:n], r.emit); err != nil {
			r.skip(err)
		} else if fault := r.parser.Fault(); fault != nil {
			r.tracker.faults.note(malformedAttribute, r.RouterID, fault)
		}
		b = b[n:]
	}
	after := r.parser.Counts()
	r.Retried += after.Retried - before.Retried
	r.Ignored += after.Unsupported - before.Unsupported
	if name := r.parser.Name(); name != "" && name != r.Name {
		r.Name = name
		r.routes.SetName(name)
	}
}

func (r *Router) skip(cause error) {
	r.Skipped++
	r.tracker.faults.note(malformedMessage, r.RouterID, cause)
}

func (r *Router) update(u *schemas.RouteUpdate) {
	t := r.tracker
	if u.Action == schemas.Announce && r.routeless.Load() {
		r.routeless.Store(false)
	}
	if r.BGP {
		r.restored = *u
		u = &r.restored
		r.undoExport(u)
	}
	if !t.filter.Keep(r.RouterID, u) {
		return
	}
	if t.watch != nil {
		t.watch(r.RouterID, u)
	}
	r.noteFirstTable(u)
	r.kept = *u
	t.filter.trimAttributes(&r.kept)
	if !r.RouterID.Source().HasSessions() && u.Time <= r.Opened {
		r.kept.Time = Beginning
	}
	if err := r.routes.Apply(&r.kept); err != nil {
		t.faults.note(tooManyRoutes, r.RouterID, err)
	}
}

// Publish shows readers all that has been applied.
func (r *Router) Publish() {
	if r.changed {
		r.changed = false
		r.routes.Publish() // first, since a reader that sees the watermark expects the routes
		if r.published.Swap(new(r.Session)).FirstTable.From != r.FirstTable.From {
			r.tracker.loads.Add(1)
		}
	}
}

// SilentEnd is when a session that fell silent counts as having ended.
func (r *Router) SilentEnd() schemas.Timestamp {
	return r.Watermark.Add(r.tracker.config.SessionTimeout)
}

// Expire ends a session whose collector has stopped writing.
func (r *Router) Expire() {
	if r.Phase == PhaseUp && r.RouterID.Source().HasSessions() {
		r.Phase, r.changed = PhaseSilent, true
		r.routes.Closed(r.SilentEnd(), r.tracker.config.Grace)
		r.Publish()
	}
}

// Release frees the replaced routes from before a time. The routes of a silent session stay in
// memory, unused, unless it fell silent before abandon. If the session continues, as after a
// relay's outage, the router will not send them again.
func (r *Router) Release(before, abandon schemas.Timestamp) {
	routes, ok := r.routes.(*rib.Router)
	if !ok {
		return
	}
	if r.RouterID.Source().HasSessions() && (r.Phase == PhaseUp || r.Phase == PhaseSilent && r.SilentEnd() >= abandon) {
		before = min(before, r.Watermark)
	}
	routes.Release(before)
	if routes.Dead() {
		r.Remove()
	}
}
