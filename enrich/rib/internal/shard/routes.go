package shard

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/schemas"
)

func (s *Shard) announce(u *schemas.RouteUpdate) error {
	p, err := s.peer(u.Peer)
	var attrs uint32
	if err == nil {
		attrs, err = s.intern(u.Attributes)
	}
	if err != nil {
		s.v.Refused += uint64(len(u.Routes))
		return err
	}
	way := via{hop: Hop(u.NextHop), table: s.openTable(p, u)}
	s.noteView(p, u)
	r := Route{attrs: attrs}
	for i, n := range u.Routes {
		if i == 0 || n.RD != way.rd {
			way.rd, way.vrf = n.RD, vrfOf(s.v.tables[way.table].id, n.RD) // as a restore derives it
			// A customer's site may attach any target, and the router's policy has yet to see it.
			if way.targets = ""; n.RD != 0 || way.vrf != 0 && u.RIB != schemas.AdjInPre {
				way.targets = NewTargets(u.RouteTargets)
			}
			r.via = s.viaID(way)
		}
		r.PathID, r.Label = n.PathID, n.Label
		if refusal := s.add(n.Prefix, r); refusal != nil {
			s.v.Refused++
			err = refusal
		}
	}
	s.recount(p, len(u.Routes))
	return err
}

// Hop returns a next hop in the form that routes keep it in.
func Hop(a netip.Addr) netip.Addr {
	if a = a.Unmap(); a.IsUnspecified() {
		return netip.Addr{}
	}
	return a.WithZone("")
}

// vrfOf names a route's table: the peer's instance, or else the route's RD.
func vrfOf(p schemas.Peer, rd schemas.RD) schemas.RD {
	if p.Type != schemas.GlobalPeer && p.RD != 0 {
		return p.RD
	}
	return rd
}

func (s *Shard) intern(a *schemas.Attributes) (uint32, error) {
	if a == nil {
		a = &schemas.Attributes{}
	}
	var ok bool
	if s.packed, ok = packAttrs(s.packed[:0], a); !ok {
		return 0, fmt.Errorf("%w: an AS path or a list of communities is longer than a BGP message", ErrLimit)
	}
	if len(s.pool.words) > maxWords {
		return 0, fmt.Errorf("%w: 8 GiB of attributes for one router", ErrLimit)
	}
	offset := s.pool.intern(s.packed)
	s.v.attrs = s.pool.words
	return offset, nil
}

func (s *Shard) viaID(way via) uint32 {
	id, ok := s.viaIDs[way]
	if !ok {
		id = uint32(len(s.v.vias))
		s.viaIDs[way] = id
		s.v.vias, s.viaRoutes = append(s.v.vias, way), append(s.viaRoutes, 0)
		s.v.viaTags = append(s.v.viaTags, viaTag{hashRD(way.vrf), way.targets.mask()})
		s.v.HasVRFs, s.v.HasVPN = s.v.HasVRFs || way.vrf != 0, s.v.HasVPN || way.rd != 0
		if way.targets != "" {
			s.vrfVias[way.vrf] = append(s.vrfVias[way.vrf], id)
		}
	}
	return id
}

// routeKey is what makes an announcement replace a route of the same prefix.
// It leaves the session out, so that a new route replaces its stale duplicate.
type routeKey struct {
	peer   *Peer
	rd     schemas.RD
	pathID uint32
	rib    schemas.RIBKind
	family schemas.Family
}

func (s *Shard) add(prefix netip.Prefix, r Route) error {
	if !prefix.IsValid() {
		return errors.New("a route has no prefix")
	}
	full := s.v.Routes >= s.limits.Routes
	key, ref := index.KeyOf(prefix.Addr()), index.Ref(0)
	if full { // only a replacement can succeed, and that needs no new prefix
		ref = s.v.Index.Load().Find(key, prefix.Bits())
	} else if ref = s.v.Index.Add(key, prefix.Bits()); ref == 0 {
		return fmt.Errorf("%w: %d distinct prefixes", ErrLimit, s.v.Index.Len())
	}
	old, t := s.v.version(s.v.Head(ref.ID())), s.v.tableOf(r)
	replaced, found := s.without(old, routeKey{t.peer, s.v.vias[r.via].rd, r.PathID, t.rib, t.family})
	switch {
	case found && replaced == r:
		return nil
	case !found && full:
		return fmt.Errorf("%w: %d routes for one router", ErrLimit, s.limits.Routes)
	case len(s.list) >= MaxRoutesPerPrefix:
		return fmt.Errorf("%w: %d routes to %s for one router", ErrLimit, MaxRoutesPerPrefix, prefix)
	case len(s.v.versions) > maxWords:
		return fmt.Errorf("%w: 8 GiB of routes for one router", ErrLimit)
	}
	at, _ := slices.BinarySearchFunc(s.list, r, s.v.order)
	med := old.hasMED() || s.medMatters(r, at)
	s.list = slices.Insert(s.list, at, r)
	if found {
		s.count(replaced, -1)
	}
	s.count(r, 1)
	s.replace(ref.ID(), old, med)
	return nil
}

// medMatters reports whether MED decides between r and any route tied with
// it, all of which lie next to its place in the list.
func (s *Shard) medMatters(r Route, at int) bool {
	for i := at - 1; i >= 0 && s.v.tied(r, s.list[i]); i-- {
		if s.v.lowerMED(r, s.list[i]) {
			return true
		}
	}
	for i := at; i < len(s.list) && s.v.tied(r, s.list[i]); i++ {
		if s.v.lowerMED(s.list[i], r) {
			return true
		}
	}
	return false
}

func (s *Shard) withdraw(u *schemas.RouteUpdate) {
	p := schemas.FindPeer(s.peers, u.Peer)
	if s.noteView(p, u); p == nil {
		return
	}
	trie := s.v.Index.Load()
	for _, n := range u.Routes {
		if !n.Prefix.IsValid() {
			continue
		}
		id := trie.Find(index.KeyOf(n.Prefix.Addr()), n.Prefix.Bits()).ID()
		old := s.v.version(s.v.Head(id))
		if gone, found := s.without(old, routeKey{p, n.RD, n.PathID, u.RIB, u.Family}); found {
			s.count(gone, -1)
			s.replace(id, old, old.hasMED())
		}
	}
	s.recount(p, len(u.Routes))
}

// without sets s.list to a version's live routes but one, which it returns.
func (s *Shard) without(old version, key routeKey) (gone Route, found bool) {
	s.list = s.list[:0]
	for i := range old.len() {
		r := old.route(i)
		way := &s.v.vias[r.via]
		switch t := &s.v.tables[way.table]; {
		case t.ended:
		case key == routeKey{t.peer, way.rd, r.PathID, t.rib, t.family}:
			gone, found = r, true
		default:
			s.list = append(s.list, r)
		}
	}
	return gone, found
}

func (s *Shard) count(r Route, n int) {
	way := &s.v.vias[r.via]
	s.tableRoutes[way.table] += n
	s.v.Routes += n
	if way.targets != "" {
		before := s.viaRoutes[r.via]
		if s.viaRoutes[r.via] += int32(n); before == 0 || s.viaRoutes[r.via] == 0 {
			s.changedVRFs[way.vrf] = true
		}
	}
}

// replace makes s.list a prefix's routes from now on.
func (s *Shard) replace(id uint32, old version, med bool) {
	if n := len(s.v.timeline); n == 0 || s.v.timeline[n-1].time != s.now {
		s.v.timeline = append(s.v.timeline, s.pointAt(s.now))
	}
	s.push(id, old, med)
}

func (s *Shard) pointAt(t schemas.Timestamp) timePoint {
	return timePoint{t, uint32(len(s.v.versions)), uint32(s.liveWords)}
}

func (s *Shard) push(id uint32, old version, med bool) {
	if s.v.Head(id) == 0 {
		s.v.Known++
	}
	if old.len() > 0 {
		s.liveWords -= old.size()
		s.v.Prefixes--
	}
	if made := s.v.push(id, s.list, med); made.len() > 0 {
		s.liveWords += made.size()
		s.v.Prefixes++
	}
}
