// Package routes keeps a RIB in step with weir.bmp, saves it to weir.rib, and
// writes and reads the route history. docs/routes.md gives the rules.
package routes

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const maxRouters = 1024

// Hooks lets a caller watch a Tracker. Each is optional.
type Hooks struct {
	// Update sees each change that passes the filters, with all its attributes.
	// The update is valid only during the call.
	Update func(schemas.RouterID, *schemas.RouteUpdate)
}

// Tracker applies BMP records to a RIB. It does no I/O and reads no clock.
// Different routers' records may be applied at the same time.
//
// The lock order is a router's mutex, then the Tracker's.
type Tracker struct {
	config *config.RIB
	filter filter
	hooks  Hooks
	faults *faults
	rib    *rib.RIB // nil if only the hooks are fed

	mu      sync.RWMutex
	routers map[schemas.RouterID]*router
}

// NewTracker returns a Tracker with an empty RIB.
func NewTracker(env *stage.Env, hooks Hooks) *Tracker {
	return newTracker(&env.Config.RIB, newRIB(&env.Config.RIB), newFaults(env), hooks)
}

func newTracker(c *config.RIB, table *rib.RIB, faults *faults, hooks Hooks) *Tracker {
	return &Tracker{
		config: c, filter: newFilter(c), hooks: hooks, faults: faults, rib: table,
		routers: map[schemas.RouterID]*router{},
	}
}

func newRIB(c *config.RIB) *rib.RIB {
	aliases := map[schemas.ExporterID]schemas.RouterID{}
	for _, a := range c.Aliases {
		aliases[schemas.ExporterID{Site: a.Site, Addr: a.Exporter}] = schemas.RouterID{Site: a.RouterSite, Addr: a.Router}
	}
	return rib.New(rib.Config{Aliases: aliases, Settle: c.Settle, MaxRouters: maxRouters, MaxRoutes: c.MaxRoutes})
}

// RIB returns the routes.
func (t *Tracker) RIB() *rib.RIB { return t.rib }

// Apply takes in one record, and keeps nothing that it points to. What cannot
// be used is counted and logged. Call Publish before the next lookup.
func (t *Tracker) Apply(record *schemas.BMPRecord) {
	t.with(record.Router, func(r *router) { r.apply(record) })
}

// Publish shows readers all that has been applied.
func (t *Tracker) Publish() { t.each((*router).publish) }

// Release frees the history before a time, and the routers that were gone by then.
func (t *Tracker) Release(before schemas.Timestamp) {
	t.each(func(r *router) { r.release(before, before) })
}

// with calls use with a router locked, which it adds if need be.
func (t *Tracker) with(id schemas.RouterID, use func(*router)) {
	for {
		r := t.find(id)
		if r == nil {
			if r = t.add(id); r == nil {
				t.faults.note(tooManyRouters, id, nil)
				return
			}
		}
		if r.locked(use) {
			return
		}
	}
}

// each calls use with each router in turn, locked.
func (t *Tracker) each(use func(*router)) {
	for _, r := range t.all() {
		r.locked(use)
	}
}

func (t *Tracker) find(id schemas.RouterID) *router {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.routers[id]
}

func (t *Tracker) all() []*router {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.SortedFunc(maps.Values(t.routers), func(a, b *router) int {
		return cmp.Or(cmp.Compare(a.id.Site, b.id.Site), a.id.Addr.Compare(b.id.Addr))
	})
}

func (t *Tracker) add(id schemas.RouterID) *router {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.routers[id]; r != nil || len(t.routers) >= maxRouters {
		return r
	}
	var routes routeWriter = noRoutes{}
	if t.rib != nil {
		var err error
		if routes, err = t.rib.Router(id); err != nil {
			return nil
		}
	}
	t.routers[id] = newRouter(t, id, routes)
	return t.routers[id]
}

// remove forgets a router, whose lock the caller holds.
func (t *Tracker) remove(r *router) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.removed = true
	delete(t.routers, r.id)
	if t.rib != nil {
		t.rib.Remove(r.id)
	}
}

// routeWriter is the part of rib.Router that a session drives.
type routeWriter interface {
	Apply(*schemas.RouteUpdate) error
	Publish()
	Opened(schemas.Timestamp)
	TookOver(schemas.Timestamp)
	Closed(schemas.Timestamp, time.Duration)
	Resumed()
	SetName(string)
}

type noRoutes struct{}

func (noRoutes) Apply(*schemas.RouteUpdate) error        { return nil }
func (noRoutes) Publish()                                {}
func (noRoutes) Opened(schemas.Timestamp)                {}
func (noRoutes) TookOver(schemas.Timestamp)              {}
func (noRoutes) Closed(schemas.Timestamp, time.Duration) {}
func (noRoutes) Resumed()                                {}
func (noRoutes) SetName(string)                          {}
