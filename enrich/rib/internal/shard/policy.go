package shard

import (
	"slices"

	"github.com/weirflow/weir/schemas"
)

// A pre-policy table shows what a peer offered. It stands in for what the router
// accepted only while the router says nothing better. It is superseded once
// both of these hold for post-policy routes, or both for a Loc-RIB:
//
//   - The router has named that view for the peer, or for the peer's VRF, in any
//     message. So if all of a peer's routes are rejected, none of them is used.
//   - The router has sent a route of the table's family in that view, for any
//     peer or VRF. Monitoring is set for each family, and FRR sends Peer Ups and
//     End-of-RIBs for views that it does not monitor.
//
// A view that has been named is a table of no family, which holds no routes and
// ends as other tables do. A Peer Down leaves such a table behind for the stale
// time, since a peer that comes back sends its pre-policy routes first.

// families is a set of families, in which labelled routes count as unicast.
type families uint16

func familyOf(f schemas.Family) families {
	switch f {
	case 0:
		return 0
	case schemas.IPv4Labeled:
		f = schemas.IPv4Unicast
	case schemas.IPv6Labeled:
		f = schemas.IPv6Unicast
	default:
	}
	return 1 << f
}

// noteView records that a message is about the routes that the router accepted.
// The peer may be nil.
func (s *Shard) noteView(p *Peer, u *schemas.RouteUpdate) {
	if u.RIB != schemas.AdjInPost && u.RIB != schemas.LocRIB {
		return
	}
	if u.Action == schemas.Announce || u.Action == schemas.Withdraw {
		if f := familyOf(u.Family); s.monitored[u.RIB]&f != f {
			s.monitored[u.RIB] |= f
			s.tablesChanged = true
		}
	}
	if p != nil && p.Info.Load().Up && !s.isNamed(p, u.RIB) {
		s.addTable(table{until: s.end, peer: p, id: u.Peer, rib: u.RIB})
	}
}

// isNamed reports whether a peer has a view that lasts as long as the session.
func (s *Shard) isNamed(p *Peer, kind schemas.RIBKind) bool {
	for _, i := range p.tables {
		if t := &s.v.tables[i]; t.rib == kind && !t.stale && !s.outlastsPeer(t) {
			return true
		}
	}
	return false
}

// views lists the views of accepted routes that the session has named for a peer.
func (s *Shard) views(p *Peer) (kinds []schemas.RIBKind) {
	for _, i := range p.tables {
		if t := &s.v.tables[i]; t.rib != schemas.AdjInPre && !t.stale && !slices.Contains(kinds, t.rib) {
			kinds = append(kinds, t.rib)
		}
	}
	return kinds
}

// outlastsPeer reports whether a table is a view that a Peer Down has left behind.
func (s *Shard) outlastsPeer(t *table) bool { return t.family == 0 && !t.stale && t.until < s.end }

// supersede works out, after tables have come or gone, which pre-policy tables
// are superseded from a time on, and which VRFs have a Loc-RIB. It looks ahead
// to when tables are due to end, since readers do not wait for the writer.
func (s *Shard) supersede(at schemas.Timestamp) {
	s.supersedeFrom(at)
	dues := []schemas.Timestamp{min(s.staleUntil, s.end), s.end}
	for _, p := range s.v.Peers {
		for _, i := range p.tables {
			// A peer's own view bears only on its other tables, and not once it is named again.
			if t := &s.v.tables[i]; s.outlastsPeer(t) && (t.rib == schemas.LocRIB || len(p.tables) > 1) && !s.isNamed(p, t.rib) {
				dues = append(dues, t.until)
			}
		}
	}
	slices.Sort(dues)
	for _, due := range slices.Compact(dues) {
		if due > at && due != Forever {
			s.supersedeFrom(due)
		}
	}
}

func (s *Shard) supersedeFrom(at schemas.Timestamp) {
	monitored, locRIBs := s.monitored, map[schemas.RD]families{}
	for _, p := range s.v.Peers {
		for _, i := range p.tables {
			if t := &s.v.tables[i]; at < t.until {
				if monitored[t.rib] |= familyOf(t.family); t.rib == schemas.LocRIB {
					locRIBs[vrfOf(t.id, 0)] |= familyOf(t.family)
				}
			}
		}
	}
	for _, p := range s.v.Peers {
		var covered families
		if _, ok := locRIBs[vrfOf(p.Info.Load().ID, 0)]; ok {
			covered = monitored[schemas.LocRIB]
		}
		for _, i := range p.tables {
			if t := &s.v.tables[i]; t.rib == schemas.AdjInPost && at < t.until {
				covered |= monitored[schemas.AdjInPost]
			}
		}
		for _, i := range p.tables {
			t := &s.v.tables[i]
			if now := t.rib == schemas.AdjInPre && covered&familyOf(t.family) != 0; at < t.until && !t.superseded.holds(at, now) {
				s.allVRFsChanged = s.allVRFsChanged || t.superseded.at(at) != now
				s.editTable(i).superseded = t.superseded.with(at, now)
			}
		}
	}
	for rd := range s.v.locRIBs.values {
		s.v.locRIBs.set(rd, at, locRIBs[rd])
	}
	for rd, f := range locRIBs {
		if rd != 0 {
			s.v.locRIBs.set(rd, at, f)
		}
	}
}

// serves reports whether flows at a time may take the table's routes.
func (t *table) serves(at schemas.Timestamp) bool {
	return at < t.until && (len(t.superseded) == 0 || !t.superseded.at(at))
}

// Superseded reports whether a route is pre-policy, and the router reports what
// it accepted of that peer. No flow takes such a route.
func (v *View) Superseded(r Route, t schemas.Timestamp) bool {
	return v.tableOf(r).superseded.at(v.clamp(t))
}
