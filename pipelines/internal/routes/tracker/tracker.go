// Package tracker is the state machine that turns the records of weir.bmp into
// changes to a RIB. docs/reference/routes.md gives the rules.
package tracker

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

const maxRouters = 1024

// Watcher sees each change that passes the filters, with all its attributes.
// The update is valid only during the call.
type Watcher func(schemas.RouterID, *schemas.RouteUpdate)

// Tracker applies BMP records to a RIB. It does no I/O and reads no clock.
// Different routers' records may be applied at the same time.
//
// The lock order is a router's mutex, then the Tracker's.
type Tracker struct {
	config *config.RIB
	filter Filter
	watch  Watcher
	faults *faults
	rib    *rib.RIB // nil if only the watcher is fed

	loads atomic.Uint64

	mu      sync.RWMutex
	routers map[schemas.RouterID]*Router
	added   uint64
}

// New returns a Tracker that fills a RIB, counts what it cannot use, and tells a
// watcher of each change. Each of the three may be nil.
func New(c *config.RIB, table *rib.RIB, counts *telemetry.Telemetry, watch Watcher) *Tracker {
	return &Tracker{
		config: c, filter: NewFilter(c), watch: watch, faults: newFaults(counts), rib: table,
		routers: map[schemas.RouterID]*Router{},
	}
}

// NewRIB returns an empty RIB with the configured aliases and limits.
func NewRIB(c *config.RIB) *rib.RIB {
	aliases := map[schemas.ExporterID]schemas.RouterID{}
	for _, a := range c.Aliases {
		aliases[schemas.ExporterID{Site: a.Site, Addr: a.Exporter}] = schemas.RouterID{Site: a.RouterSite, Addr: a.Router}
	}
	var vrfs []rib.VRF
	for _, v := range c.VRFs {
		vrf := rib.VRF{Exporters: v.Subnet.Prefix, Name: v.Name, ID: v.ID, RD: v.Distinguisher()}
		for _, target := range v.ImportTargets {
			vrf.Imports = append(vrf.Imports, schemas.RouteTarget(target.Canonical()))
		}
		vrfs = append(vrfs, vrf)
	}
	return rib.New(rib.Config{Aliases: aliases, VRFs: vrfs, Settle: c.Settle, MaxRouters: maxRouters, MaxRoutes: c.MaxRoutes})
}

// RIB returns the routes.
func (t *Tracker) RIB() *rib.RIB { return t.rib }

// Apply takes in one record, and keeps nothing that it points to. What cannot
// be used is counted and logged. Call Publish before the next lookup.
func (t *Tracker) Apply(record *schemas.BMPRecord) {
	t.With(record, func(r *Router) { r.Apply(record) })
}

// Unreadable counts a record that could not be parsed.
func (t *Tracker) Unreadable(cause error) { t.faults.note(unreadableRecord, schemas.RouterID{}, cause) }

// Publish shows readers all that has been applied.
func (t *Tracker) Publish() { t.Each((*Router).Publish) }

// Release frees the history before a time, and the routers that were gone by then.
func (t *Tracker) Release(before schemas.Timestamp) {
	t.Each(func(r *Router) { r.Release(before, before) })
}

// With calls use with a record's router locked, which it adds if need be.
func (t *Tracker) With(record *schemas.BMPRecord, use func(*Router)) {
	t.with(record.Router, record.Kind != schemas.BMPAlive && record.Kind != schemas.BMPClosed, use)
}

// with displaces another router only if mayDisplace is set, which it is not for heartbeats.
// Otherwise the heartbeats of displaced routers would keep pushing each other out.
func (t *Tracker) with(id schemas.RouterID, mayDisplace bool, use func(*Router)) {
	for {
		r := t.Find(id)
		if r == nil {
			r = t.add(id)
		}
		switch {
		case r != nil && r.Locked(use):
			return
		case r == nil && (!mayDisplace || !t.displace()):
			t.faults.note(tooManyRouters, id, nil)
			return
		}
	}
}

// displace removes the router that has gone longest without a first route, and
// reports whether there was one.
func (t *Tracker) displace() bool {
	var oldest *Router
	t.mu.RLock()
	for _, r := range t.routers {
		if r.routeless.Load() && (oldest == nil || r.added < oldest.added) {
			oldest = r
		}
	}
	t.mu.RUnlock()
	if oldest == nil {
		return false
	}
	oldest.Locked(func(r *Router) {
		if r.routeless.Load() {
			r.Remove()
			t.faults.note(displacedRouter, r.RouterID, nil)
		}
	})
	return true
}

// Each calls use with each router in turn, locked.
func (t *Tracker) Each(use func(*Router)) {
	for _, r := range t.All() {
		r.Locked(use)
	}
}

// Find returns a router, or nil.
func (t *Tracker) Find(id schemas.RouterID) *Router {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.routers[id]
}

// All returns the routers, in order of site and address.
func (t *Tracker) All() []*Router {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.SortedFunc(maps.Values(t.routers), func(a, b *Router) int {
		return cmp.Or(cmp.Compare(a.RouterID.Site, b.RouterID.Site), a.RouterID.Addr.Compare(b.RouterID.Addr))
	})
}

func (t *Tracker) add(id schemas.RouterID) *Router {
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

// Remove forgets the router and its routes.
func (r *Router) Remove() {
	t := r.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	r.removed = true
	delete(t.routers, r.RouterID)
	if t.rib != nil {
		t.rib.Remove(r.RouterID)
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
