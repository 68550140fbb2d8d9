package clickhouse

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

// RouteKey is the columns that tell one route, or one peer's event, from another.
const RouteKey = "prefix, site, router, peer_type, peer_rd, peer_addr, rib, family, rd, path_id, if(empty(prefix), toString(action), '')"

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
	}
	t.Columns, t.Keys = append(t.Columns, topicColumn), "ORDER BY (prefix, time)"
	switch t.Name {
	case schemas.TableRoutesCarried:
		t.Engine, t.Keys = "ReplacingMergeTree", "ORDER BY ("+RouteKey+")"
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
	keep := s.config.Retention.Routes
	if keep == 0 {
		return nil
	}
	if earliest := now.Add(-carryMargin); since.Before(earliest) {
		since = earliest
	}
	routes := s.Table(schemas.TableRoutes)
	columns := NameList(routes.Columns)
	statement := fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s AS f WHERE %s ORDER BY %s, %s LIMIT 1 BY %[5]s",
		s.Local(schemas.TableRoutesCarried), columns, s.Local(routes.Name), routes.During(since.Add(-keep), now.Add(-keep)), RouteKey, LatestFirst)
	for _, h := range s.shards {
		if err := h.try(func(v *Server) error { return v.Exec(ctx, nil, statement) }); err != nil {
			return Explain(err)
		}
	}
	return nil
}

// The events of a BMP session.
const (
	SessionAlive    = "alive"
	SessionClosed   = "closed"
	SessionTookOver = "took_over"
	SessionEndOfRIB = "end_of_rib"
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
	if len(events) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	t := s.Table(schemas.TableBMPSessions)
	ipv6 := func(a netip.Addr) netip.Addr { return netip.AddrFrom16(a.As16()) }
	return Explain(s.ShardOf(partition).try(func(v *Server) error {
		rows, err := v.SQL.PrepareBatch(ctx, "INSERT INTO "+s.Local(t.Name)+" ("+NameList(t.Columns)+")")
		if err != nil {
			return err
		}
		defer rows.Close()
		for _, e := range events {
			var rd string // empty for the global table, as in routes
			if e.Peer.RD != 0 {
				rd = e.Peer.RD.String()
			}
			if err := rows.Append(e.Time.Time(), e.Opened.Time(), e.Router.Site, ipv6(e.Router.Addr), e.Name, e.Event,
				uint8(e.Peer.Type), rd, ipv6(e.Peer.Addr), e.RIB.String(), e.Family.String()); err != nil {
				return err
			}
		}
		return rows.Send()
	}))
}
