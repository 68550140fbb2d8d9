package shard

import (
	"errors"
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
	// maxClockJitter is how far time may step back and still count as standing still.
	maxClockJitter = time.Minute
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
	if t < s.now.Add(-maxClockJitter) {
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
