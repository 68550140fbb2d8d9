package shard

import (
	"time"

	"github.com/weirflow/weir/schemas"
)

// Opened starts a session and gives the routes still alive the stale time.
func (s *Shard) Opened(t schemas.Timestamp) {
	s.advance(t)
	s.v.Closed, s.dead = false, false
	s.staleUntil = s.now.Add(s.limits.StaleTime)
	clear(s.monitored[:])
	for _, p := range s.v.Peers {
		s.setDown(p)
		for _, i := range p.tables {
			s.editTable(i).stale = true
		}
	}
	s.setEnd(Forever)
}

// TookOver starts a session that will not repeat the routes still alive.
func (s *Shard) TookOver(t schemas.Timestamp) {
	s.advance(t)
	for _, p := range s.v.Peers {
		for _, i := range p.tables {
			if t := s.editTable(i); !s.outlastsPeer(t) {
				t.stale, t.until = false, s.end
				s.setUp(p, t.id)
			}
		}
	}
	s.Resumed()
}

// Closed ends a session and gives its routes the grace time.
func (s *Shard) Closed(t schemas.Timestamp, grace time.Duration) {
	s.advance(t)
	s.v.Closed = true
	s.setEnd(min(s.end, s.now.Add(min(grace, Forever.Sub(s.now)))))
}

// Resumed undoes Closed, for the routes that have not ended since.
func (s *Shard) Resumed() {
	s.v.Closed, s.dead = false, false
	s.setEnd(Forever)
}

// setEnd dates the end of the session, and with it that of each live table.
func (s *Shard) setEnd(end schemas.Timestamp) {
	s.tablesChanged = true
	for _, p := range s.v.Peers {
		for _, i := range p.tables {
			t := s.editTable(i)
			switch {
			case t.stale:
				t.until = min(end, s.staleUntil)
			case s.outlastsPeer(t):
				t.until = min(end, t.until)
			default:
				t.until = end
			}
			s.expiry = min(s.expiry, t.until)
		}
	}
	s.end = end
}

// SetName records the router's sysName.
func (s *Shard) SetName(name string) { s.v.Name = name }

// Dead reports whether the session's grace time lies in released history.
func (s *Shard) Dead() bool { return s.dead }
