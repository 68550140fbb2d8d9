package follower

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// maxUnrouted bounds the exporters that a Reader remembers. At the limit, it forgets them all.
const maxUnrouted = 1 << 16

// Waiter decides how long flows wait for a router's first table.
type Waiter interface {
	// AwaitTable returns once loading is false, or it has waited long enough.
	AwaitTable(ctx context.Context, router schemas.RouterID, opened schemas.Timestamp, loading func() bool)
	// Early reports a flow that was looked up while its router's first table had only been
	// received up to the time reached.
	Early(router schemas.RouterID, flow *schemas.Flow, reached schemas.Timestamp, routed bool)
}

// Reader gives flows the routes of their time, for one goroutine. Flows from the
// first moments of a session are looked up again in its whole first table.
type Reader struct {
	tracker       *tracker.Tracker
	waiter        Waiter // nil in a replay
	first, second *rib.Reader

	// The routers whose first table may apply to flows from floor on. The list is rebuilt when the
	// tracker's count of first tables differs from loads.
	loaders []*tracker.Router
	floor   schemas.Timestamp
	loads   uint64

	// For sessions that become known only after their flows have passed.
	known    map[*tracker.Router]schemas.Timestamp // when each first table began
	unrouted map[schemas.ExporterID]lastFlow

	early  []earlyFlow
	copies []schemas.Flow // of those, before any lookup
}

// firstTable is a router's first table, which may apply to flows in [from, until).
type firstTable struct {
	router      *tracker.Router
	from, until schemas.Timestamp
}

// lastFlow is an exporter's latest flow with no route from its own router.
type lastFlow struct {
	time   schemas.Timestamp
	offset int64
	info   *schemas.ExporterInfo
}

type earlyFlow struct {
	index  int
	router *tracker.Router
	own    bool // the router is the exporter's own; if false, the exporter has none
}

// NewReader returns a Reader of the present routes.
func (f *Follower) NewReader(waiter Waiter) *Reader { return newReader(f.tracker, waiter) }

// NewReader returns a Reader of the past routes.
func (p *Past) NewReader() *Reader { return newReader(p.tracker, nil) }

func newReader(t *tracker.Tracker, waiter Waiter) *Reader {
	return &Reader{tracker: t, waiter: waiter, first: t.RIB().NewReader(), second: t.RIB().NewReader(), unrouted: map[schemas.ExporterID]lastFlow{}}
}

// Session returns what is known of a router's session, or nil.
func (f *Follower) Session(id schemas.RouterID) *tracker.Session {
	if r := f.tracker.Find(id); r != nil {
		return r.Published()
	}
	return nil
}

// Knows reports whether an exporter matches a router by its address.
func (f *Follower) Knows(id schemas.ExporterID) bool {
	_, match := f.RIB().Match(id, "")
	return match != rib.NoMatch
}

// Enrich is like rib.Reader's.
func (r *Reader) Enrich(ctx context.Context, flows []schemas.Flow) (tooOld int) {
	r.findEarly(flows)
	tooOld = r.first.Enrich(flows)
	if r.waiter != nil {
		r.noteUnrouted(flows)
	}
	if len(r.early) == 0 {
		return tooOld
	}
	if r.waiter != nil {
		r.await(ctx, flows)
	}
	sessions := make([]*tracker.Session, len(r.early))
	for i, e := range r.early {
		sessions[i] = e.router.Published()
		r.copies[i].Time = max(r.copies[i].Time, sessions[i].FirstTable.End())
	}
	r.second.Enrich(r.copies)
	for i, e := range r.early {
		flow, s := &flows[e.index], sessions[i]
		r.dropRejected(flow, &r.copies[i])
		takeBetterRoutes(flow, &r.copies[i], s.FirstTable.EndOfRIB > flow.Time)
		if routed := e.routed(flow); r.waiter != nil && ctx.Err() == nil && s.Loading() && (!routed || s.FirstTable.Pending > 0) {
			r.waiter.Early(e.router.RouterID, flow, r.copies[i].Time, routed)
		}
	}
	return tooOld
}

// findEarly lists the flows to which a first table may apply.
func (r *Reader) findEarly(flows []schemas.Flow) {
	r.early, r.copies = r.early[:0], r.copies[:0]
	if len(flows) == 0 {
		return
	}
	oldest := flows[0].Time
	for i := range flows {
		oldest = min(oldest, flows[i].Time)
	}
	if loads := r.tracker.FirstTables(); loads != r.loads || oldest < r.floor || oldest.Sub(r.floor) > 2*time.Minute {
		r.loads, r.floor = loads, oldest.Add(-time.Minute)
		all := r.tracker.All()
		r.reportLateSessions(all)
		r.loaders = slices.DeleteFunc(all, func(router *tracker.Router) bool {
			return router.Published().FirstTable.Limit <= r.floor || router.RouterID.Source() == schemas.SourceCapture
		})
	}
	var tables []firstTable
	for _, router := range r.loaders {
		s := router.Published()
		table := firstTable{router, s.FirstTable.From, s.FirstTable.End()}
		if s.Loading() {
			table.until = s.FirstTable.Limit
		}
		if oldest < table.until {
			tables = append(tables, table)
		}
	}
	if len(tables) == 0 {
		return
	}
	// An exporter that matches no router takes routes from any router, or is about to be matched to one.
	earliest := slices.MinFunc(tables, func(a, b firstTable) int { return cmp.Compare(a.from, b.from) })
	var table firstTable
	var own bool
	for i := range flows {
		flow := &flows[i]
		if i == 0 || flow.Exporter != flows[i-1].Exporter || flow.Site != flows[i-1].Site {
			id, match := ownRouter(r.tracker.RIB(), flow)
			table, own = firstTable{}, match != rib.NoMatch
			if n := slices.IndexFunc(tables, func(t firstTable) bool { return t.router.RouterID == id }); n >= 0 {
				table = tables[n]
			} else if !own {
				table = earliest
			}
		}
		if !flow.Imported && table.from <= flow.Time && flow.Time < table.until {
			r.early, r.copies = append(r.early, earlyFlow{i, table.router, own}), append(r.copies, *flow)
		}
	}
}

// noteUnrouted remembers exporters whose flows got no route from their own router. It checks
// only the last flow of each run, since an exporter with no router has no such route for any
// flow.
func (r *Reader) noteUnrouted(flows []schemas.Flow) {
	for i := range flows {
		if f := &flows[i]; (i+1 == len(flows) || flows[i+1].Exporter != f.Exporter) && f.RouteSource != schemas.RouteRouter && !f.Imported {
			if len(r.unrouted) == maxUnrouted {
				clear(r.unrouted)
			}
			r.unrouted[schemas.ExporterID{Site: f.Site, Addr: f.Exporter}] = lastFlow{f.Time, f.KafkaOffset, f.ExporterInfo}
		}
	}
}

// reportLateSessions reports flows that were looked up before their router's session had reached
// Kafka, as when a relay brings it late.
func (r *Reader) reportLateSessions(all []*tracker.Router) {
	before := r.known
	r.known = map[*tracker.Router]schemas.Timestamp{}
	for _, router := range all {
		from := router.Published().FirstTable.From
		if r.known[router] = from; from == before[router] {
			continue
		}
		for id, last := range r.unrouted {
			if last.time < from {
				continue
			}
			flow := schemas.Flow{Site: id.Site, Exporter: id.Addr, ExporterInfo: last.info, KafkaOffset: last.offset}
			if own, _ := ownRouter(r.tracker.RIB(), &flow); own == router.RouterID {
				for _, flow.Time = range []schemas.Timestamp{from, last.time} {
					r.waiter.Early(own, &flow, from, false)
				}
			}
		}
	}
}

func ownRouter(routes *rib.RIB, flow *schemas.Flow) (schemas.RouterID, rib.MatchKind) {
	var name string
	if flow.ExporterInfo != nil {
		name = flow.ExporterInfo.Name
	}
	return routes.Match(schemas.ExporterID{Site: flow.Site, Addr: flow.Exporter}, name)
}

// await waits for the first table of each run of early flows that share a router.
func (r *Reader) await(ctx context.Context, flows []schemas.Flow) {
	var unrouted bool
	for i, e := range r.early {
		unrouted = unrouted || !e.routed(&flows[e.index])
		if i+1 < len(r.early) && r.early[i+1].router == e.router {
			continue
		}
		if e.own || unrouted {
			r.waiter.AwaitTable(ctx, e.router.RouterID, e.router.Published().FirstTable.From, func() bool { return e.router.Published().WorthWaiting(unrouted) })
		}
		unrouted = false
	}
}

func (e earlyFlow) routed(flow *schemas.Flow) bool {
	return flow.RouteSource == schemas.RouteRouter || !e.own && flow.RouteSource == schemas.RouteOtherRouter
}

// dropRejected replaces a flow's pre-policy routes with those of a later lookup, if the router
// has sent its post-policy routes by then. Routers send those second.
func (r *Reader) dropRejected(flow, later *schemas.Flow) {
	src, dst := r.second.PrePolicy(flow)
	if !src && !dst {
		return
	}
	srcStill, dstStill := r.second.PrePolicy(later)
	takeRoutes(flow, later, src && !srcStill, dst && !dstStill)
}

// takeBetterRoutes gives a flow the routes of a later lookup, where it has none. If an End-of-RIB shows
// that the table was still partial, the flow also takes a longer prefix. Any other difference
// is a route change after the flow's time, and is ignored.
func takeBetterRoutes(flow, later *schemas.Flow, partial bool) {
	rank := func(f *schemas.Flow) int {
		return slices.Index([]schemas.RouteSource{schemas.RouteOtherRouter, schemas.RouteRouter}, f.RouteSource)
	}
	src := later.SrcPrefix.Bits() > flow.SrcPrefix.Bits() && (partial || !flow.SrcPrefix.IsValid())
	dst := rank(later) > rank(flow) || partial && rank(later) == rank(flow) && later.DstPrefix.Bits() > flow.DstPrefix.Bits()
	takeRoutes(flow, later, src, dst)
}

// takeRoutes gives a flow the source route, the destination route or both from a later lookup of it.
func takeRoutes(flow, later *schemas.Flow, src, dst bool) {
	from := flow
	if src {
		from = later
	}
	prefix, as, attributes, rpki := from.SrcPrefix, from.SrcAS, from.SrcAttributes, from.SrcRPKI
	if dst {
		received := flow.Time
		*flow = *later
		flow.Time = received
	}
	flow.SrcPrefix, flow.SrcAS, flow.SrcAttributes, flow.SrcRPKI = prefix, as, attributes, rpki
}
