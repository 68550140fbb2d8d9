package clickhouse

import (
	"context"
	"fmt"
	"time"

	"github.com/weirflow/weir/schemas"
)

// RouteKey is the columns that tell one route, or one peer's event, from another.
const RouteKey = carriedIndex + ", peer_link"

// carriedIndex is the primary key of routes_carried, which no migration can change.
const carriedIndex = "prefix, site, router, peer_type, peer_rd, peer_addr, rib, family, rd, path_id, if(empty(prefix), toString(action), '')"

// LatestFirst orders the changes of a route.
const LatestFirst = "time DESC, kafka_offset DESC, position DESC"

// carryMargin is how long a change outlives its retention, to be carried.
const carryMargin = 2 * day

// layOutRoutes serves the three tables of the route history. Without
// routes_carried, a route that is stable for longer than the retention would
// seem never to have been.
func (t *Table) layOutRoutes() {
	if t.Retention > 0 {
		t.Retention += carryMargin
	}
	for _, c := range schemas.RouteColumns() {
		t.Columns = append(t.Columns, Column{c.Name, c.Type, codec(c)})
		if c.Name == "position" { // a migration adds the later columns at the end
			t.Columns = append(t.Columns, topicColumn)
		}
	}
	t.Keys = "ORDER BY (prefix, time)"
	switch t.Name {
	case schemas.TableRoutesCarried:
		t.Engine, t.Keys = "ReplacingMergeTree", "PRIMARY KEY ("+carriedIndex+") ORDER BY ("+RouteKey+")"
	case schemas.TableBMPSessions:
		const moment, text = "DateTime64(6, 'UTC')", "LowCardinality(String)"
		t.Engine, t.Keys = "ReplacingMergeTree", "ORDER BY (site, router, opened, event, peer_type, peer_rd, peer_addr, rib, family)"
		t.Columns = []Column{
			{"time", moment, ""}, {"opened", moment, ""}, {"site", text, ""}, {"router", "IPv6", ""},
			{"name", text, ""}, {"event", text, ""}, {"peer_type", "UInt8", ""}, {"peer_rd", text, ""},
			{"peer_addr", "IPv6", ""}, {"rib", text, ""}, {"family", text, ""},
		}
	}
}

// CarryRoutes copies to routes_carried the last change of each route among
// those that have passed their retention since a time, which may be zero. Doing
// so again is harmless.
func (s *Store) CarryRoutes(ctx context.Context, since, now time.Time) error {
	_ = s.Refresh(ctx) // if this server is down, a replica may not be
	keep := s.RouteRetention()
	if keep == 0 {
		return nil
	}
	if earliest := now.Add(-carryMargin); since.Before(earliest) {
		since = earliest
	}
	for _, h := range s.shards {
		if err := h.try(func(v *Server) error { return s.carry(ctx, h, v, since.Add(-keep), now.Add(-keep)) }); err != nil {
			return err
		}
	}
	return nil
}

// CarryAllRoutes carries what the configured retention is about to delete from a server.
func (s *Store) CarryAllRoutes(ctx context.Context, h *Shard, v *Server) error {
	return s.carry(ctx, h, v, time.Unix(0, 0), time.Now().Add(-s.config.Retention.Routes))
}

func (s *Store) carry(ctx context.Context, h *Shard, v *Server, from, to time.Time) error {
	routes := s.Table(schemas.TableRoutes)
	return v.Exec(ctx, h.WithQuorum(map[string]any{}), fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s AS f WHERE %s ORDER BY %s, %s LIMIT 1 BY %[5]s",
		s.Local(schemas.TableRoutesCarried), NameList(routes.Columns), s.Local(routes.Name), routes.During(from, to), RouteKey, LatestFirst))
}

// RouteRetention returns how far back the route history goes. 0 is for ever.
func (s *Store) RouteRetention() time.Duration {
	kept := s.Retention(schemas.TableRoutes)
	if kept <= carryMargin { // a TTL of the user's own leaves no room for the whole margin
		return kept / 2
	}
	return kept - carryMargin
}

// The events of a BMP session.
const (
	SessionAlive    = "alive"
	SessionClosed   = "closed"
	SessionTookOver = "took_over"
	SessionEndOfRIB = "end_of_rib"
	// SessionNoLocalPref says that the router leaves the local preference out of eBGP routes.
	SessionNoLocalPref = "no_local_pref"
)

// SessionEvent is a row of bmp_sessions. A later row of the same event replaces it.
type SessionEvent struct {
	Time, Opened schemas.Timestamp
	Router       schemas.RouterID
	Name         string
	Event        string

	// The table that is complete, for SessionEndOfRIB.
	Peer   schemas.Peer
	RIB    schemas.RIBKind
	Family schemas.Family
}

// SaveSessions stores the events of one partition of weir.bmp.
func (s *Store) SaveSessions(ctx context.Context, partition int32, events []SessionEvent) error {
	return s.saveRows(ctx, schemas.TableBMPSessions, partition, len(events), func(i int) []any {
		e := &events[i]
		var rd string // empty for the global table, as in routes
		if e.Peer.RD != 0 {
			rd = e.Peer.RD.String()
		}
		return []any{
			e.Time.Time(), e.Opened.Time(), e.Router.Site, asIPv6(e.Router.Addr), e.Name, e.Event,
			uint8(e.Peer.Type), rd, asIPv6(e.Peer.Addr), e.RIB.String(), e.Family.String(),
		}
	})
}
