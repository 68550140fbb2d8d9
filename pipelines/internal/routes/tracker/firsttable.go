package tracker

import (
	"time"

	"github.com/weirflow/weir/schemas"
)

const (
	// loadPause is the longest pause within a first table, where no End-of-RIB is outstanding.
	loadPause = 2 * time.Second
	// maxLoadTables bounds the tables of one session whose End-of-RIB is tracked.
	maxLoadTables = 1 << 16
)

// Load is the progress of a first table: that of a session with no earlier routes
// to stand in. The router held those routes before it could send them, so they
// also serve the flows from From to End.
type Load struct {
	From     schemas.Timestamp `json:"from"`  // 0 if there is no such table
	Limit    schemas.Timestamp `json:"limit"` // nothing later is part of it
	Last     schemas.Timestamp `json:"last"`  // its latest route or End-of-RIB
	EndOfRIB schemas.Timestamp `json:"end_of_rib"`
	// Burst is the end of the first run of announcements, for a router that sends
	// no End-of-RIB. A pause or a withdrawal ends the run.
	Burst     schemas.Timestamp `json:"burst"`
	Withdrawn bool              `json:"withdrawn"`
	Pending   int               `json:"pending"` // peers and tables that have begun, and had no End-of-RIB
}

// End returns the time as of which the table is whole, as far as is known.
func (l *Load) End() schemas.Timestamp { return max(l.Burst, l.EndOfRIB) }

// open reports whether a message at a time would be part of the table.
func (l *Load) open(t schemas.Timestamp) bool {
	return l.From != 0 && t < l.Limit && (l.Last == 0 || l.Pending > 0 || t.Sub(l.Last) <= loadPause)
}

// Loading reports whether more of the first table may come.
func (s *Session) Loading() bool { return s.Phase == PhaseUp && s.Load.open(s.Watermark) }

// WorthWaiting reports whether more of the first table is likely to come soon.
// Flows that have no route yet wait through longer pauses.
func (s *Session) WorthWaiting(unrouted bool) bool {
	var pause time.Duration
	if s.Load.Pending > 0 {
		pause += loadPause
	}
	if unrouted {
		pause += loadPause
	}
	return s.Loading() && (s.Load.Last == 0 || s.Watermark.Sub(s.Load.Last) < pause)
}

// loadTable is one table of a peer. With no family, it stands for the peer's first.
type loadTable struct {
	peer   schemas.Peer
	rib    schemas.RIBKind
	family schemas.Family
}

// nextLoad returns the Load of a session that begins with a record.
func (r *Router) nextLoad(first *schemas.BMPRecord) Load {
	t, end := first.Time, r.Watermark
	if r.Phase != PhaseClosed {
		end = r.SilentEnd()
	}
	hadTable := r.Load.Last != 0 || r.Phase != "" && r.Load.From == 0 // the latter comes from an older checkpoint
	standsIn := hadTable && !r.Incomplete && t <= end.Add(r.tracker.config.Grace)
	if standsIn || first.Sequence > 0 { // or the session's start is long past
		kept := r.Load
		kept.Limit = min(kept.Limit, t)
		return kept
	}
	r.loadTables = nil
	return Load{From: t, Limit: t.Add(r.tracker.config.Settle)}
}

// noteLoad takes in an update that has passed the filters.
func (r *Router) noteLoad(u *schemas.RouteUpdate) {
	l := &r.Load
	if !l.open(u.Time) {
		r.loadTables = nil
		return
	}
	table, first := loadTable{u.Peer, u.RIB, u.Family}, loadTable{peer: u.Peer}
	switch u.Action {
	case schemas.PeerUp:
		r.trackTable(first, false)
	case schemas.Announce:
		if r.trackTable(table, false) {
			if !l.Withdrawn && (l.Burst == 0 || u.Time.Sub(l.Burst) <= loadPause) {
				l.Burst = u.Time
			}
			l.Last = u.Time
		}
	case schemas.EndOfRIB:
		if r.trackTable(first, true); r.trackTable(table, true) {
			l.EndOfRIB, l.Last = u.Time, u.Time
		}
	default:
		l.Withdrawn = l.Last != 0
	}
}

// trackTable notes that a table has begun or ended, and reports whether it had yet to end.
func (r *Router) trackTable(table loadTable, ends bool) bool {
	ended, known := r.loadTables[table]
	switch {
	case ended || !known && len(r.loadTables) >= maxLoadTables:
		return false
	case known && !ends:
		return true
	case known:
		r.Load.Pending--
	case !ends:
		r.Load.Pending++
	}
	if r.loadTables == nil {
		r.loadTables = map[loadTable]bool{}
	}
	r.loadTables[table] = ends
	return true
}

// Loads counts the first tables that have begun, so that a reader knows when to look for more.
func (t *Tracker) Loads() uint64 { return t.loads.Load() }
