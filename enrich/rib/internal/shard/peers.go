package shard

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/weirflow/weir/schemas"
)

// Peer is a BGP neighbour or Loc-RIB instance. Its exported fields may be read
// while the writer runs.
type Peer struct {
	Info    atomic.Pointer[PeerInfo]
	Routes  atomic.Int64
	Updates atomic.Uint64

	key    schemas.PeerKey
	tables []uint32 // those that have not ended
	downAt schemas.Timestamp
}

// PeerInfo is what the router last said of a peer.
type PeerInfo struct {
	ID        schemas.Peer
	TableName string
	Up        bool

	localAddr, localID netip.Addr
	localAS            uint32
}

// peer returns a peer and sets it up. Routes may come with no Peer Up before
// them, as in an MRT file.
func (s *Shard) peer(id schemas.Peer) (*Peer, error) {
	p := schemas.FindPeer(s.peers, id)
	if p == nil {
		if len(s.peers) >= s.limits.Peers {
			for _, p := range s.v.Peers {
				s.endTables(p, s.now, s.outlastsPeer)
			}
			s.forgetPeers(Forever)
		}
		if len(s.peers) >= s.limits.Peers {
			return nil, fmt.Errorf("%w: %d peers for one router", ErrLimit, s.limits.Peers)
		}
		p = s.addPeer(PeerInfo{ID: id, Up: true})
	}
	s.setUp(p, id)
	return p, nil
}

func (s *Shard) setUp(p *Peer, id schemas.Peer) {
	if info := p.Info.Load(); !info.Up {
		up := *info
		up.ID, up.Up = s.identify(p, id), true
		p.Info.Store(&up)
		s.peersChanged = true
	}
}

// identify returns what is now known of a peer, and files it under that key.
func (s *Shard) identify(p *Peer, id schemas.Peer) schemas.Peer {
	if id.Key() != p.key { // one of the two lacks the AS or the BGP id
		id.AS, id.BGPID = cmp.Or(id.AS, p.key.AS), cmp.Or(p.key.BGPID, id.BGPID)
		delete(s.peers, p.key)
		p.key = id.Key()
		s.peers[p.key] = p
	}
	return id
}

func (s *Shard) addPeer(info PeerInfo) *Peer {
	p := &Peer{key: info.ID.Key()}
	p.Info.Store(&info)
	s.peers[p.key] = p
	s.v.Peers = append(s.v.Peers, p)
	s.peersChanged = true
	return p
}

// forgetPeers drops the peers that went down by a time and have no routes left.
func (s *Shard) forgetPeers(before schemas.Timestamp) {
	gone := func(p *Peer) bool { return len(p.tables) == 0 && p.downAt <= before && !p.Info.Load().Up }
	if !slices.ContainsFunc(s.v.Peers, gone) {
		return
	}
	for _, p := range s.v.Peers {
		if gone(p) {
			delete(s.peers, p.key)
		}
	}
	s.v.Peers = slices.DeleteFunc(slices.Clone(s.v.Peers), gone)
	s.peersChanged = true
}

// peerUp leaves the peer's routes alone: routers repeat a Peer Up for each
// view or family that they monitor.
func (s *Shard) peerUp(u *schemas.RouteUpdate) error {
	p, err := s.peer(u.Peer)
	if err != nil {
		return err
	}
	old := p.Info.Load() // a repeat may lack the name or the OPEN
	p.Info.Store(&PeerInfo{
		ID: s.identify(p, u.Peer), TableName: cmp.Or(u.TableName, old.TableName), Up: true,
		localAddr: Hop(u.LocalAddr), localID: cmp.Or(Hop(u.LocalBGPID), old.localID), localAS: cmp.Or(u.LocalAS, old.localAS),
	})
	s.localAS = cmp.Or(u.LocalAS, s.localAS)
	s.peersChanged = true
	s.nameVRF(u.Peer, u.TableName, s.now)
	s.noteView(p, u)
	return nil
}

func (s *Shard) peerDown(u *schemas.RouteUpdate) {
	if p := schemas.FindPeer(s.peers, u.Peer); p != nil {
		views := s.views(p)
		s.setDown(p)
		s.endTables(p, s.now, func(*table) bool { return true })
		for _, kind := range views {
			s.addTable(table{until: min(s.end, s.now.Add(s.limits.StaleTime)), peer: p, id: u.Peer, rib: kind})
		}
	}
}

func (s *Shard) setDown(p *Peer) {
	if info := *p.Info.Load(); info.Up {
		info.Up, p.downAt = false, s.now
		p.Info.Store(&info)
	}
}

func (s *Shard) endOfRIB(u *schemas.RouteUpdate) {
	if p := schemas.FindPeer(s.peers, u.Peer); p != nil {
		s.noteView(p, u)
		s.endTables(p, s.now, func(t *table) bool { return t.stale && t.rib == u.RIB && t.family == u.Family })
	}
}

func (s *Shard) recount(p *Peer, updates int) {
	routes := 0
	for _, i := range p.tables {
		routes += s.tableRoutes[i]
	}
	p.Routes.Store(int64(routes))
	p.Updates.Add(uint64(updates))
}

// updateAddresses lists the router's own side of its BGP sessions.
func (s *Shard) updateAddresses() {
	if !s.peersChanged {
		return
	}
	var all []netip.Addr
	for _, p := range s.v.Peers {
		info := p.Info.Load()
		all = append(all, info.localAddr, info.localID)
		if info.ID.Type == schemas.LocRIBPeer {
			all = append(all, Hop(info.ID.BGPID))
		}
	}
	all = slices.DeleteFunc(all, func(a netip.Addr) bool { return !a.IsValid() })
	slices.SortFunc(all, netip.Addr.Compare)
	all = slices.Compact(all)
	s.allVRFsChanged = s.allVRFsChanged || !slices.Equal(all, s.v.Addresses) // they tell the router's own routes
	s.v.Addresses, s.peersChanged = all, false
}
