package routes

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

type phase string

const (
	phaseUp     phase = "up"
	phaseSilent phase = "silent" // its collector stopped writing; it may yet go on
	phaseClosed phase = "closed"
)

// position is the next sequence number due in a session.
type position struct {
	Session uint64 `json:"session,string"`
	Next    uint64 `json:"next"`
}

// session is what is known of a router's present session.
type session struct {
	ID         uint64            `json:"id,string"`
	Phase      phase             `json:"phase"` // empty before the first record
	Name       string            `json:"name"`
	Opened     schemas.Timestamp `json:"opened"`
	Mark       schemas.Timestamp `json:"mark"`       // all that the router sent before this time is applied
	Incomplete bool              `json:"incomplete"` // records are missing
	TookOver   bool              `json:"took_over"`  // from a later session, which had hidden its start
	Skipped    uint64            `json:"skipped"`
	Retried    uint64            `json:"-"`
	Ignored    uint64            `json:"-"` // messages of unsupported families
}

// router is the state machine of one router's sessions.
type router struct {
	tracker *Tracker
	id      schemas.RouterID
	shown   atomic.Pointer[session] // as of the last publish, for readers

	mu sync.Mutex // guards all below
	session
	positions []position // the latest in use comes last
	parser    *ingest.BMPParser
	dumps     dumps
	routes    routeWriter
	emit      func(*schemas.RouteUpdate)
	kept      schemas.RouteUpdate // scratch
	changed   bool
	removed   bool
	// catchingUp is set while the log overlaps the checkpoint that the router
	// came from. Repeats are then expected, and not counted.
	catchingUp bool
	feed       feed
}

func newRouter(t *Tracker, id schemas.RouterID, routes routeWriter) *router {
	r := &router{tracker: t, id: id, routes: routes, parser: ingest.NewBMPParser(addPathOf(t.config, id))}
	r.emit = r.update
	r.shown.Store(&session{})
	return r
}

// locked calls use under the router's lock, unless it has been removed.
func (r *router) locked(use func(*router)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.removed {
		return false
	}
	use(r)
	return true
}

func (r *router) apply(record *schemas.BMPRecord) {
	if record.Kind < schemas.BMPMessages || record.Kind > schemas.BMPTable ||
		(record.Kind == schemas.BMPTable) != (r.id == imported) {
		r.tracker.faults.note(unreadableRecord, r.id, fmt.Errorf("a record of kind %d", record.Kind))
		return
	}
	fresh, gap := r.advance(record)
	if !fresh {
		if !r.catchingUp {
			r.tracker.faults.note(repeatedRecord, r.id, nil)
		}
		return
	}
	r.changed = true
	if record.Kind == schemas.BMPTable {
		r.applyTable(record)
		return
	}
	if !r.enter(record) {
		return
	}
	r.Incomplete = r.Incomplete || gap
	r.Mark = max(r.Mark, record.Time)
	switch record.Kind {
	case schemas.BMPMessages:
		r.parse(record)
	case schemas.BMPClosed:
		r.Phase = phaseClosed
		r.routes.Closed(record.Time, r.tracker.config.Grace)
	default: // a mark says no more than its time
	}
}

// advance moves to a record's position, unless that has been seen.
func (r *router) advance(record *schemas.BMPRecord) (fresh, gap bool) {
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

// enter makes the record's session the present one, if it may be. A later
// session always takes over. An earlier one does so only when the present one
// has ended, as when a router moves to a collector whose clock is behind, or
// sends to two collectors and one of them stops.
func (r *router) enter(record *schemas.BMPRecord) bool {
	switch {
	case r.Phase != "" && record.Session == r.ID:
		if r.Phase == phaseSilent {
			r.Phase = phaseUp
			r.routes.Resumed()
		}
		return true
	case record.Session < r.ID && record.Kind != schemas.BMPMessages && record.Kind != schemas.BMPOpened:
		return false // the last marks of a connection that the router has left
	case record.Session < r.ID && r.Phase == phaseUp:
		r.tracker.faults.note(supersededSession, r.id, nil)
		return false
	}
	if record.Time > r.silentEnd() { // so that the gap is the same whether or not anyone watched it pass
		r.expire()
	}
	r.session = session{
		ID: record.Session, Phase: phaseUp, Name: r.Name, Opened: record.Time, Incomplete: record.Sequence > 0,
		TookOver: record.Session < r.ID && record.Sequence > 0,
		Skipped:  r.Skipped, Retried: r.Retried, Ignored: r.Ignored,
	}
	if r.TookOver { // the router will repeat neither its routes nor its Peer Ups
		r.routes.TookOver(record.Time)
		return true
	}
	r.parser = ingest.NewBMPParser(addPathOf(r.tracker.config, r.id))
	r.routes.Opened(record.Time)
	return true
}

func (r *router) parse(record *schemas.BMPRecord) {
	before := r.parser.Counts()
	for b := record.Payload; len(b) > 0; {
		n, err := ingest.SplitBMP(b)
		if n == 0 {
			r.skip(cmp.Or(err, errors.New("the record ends within a message")))
			break
		}
		if err := r.parser.Parse(record.Time, b[:n], r.emit); err != nil {
			r.skip(err)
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

func (r *router) skip(cause error) {
	r.Skipped++
	r.tracker.faults.note(malformedMessage, r.id, cause)
}

func (r *router) update(u *schemas.RouteUpdate) {
	t := r.tracker
	if !t.filter.keep(r.id, u) {
		return
	}
	if t.hooks.Update != nil {
		t.hooks.Update(r.id, u)
	}
	r.kept = *u
	t.filter.slim(&r.kept)
	if r.id == imported && u.Time <= r.Opened {
		r.kept.Time = beginning
	}
	if err := r.routes.Apply(&r.kept); err != nil {
		t.faults.note(tooManyRoutes, r.id, err)
	}
}

func (r *router) publish() {
	if r.changed {
		r.changed = false
		r.routes.Publish() // first, since a reader that sees the mark expects the routes
		r.shown.Store(new(r.session))
	}
}

// silentEnd is when a session that fell silent counts as having ended.
func (r *router) silentEnd() schemas.Timestamp { return r.Mark.Add(r.tracker.config.SessionTimeout) }

// expire ends a session whose collector has stopped writing.
func (r *router) expire() {
	if r.Phase == phaseUp && r.id != imported {
		r.Phase, r.changed = phaseSilent, true
		r.routes.Closed(r.silentEnd(), r.tracker.config.Grace)
		r.publish()
	}
}

// release frees the history before a time. The routes of a silent session are
// kept, unused, unless it fell silent before abandon: if it goes on after all,
// as after a relay's outage, the router will not send them again.
func (r *router) release(before, abandon schemas.Timestamp) {
	routes, ok := r.routes.(*rib.Router)
	if !ok {
		return
	}
	if r.id != imported && (r.Phase == phaseUp || r.Phase == phaseSilent && r.silentEnd() >= abandon) {
		before = min(before, r.Mark)
	}
	routes.Release(before)
	if routes.Dead() {
		r.tracker.remove(r)
	}
}
