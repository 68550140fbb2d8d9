package shard

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
	"unsafe"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/schemas"
)

// ErrLimit marks routes that were refused.
var ErrLimit = errors.New("RIB limit reached")

const (
	// MaxRoutesPerPrefix bounds the list that each change of a prefix copies.
	MaxRoutesPerPrefix = 8192
	// maxWords keeps offsets within 32 bits, with room for one more update.
	maxWords = 1 << 31
	// jitter is how far time may step back and still count as standing still.
	jitter = time.Minute
)

// Limits bound one router.
type Limits struct {
	StaleTime    time.Duration
	Peers        int
	Routes       int
	HistoryBytes int64
}

// Shard is the writer's side of a router. Only one goroutine may use it.
type Shard struct {
	v      View // the working copy
	limits Limits

	pool        attrPool
	viaIDs      map[via]uint32
	peers       map[schemas.PeerKey]*Peer
	tableRoutes []int // by table: its routes in the newest versions
	localAS     uint32
	liveWords   int // in the newest versions
	keptAttrs   int // words in the pool after the last compaction

	now        schemas.Timestamp // of the latest change
	end        schemas.Timestamp // when a closed session's grace time ends
	staleUntil schemas.Timestamp // when stale routes end
	expiry     schemas.Timestamp // no table ends before this
	dead       bool

	monitored [schemas.LocRIB + 1]families // by view: those in which this session has sent routes
	viaRoutes []int32                      // by via, if it has targets: its routes in the newest versions
	vrfVias   map[schemas.RD][]uint32      // the vias that have targets

	// What derive has yet to take in.
	tablesChanged, allVRFsChanged bool
	changedVRFs                   map[schemas.RD]bool

	tablesShared bool // with a View
	peersChanged bool // since the last View

	list   []Route // scratch
	packed []uint32
}

// New returns a router with no routes.
func New(id schemas.RouterID, x *index.Index, limits Limits) *Shard {
	return &Shard{
		v:           View{ID: id, Index: x, store: newStore(0, 0)},
		limits:      limits,
		pool:        newAttrPool(0),
		viaIDs:      map[via]uint32{},
		peers:       map[schemas.PeerKey]*Peer{},
		vrfVias:     map[schemas.RD][]uint32{},
		changedVRFs: map[schemas.RD]bool{},
		end:         Forever,
		expiry:      Forever,
	}
}

// Index returns the index that numbers the shard's prefixes.
func (s *Shard) Index() *index.Index { return s.v.Index }

// View returns a snapshot.
func (s *Shard) View() *View {
	s.derive(s.now)
	s.updateAddresses()
	s.tablesShared = true
	s.v.byName.owned, s.v.names.owned, s.v.exports.owned, s.v.locRIBs.owned = false, false, false, false
	v := s.v
	v.Attributes = s.pool.count
	words := cap(v.pages) + cap(v.heads) + cap(v.versions) + cap(s.pool.words) + cap(s.pool.slots)
	const viaCopies = 3 // the array, and the map with its slack
	v.Bytes = int64(4*words) + sizeOf(v.timeline) + viaCopies*sizeOf(v.vias) + sizeOf(v.viaTags) + sizeOf(v.tables)
	const vrfBytes = 128 // an entry of a map, with its history
	v.Bytes += vrfBytes * int64(len(v.byName.values)+len(v.names.values)+len(v.exports.values)+len(s.vrfVias))
	return &v
}

// derive works out what follows from the changes at a time. It waits until the
// time moves on or readers need it, since it costs more than a change does.
func (s *Shard) derive(at schemas.Timestamp) {
	if s.tablesChanged {
		s.tablesChanged = false
		s.supersede(at)
		s.v.Outdated = slices.ContainsFunc(s.v.tables, func(t table) bool { return t.outdated && !t.ended })
	}
	s.updateExports(at)
}

func sizeOf[T any](s []T) int64 {
	var one T
	return int64(cap(s)) * int64(unsafe.Sizeof(one))
}

// Apply makes one change.
func (s *Shard) Apply(u *schemas.RouteUpdate) error {
	s.advance(u.Time)
	switch u.Action {
	case schemas.PeerUp:
		return s.peerUp(u)
	case schemas.PeerDown:
		s.peerDown(u)
	case schemas.EndOfRIB:
		s.endOfRIB(u)
	case schemas.Announce, schemas.Withdraw:
		if u.RIB != schemas.AdjInPre && u.RIB != schemas.AdjInPost && u.RIB != schemas.LocRIB {
			return nil
		}
		s.v.Updates += uint64(len(u.Routes))
		defer s.capHistory()
		if u.Action == schemas.Announce {
			return s.announce(u)
		}
		s.withdraw(u)
	}
	return nil
}

// advance moves the shard's time to t.
func (s *Shard) advance(t schemas.Timestamp) {
	if t != s.now {
		s.derive(s.now)
	}
	if t < s.now.Add(-jitter) {
		s.rewind(t)
	}
	s.expire(max(s.now, t))
	s.now = max(s.now, t)
}

// rewind redates all later changes to t. Holding new changes back instead
// would let one record from a wrong clock hide them from every flow.
func (s *Shard) rewind(t schemas.Timestamp) {
	if i := firstAfter(s.v.timeline, t); i < len(s.v.timeline) {
		s.v.timeline = append(s.v.timeline[:i:i], timePoint{t, s.v.timeline[i].offset, s.v.timeline[i].live})
	}
	for i := range s.v.tables {
		if table := &s.v.tables[i]; table.ended && table.until > t {
			s.editTable(uint32(i)).until = t
		}
	}
	s.v.byName.rewind(t, s.now)
	s.v.names.rewind(t, s.now)
	s.v.exports.rewind(t, s.now)
	s.tablesChanged, s.allVRFsChanged = true, true
	s.now, s.v.History = t, min(s.v.History, t)
}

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
			way.rd, way.vrf = n.RD, vrfOf(u.Peer, n.RD)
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
