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
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// New returns a Lookup that answers from the route history. It replays the last change of each
// covering route into a small RIB and asks that, so it chooses by the same rules as for flows.
// If vrps is nil, routes have no RPKI state.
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
		// A VRF's import targets are inferred from the targets of its own routes, whatever their prefixes.
		rds := s.resolveVRFs(lookups)
		configured := slices.ContainsFunc(c.RIB.VRFs, func(v config.VRF) bool { return v.Name == q.VRF })
		if len(rds) == 0 && !schemas.IsGlobalVRF(q.VRF) && !configured && !q.NamesExporter() {
			return routeview.Answer{}, routeview.Invalid("vrf", "no router has a VRF named %.60q; check its letter case, or give its route distinguisher", q.VRF)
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
	// Whether a router also sends post-policy routes decides how its pre-policy routes and its
	// VRFs are treated.
	routers, inVRF := map[netip.Addr]bool{}, q.RD != 0 || q.VRF != "" || slices.ContainsFunc(changes, func(c change) bool {
		return len(c.Routes) > 0 && cmp.Or(c.Routes[0].RD, c.Peer.RD) != 0
	})
	for _, c := range changes {
		matters := c.RIB == schemas.AdjInPre && c.Action == schemas.Announce || inVRF && c.Peer.Type == schemas.LocRIBPeer
		if matters && c.router.Source().HasSessions() { // an MRT file has only one view
			routers[c.router.Addr] = true
		}
	}
	views, err := readViews(ctx, store, routers, q.Time.Time())
	if err != nil {
		return nil, err
	}
	s := newSnapshot(c, q.Time, q.Imported)
	return s, s.replay(sessions, append(changes, views...))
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
	case keep > 0 && q.At.Before(now.Add(-keep)):
		return query, routeview.Invalid("at", "%s", beforeHistory(keep))
	case q.At.Unix() <= 0:
		return query, routeview.Invalid("at", "%s is too early; give a time after the start of 1970", q.At.Format(time.RFC3339))
	}
	query = rib.Query{Addr: q.Addr, Time: schemas.At(q.At), NextHop: q.NextHop.Unmap(), VRF: q.VRF}
	if q.RD != "" {
		if query.RD, err = routeview.ParseRD(q.RD); err != nil {
			return query, routeview.Invalid("rd", "%v", err)
		}
	}
	return query, nil
}

// beforeHistory is the message for a time that the history no longer covers.
func beforeHistory(keep time.Duration) string {
	return fmt.Sprintf("the route history starts at %s; give a later time, or raise clickhouse.retention.routes to keep more from now on",
		time.Now().Add(-keep).UTC().Format(time.RFC3339))
}

func texts[T fmt.Stringer](values []T) []string {
	all := make([]string, len(values))
	for i, v := range values {
		all[i] = v.String()
	}
	return all
}
