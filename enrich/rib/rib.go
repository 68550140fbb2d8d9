// Package rib holds the routes of many routers, with their recent history, and
// gives each flow the route that held when the flow was received.
//
// Each Router has one writer at a time. Readers take no lock and never wait
// for a writer. The package has no clock and starts no goroutine: all times
// come from the caller. docs/internals/rib.md describes the structure.
package rib

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/enrich/rib/internal/index"
	"github.com/weirflow/weir/enrich/rib/internal/origin"
	"github.com/weirflow/weir/enrich/rib/internal/search"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// Errors that callers may test for.
var (
	ErrLimit      = shard.ErrLimit
	ErrCheckpoint = shard.ErrCheckpoint
)

// Config sets a RIB's limits. A zero field takes its default.
type Config struct {
	// Aliases ties exporters to routers. An exporter's empty Site stands for any,
	// and a router's for the exporter's.
	Aliases map[schemas.ExporterID]schemas.RouterID
	// VRFs completes what routers and exporters tell of their VRFs.
	VRFs []VRF
	// Settle is how long the routes of a router's earlier session outlast the
	// start of the next, where no End-of-RIB ends them. The default is 5 minutes.
	Settle time.Duration

	MaxRouters  int // default 1,024
	MaxPeers    int // for each router; default 16,384
	MaxRoutes   int // for each router; default 50 million
	MaxPrefixes int // distinct, over all routers; default and most 16 million
	// MaxHistoryBytes caps each router's replaced routes. Past it, the oldest
	// history goes as if released. The default is 256 MiB.
	MaxHistoryBytes int64
}

// RIB is the routes of every router. Its methods are safe for concurrent use.
type RIB struct {
	config  Config
	limits  shard.Limits
	vrfs    vrfConfig
	state   atomic.Pointer[state]
	origins origin.Shared

	mu      sync.Mutex // held to replace state; never by a reader
	routers map[schemas.RouterID]*Router
	inUse   int // the size of the index when a router last moved to it
}

// state is all that readers see. It never changes.
type state struct {
	search.Routers
	history schemas.Timestamp // the latest of any router
	epoch   uint64            // changes whenever an exporter may match anew
	live    *state            // without the routers of imported captures; nil if there are none
}

// New returns an empty RIB.
func New(c Config) *RIB {
	c.Aliases = maps.Clone(c.Aliases)
	c.MaxRouters = cmp.Or(c.MaxRouters, 1024)
	c.MaxPrefixes = min(cmp.Or(c.MaxPrefixes, 16_000_000), index.MaxPrefixes)
	r := &RIB{config: c, vrfs: newVRFConfig(c.VRFs), routers: map[schemas.RouterID]*Router{}, limits: shard.Limits{
		StaleTime:    cmp.Or(c.Settle, 5*time.Minute),
		Peers:        cmp.Or(c.MaxPeers, 16384),
		Routes:       cmp.Or(c.MaxRoutes, 50_000_000),
		HistoryBytes: min(cmp.Or(c.MaxHistoryBytes, 256<<20), 4<<30),
	}}
	r.state.Store(&state{Routers: search.Routers{Index: index.New(c.MaxPrefixes)}})
	return r
}

// Router returns the writer's handle for a router, which it adds if need be.
// The zero id holds routes from MRT files, which serve every exporter.
func (r *RIB) Router(id schemas.RouterID) (*Router, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w := r.routers[id]; w != nil {
		return w, nil
	}
	if len(r.routers) >= r.config.MaxRouters {
		return nil, fmt.Errorf("%w: %d routers", ErrLimit, r.config.MaxRouters)
	}
	st := r.state.Load()
	w := &Router{rib: r, id: id, shard: shard.New(id, st.Index, r.limits)}
	r.routers[id] = w
	i, _ := st.find(id)
	r.replace(slices.Insert(slices.Clone(st.Views), i, w.shard.View()), st.Index, st.epoch+1)
	return w, nil
}

// Remove forgets a router and its history. Its handle no longer affects the RIB.
func (r *RIB) Remove(id schemas.RouterID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	st := r.state.Load()
	if i, found := st.find(id); found {
		delete(r.routers, id)
		r.replace(slices.Delete(slices.Clone(st.Views), i, i+1), st.Index, st.epoch+1)
	}
}

func (r *RIB) publish(w *Router, v *shard.View) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.routers[w.id] != w {
		return
	}
	st := r.state.Load()
	i, _ := st.find(w.id)
	views, epoch := slices.Clone(st.Views), st.epoch
	if old := views[i]; old.Name != v.Name || old.Closed != v.Closed || !slices.Equal(old.Addresses, v.Addresses) {
		epoch++
	}
	views[i] = v
	r.replace(views, st.Index, epoch)
}

func (r *RIB) replace(views []*shard.View, x *index.Index, epoch uint64) {
	st := newState(views, x, epoch, r.vrfs.imports)
	st.live = st.withoutCaptures()
	r.state.Store(st)
}

func newState(views []*shard.View, x *index.Index, epoch uint64, imports map[schemas.RD]shard.Targets) *state {
	st := &state{Routers: search.Routers{Views: views, Index: x, Imports: imports}, epoch: epoch}
	for _, v := range views {
		st.Migrating = st.Migrating || v.Index != x
		st.HasVRFs = st.HasVRFs || v.HasVRFs
		st.HasScopes = st.HasScopes || v.HasScopes() || len(imports) > 0
		st.Outdated = st.Outdated || v.Outdated
		st.history = max(st.history, v.History)
	}
	return st
}

// freshIndex returns the index that routers should be on. An index forgets no
// prefix, so once half of it may be unused, an empty one takes its place, and
// each router brings its prefixes along when it next compacts.
func (r *RIB) freshIndex() *index.Index {
	r.mu.Lock()
	defer r.mu.Unlock()
	st := r.state.Load()
	// Routers share prefixes, so the number in use lies between these two.
	most, sum := 0, 0
	for _, v := range st.Views {
		most, sum = max(most, v.Known), sum+v.Known
	}
	used := max(most, min(r.inUse, sum))
	slack := min(used+1<<16, (r.config.MaxPrefixes-used)/2)
	if st.Index.Len() <= used+slack {
		return st.Index
	}
	x := index.New(r.config.MaxPrefixes)
	r.inUse = 0
	r.replace(st.Views, x, st.epoch)
	return x
}

func (r *RIB) movedTo(x *index.Index) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Load().Index == x {
		r.inUse = x.Len()
	}
}

// find returns a router's place in Views, or where it would go. They are sorted
// by site and address, with MRT routes last.
func (st *state) find(id schemas.RouterID) (int, bool) {
	return slices.BinarySearchFunc(st.Views, id, func(v *shard.View, id schemas.RouterID) int {
		if v.ID.Addr.IsValid() != id.Addr.IsValid() {
			return id.Addr.Compare(v.ID.Addr)
		}
		return cmp.Or(cmp.Compare(v.ID.Site, id.Site), v.ID.Addr.Compare(id.Addr))
	})
}
