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

// FirstTable is the progress of the first table of a session for which Weir has no earlier
// routes. The router held those routes before it could send them, so they also apply to the
// flows from From to End.
type FirstTable struct {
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
func (l *FirstTable) End() schemas.Timestamp { return max(l.Burst, l.EndOfRIB) }

// open reports whether a message at a time would be part of the table.
func (l *FirstTable) open(t schemas.Timestamp) bool {
	return l.From != 0 && t < l.Limit && (l.Last == 0 || l.Pending > 0 || t.Sub(l.Last) <= loadPause)
}

// Loading reports whether more of the first table may come.
func (s *Session) Loading() bool { return s.Phase == PhaseUp && s.FirstTable.open(s.Watermark) }

// WorthWaiting reports whether more of the first table is likely to come soon.
// Flows that have no route yet wait through longer pauses.
func (s *Session) WorthWaiting(unrouted bool) bool {
	var pause time.Duration
	if s.FirstTable.Pending > 0 {
		pause += loadPause
	}
	if unrouted {
		pause += loadPause
	}
	return s.Loading() && (s.FirstTable.Last == 0 || s.Watermark.Sub(s.FirstTable.Last) < pause)
}

// loadTable is one table of a peer. With no family, it stands for the peer's first.
type loadTable struct {
	peer   schemas.Peer
	rib    schemas.RIBKind
	family schemas.Family
}

// nextFirstTable returns the FirstTable of a session that begins with a record.
func (r *Router) nextFirstTable(first *schemas.BMPRecord) FirstTable {
	t, end := first.Time, r.Watermark
	if r.Phase != PhaseClosed {
		end = r.SilentEnd()
	}
	hadTable := r.FirstTable.Last != 0 || r.Phase != "" && r.FirstTable.From == 0 // checkpoints of the first release have no FirstTable
	oldRoutesApply := hadTable && !r.Incomplete && t <= end.Add(r.tracker.config.Grace)
	if oldRoutesApply || first.Sequence > 0 { // a later sequence number means that the session began long ago
		kept := r.FirstTable
		kept.Limit = min(kept.Limit, t)
		return kept
	}
	r.loadTables = nil
	return FirstTable{From: t, Limit: t.Add(r.tracker.config.Settle)}
}

// noteFirstTable takes in an update that has passed the filters.
func (r *Router) noteFirstTable(u *schemas.RouteUpdate) {
	l := &r.FirstTable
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
		r.FirstTable.Pending--
	case !ends:
		r.FirstTable.Pending++
	}
	if r.loadTables == nil {
		r.loadTables = map[loadTable]bool{}
	}
	r.loadTables[table] = ends
	return true
}

// FirstTables counts the first tables that have begun, so that a reader knows when to look for more.
func (t *Tracker) FirstTables() uint64 { return t.loads.Load() }
