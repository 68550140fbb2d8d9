package shard

import (
	"cmp"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// openTable returns the table that an announcement goes to.
func (s *Shard) openTable(p *Peer, u *schemas.RouteUpdate) uint32 {
	for _, i := range p.tables {
		if t := &s.v.tables[i]; t.rib == u.RIB && t.family == u.Family && !t.stale {
			return i
		}
	}
	localAS := p.Info.Load().localAS
	return s.addTable(table{
		until: s.end, peer: p, id: u.Peer, rib: u.RIB, family: u.Family,
		// Only the router itself or an internal peer has an empty AS path.
		ownAS:    cmp.Or(localAS, u.Peer.AS, s.localAS),
		external: localAS != 0 && localAS != u.Peer.AS && len(u.ConfederationPath) == 0,
	})
}

func (s *Shard) addTable(t table) uint32 {
	i := uint32(len(s.v.tables))
	s.v.tables, s.tableRoutes = append(s.v.tables, t), append(s.tableRoutes, 0)
	t.peer.tables = append(t.peer.tables, i)
	s.expiry, s.tablesChanged = min(s.expiry, t.until), true
	return i
}

func (s *Shard) editTable(i uint32) *table {
	if s.tablesShared {
		s.v.tables, s.tablesShared = slices.Clone(s.v.tables), false
	}
	return &s.v.tables[i]
}

// endTables ends some of a peer's tables, at a time if not before.
func (s *Shard) endTables(p *Peer, at schemas.Timestamp, ends func(*table) bool) {
	p.tables = slices.DeleteFunc(p.tables, func(i uint32) bool {
		if !ends(&s.v.tables[i]) {
			return false
		}
		t := s.editTable(i)
		t.until, t.ended = min(t.until, at), true
		s.v.Routes -= s.tableRoutes[i]
		s.tablesChanged, s.allVRFsChanged = true, true
		return true
	})
	s.recount(p, 0)
}

// expire ends the tables whose grace or stale time has passed. Readers do not
// wait for it: they compare each flow's time themselves.
func (s *Shard) expire(now schemas.Timestamp) {
	if now < s.expiry {
		return
	}
	var last schemas.Timestamp
	s.expiry = Forever
	for _, p := range s.v.Peers {
		s.endTables(p, now, func(t *table) bool {
			if t.until > now || t.until == Forever {
				return false
			}
			last = max(last, t.until)
			return true
		})
		for _, i := range p.tables {
			s.expiry = min(s.expiry, s.v.tables[i].until)
		}
	}
	s.derive(max(last, s.now))
}
