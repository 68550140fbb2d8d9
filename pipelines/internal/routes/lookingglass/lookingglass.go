// Package lookingglass answers which routes covered an address at a time, and why
// one of them won.
package lookingglass

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/routes/history"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// New returns a Lookup that answers from the route history. It replays the last
// change of each covering route into a small RIB and asks that, so the rules of
// choice are the very ones that flows get. With nil for vrps, routes have no RPKI state.
func New(c *config.Config, store *clickhouse.Store, vrps VRPs) routeview.Lookup {
	return func(ctx context.Context, q routeview.Query) (routeview.Answer, error) {
		query, err := checkQuery(store.RouteRetention(), &q)
		if err != nil {
			return routeview.Answer{}, err
		}
		sessions, err := readSessions(ctx, store, q.At)
		if err != nil {
			return routeview.Answer{}, err
		}
		// Where all routers are from captures, only imported flows can be meant.
		query.Imported = q.Imported || !slices.ContainsFunc(sessions, func(s pastSession) bool { return s.router.Source() == schemas.SourceLive })
		s, err := load(ctx, &c.RIB, store, sessions, query, nil)
		if err != nil {
			return routeview.Answer{}, err
		}
		lookups, err := s.exporterLookups(ctx, store, &q, query, c.Site)
		if err != nil {
			return routeview.Answer{}, err
		}
		notes := []string{}
		eachVRF := q.VRF == "" && q.RD == ""
		if eachVRF {
			more := s.vrfLookups(lookups)
			if lookups = append(lookups, more[:min(len(more), maxVRFs)]...); len(more) > maxVRFs {
				notes = append(notes, fmt.Sprintf("Only %d of %d VRFs were compared. Name an exporter or a VRF.", maxVRFs, len(more)))
			}
		}
		// What a VRF imports follows from its own routes, to any address.
		rds := s.resolveVRFs(lookups)
		configured := slices.ContainsFunc(c.RIB.VRFs, func(v config.VRF) bool { return v.Name == q.VRF })
		if len(rds) == 0 && !schemas.IsGlobalVRF(q.VRF) && !configured && !q.NamesExporter() {
			return routeview.Answer{}, routeview.Invalid("vrf", "no router has a VRF named %.60q; mind its letter case, or give its distinguisher", q.VRF)
		}
		own, err := readExportingPrefixes(ctx, store, rds, q.At)
		if len(own) > 0 && err == nil {
			s, err = load(ctx, &c.RIB, store, sessions, query, own)
		}
		if err != nil {
			return routeview.Answer{}, err
		}
		if len(own) == maxExportingPrefixes {
			notes = append(notes, "Not all route targets were read, so some imports may be missing. Name an exporter or a VRF.")
		}
		notes = append(notes, s.loadVRPs(ctx, &c.Enrich.RPKI, vrps)...)
		answer := s.answer(q, lookups, eachVRF)
		answer.Notes = notes
		return answer, nil
	}
}

// exporterLookups returns a lookup for the exporter that a query names, or else
// one for each router, and one for the exporters that have none.
func (s *snapshot) exporterLookups(ctx context.Context, store *clickhouse.Store, q *routeview.Query, query rib.Query, site string) ([]lookup, error) {
	if q.NamesExporter() {
		e, err := s.findExporter(ctx, store, q, site)
		query.Exporter, query.Name = e.id(), e.Name
		return []lookup{{Query: query, router: s.rib.Explain(query).Router}}, err
	}
	lookups := s.routerLookups(query)
	others, err := s.hasExporterWithoutRouter(ctx, store)
	if others || len(lookups) == 0 {
		lookups = append(lookups, lookup{Query: query})
	}
	return lookups, err
}

// resolveVRFs returns the distinguishers of the lookups' VRFs, and notes which are their routers' own.
func (s *snapshot) resolveVRFs(lookups []lookup) (rds []schemas.RD) {
	for i, l := range lookups {
		if !l.inVRF() {
			continue
		}
		if rd := s.rib.Explain(l.Query).RD; rd != 0 {
			_, lookups[i].own = s.vrfs[l.router][rd]
			rds = append(rds, rd)
		}
	}
	slices.Sort(rds)
	return slices.Compact(rds)
}

// load replays the routes that cover the query's address, and those to some more prefixes.
func load(ctx context.Context, c *config.RIB, store *clickhouse.Store, sessions []pastSession, q rib.Query, more []netip.Prefix) (*snapshot, error) {
	changes, err := readChanges(ctx, store, append(covering(q.Addr), more...), q.Time.Time())
	if err != nil {
		return nil, err
	}
	// Whether a router reports accepted routes bears on its pre-policy routes, and on its VRFs.
	routers, inVRF := map[netip.Addr]bool{}, q.RD != 0 || q.VRF != "" || slices.ContainsFunc(changes, func(c change) bool {
		return len(c.Routes) > 0 && cmp.Or(c.Routes[0].RD, c.Peer.RD) != 0
	})
	for _, c := range changes {
		bears := c.RIB == schemas.AdjInPre && c.Action == schemas.Announce || inVRF && c.Peer.Type == schemas.LocRIBPeer
		if bears && c.router.Source().HasSessions() { // an MRT file has only one view
			routers[c.router.Addr] = true
		}
	}
	views, err := readViews(ctx, store, routers, q.Time.Time())
	if err != nil {
		return nil, err
	}
	s := newSnapshot(c, q.Time, q.Imported)
	return s, s.play(sessions, append(changes, views...))
}

// checkQuery fills in q's defaults, and returns it as the RIB takes it.
func checkQuery(keep time.Duration, q *routeview.Query) (query rib.Query, err error) {
	now := time.Now()
	if q.At.IsZero() {
		q.At = now
	}
	q.Addr, q.At = q.Addr.Unmap().WithZone(""), q.At.UTC()
	switch {
	case !q.Addr.IsValid():
		return query, routeview.Invalid("address", "give an address")
	case q.At.After(now.Add(time.Minute)):
		return query, routeview.Invalid("at", "%s is in the future", q.At.Format(time.RFC3339))
	case keep > 0 && q.At.Before(now.Add(-keep)) || q.At.Unix() <= 0:
		return query, routeview.Invalid("at", "the route history starts at %s; see clickhouse.retention.routes", now.Add(-keep).UTC().Format(time.RFC3339))
	}
	query = rib.Query{Addr: q.Addr, Time: schemas.At(q.At), NextHop: q.NextHop.Unmap(), VRF: q.VRF}
	if q.RD != "" {
		if query.RD, err = routeview.ParseRD(q.RD); err != nil {
			return query, routeview.Invalid("rd", "%v", err)
		}
	}
	return query, nil
}

// change is a row of the routes table.
type change struct {
	router schemas.RouterID
	schemas.RouteUpdate
}

type routeID struct {
	router schemas.RouterID
	peer   schemas.PeerKey
	rib    schemas.RIBKind
	family schemas.Family
	route  schemas.NLRI
}

// snapshot is the routes to one address, as they were at one time.
type snapshot struct {
	config   *config.RIB
	rib      *rib.RIB
	at       schemas.Timestamp
	imported bool // it is for a flow from a file
	names    map[schemas.RouterID]string
	ended    map[schemas.RouterID]schemas.Timestamp     // when the router's latest session was last heard, if it is over
	vrfs     map[schemas.RouterID]map[schemas.RD]string // those that have peers or a Loc-RIB, with their names
	since    map[routeID]time.Time
	vrps     *rpki.Table       // nil if none are in force
	vrpsAt   schemas.Timestamp // the moment whose set counts
}

func newSnapshot(c *config.RIB, at schemas.Timestamp, imported bool) *snapshot {
	return &snapshot{
		config: c, rib: tracker.NewRIB(c), at: at, imported: imported, since: map[routeID]time.Time{},
		names: map[schemas.RouterID]string{}, ended: map[schemas.RouterID]schemas.Timestamp{}, vrfs: map[schemas.RouterID]map[schemas.RD]string{},
	}
}

// silence is how long a session may be unheard before it counts as over.
func (s *snapshot) silence() time.Duration { return max(s.config.SessionTimeout, 2*history.Heartbeat) }

// step is something that happened to a router. Of those at one time, a
// session's opening comes first and its end last.
type step struct {
	time   schemas.Timestamp
	order  int
	router schemas.RouterID
	do     func(*rib.Router) error
}

func (s *snapshot) play(sessions []pastSession, changes []change) error {
	var steps []step
	for i, session := range sessions {
		replaced := i+1 < len(sessions) && sessions[i+1].router == session.router
		steps = append(steps, s.sessionSteps(session, func(t schemas.Timestamp) bool { return !replaced || t < sessions[i+1].opened })...)
	}
	filter := tracker.NewFilter(s.config)
	for _, c := range changes {
		if _, known := s.names[c.router]; !known && c.router.Source().HasSessions() {
			continue // its last session ended before the history starts
		}
		s.noteVRF(c)
		for _, route := range c.Routes {
			s.since[routeID{c.router, c.Peer.Key(), c.RIB, c.Family, route}] = c.Time.Time()
		}
		if c.Action == schemas.PeerUp {
			// Only a peer's last Peer Up is read. Routes from before it need the
			// router's own AS too, which tells eBGP from iBGP.
			first := c.RouteUpdate
			first.Time = tracker.Beginning
			steps = append(steps, step{first.Time, 1, c.router, func(r *rib.Router) error { return r.Apply(&first) }})
		}
		if len(c.Routes) == 0 || filter.Keep(c.router, &c.RouteUpdate) {
			steps = append(steps, step{c.Time, 1, c.router, func(r *rib.Router) error { return r.Apply(&c.RouteUpdate) }})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.time, b.time), a.order-b.order) })
	for _, step := range steps {
		r, err := s.rib.Router(step.router)
		if err == nil {
			err = step.do(r)
		}
		if err != nil {
			return err
		}
		r.Publish()
	}
	return nil
}

// sessionSteps lists what a session did. Current says whether it was still the
// router's latest at a time.
func (s *snapshot) sessionSteps(session pastSession, current func(schemas.Timestamp) bool) []step {
	s.names[session.router] = cmp.Or(session.name, s.names[session.router])
	name := s.names[session.router]
	steps := []step{{session.opened, 0, session.router, func(r *rib.Router) error {
		if session.tookOver {
			r.TookOver(session.opened)
		} else {
			r.Opened(session.opened)
		}
		r.SetName(name)
		return nil
	}}}
	for _, u := range session.complete {
		steps = append(steps, step{u.Time, 2, session.router, func(r *rib.Router) error { return r.Apply(&u) }})
	}
	end := session.lastSeen
	if !session.closed {
		end = end.Add(s.silence())
	}
	delete(s.ended, session.router)
	if current(end) && end <= s.at {
		s.ended[session.router] = session.lastSeen
		steps = append(steps, step{end, 3, session.router, func(r *rib.Router) error {
			r.Closed(end, s.config.Grace)
			return nil
		}})
	}
	return steps
}

func texts[T fmt.Stringer](values []T) []string {
	all := make([]string, len(values))
	for i, v := range values {
		all[i] = v.String()
	}
	return all
}
