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

func (s *Store) routesRetention() time.Duration {
	if s.config.Retention.Routes == 0 {
		return 0
	}
	return s.config.Retention.Routes + carryMargin
}

// carriedRoutesTable holds each route's last change from before the retention.
// Without it, a route that is stable for longer would seem never to have been.
func (s *Store) carriedRoutesTable() *table {
	const onePartition = 36_500 * day
	t := s.routesTable()
	t.name, t.engine, t.keys = "routes_carried", "ReplacingMergeTree", "ORDER BY ("+RouteKey+")"
	t.period, t.retention = onePartition, 0
	return t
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
	columns := nameList(s.routesTable().columns)
	statement := fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s AS f WHERE %s ORDER BY %s, %s LIMIT 1 BY %[5]s",
		s.local("routes_carried"), columns, s.local("routes"), s.routesTable().during(since.Add(-keep), now.Add(-keep)), RouteKey, LatestFirst)
	for _, h := range s.shards {
		if err := h.try(func(v *server) error { return v.exec(ctx, nil, statement) }); err != nil {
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

func (s *Store) sessionsTable() *table {
	const moment, text = "DateTime64(6, 'UTC')", "LowCardinality(String)"
	return &table{
		name: "bmp_sessions", period: 7 * day, retention: s.routesRetention(), engine: "ReplacingMergeTree",
		keys: "ORDER BY (site, router, opened, event, peer_type, peer_rd, peer_addr, rib, family)",
		columns: []tableColumn{
			{name: "time", typ: moment}, {name: "opened", typ: moment}, {name: "site", typ: text}, {name: "router", typ: "IPv6"},
			{name: "name", typ: text}, {name: "event", typ: text}, {name: "peer_type", typ: "UInt8"}, {name: "peer_rd", typ: text},
			{name: "peer_addr", typ: "IPv6"}, {name: "rib", typ: text}, {name: "family", typ: text},
		},
	}
}

// SaveSessions stores the events of one partition of weir.bmp.
func (s *Store) SaveSessions(ctx context.Context, partition int32, events []SessionEvent) error {
	if len(events) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	t := s.sessionsTable()
	ipv6 := func(a netip.Addr) netip.Addr { return netip.AddrFrom16(a.As16()) }
	return Explain(s.shardOf(partition).try(func(v *server) error {
		rows, err := v.sql.PrepareBatch(ctx, "INSERT INTO "+s.local(t.name)+" ("+nameList(t.columns)+")")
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
