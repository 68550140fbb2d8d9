package lookingglass

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gaissmai/bart"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/whatif"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// Tables reads whole tables of a past time from the route history.
//
// Millions of routes have few sources, and whether a route still stood, was
// accepted, or is in a VRF depends only on its source and its time. So it streams
// the routes in a packed form, and asks a small RIB about one probe for each source.
type Tables struct {
	Config *config.RIB
	Store  *clickhouse.Store
}

// ReadRoutes returns the routes that held at a time.
func (t Tables) ReadRoutes(ctx context.Context, request whatif.RouteRequest) (*whatif.Routes, error) {
	if keep := t.Store.RouteRetention(); keep > 0 && time.Since(request.At) > keep {
		return nil, query.Invalid("to", "the route history starts at %s; see clickhouse.retention.routes", time.Now().Add(-keep).UTC().Format(time.RFC3339))
	}
	r := &tableReader{Tables: t, RouteRequest: request, routes: &whatif.Routes{}, sources: map[uint64]*source{}, ups: map[peerAt]change{}}
	var err error
	if r.sessions, err = readSessions(ctx, t.Store, r.At); err != nil {
		return nil, err
	}
	if r.peerEvents, err = readChanges(ctx, t.Store, nil, r.At); err != nil {
		return nil, err
	}
	for _, c := range r.peerEvents {
		if c.Action == schemas.PeerUp {
			r.ups[peerAt{c.router, c.Peer.Addr, c.Peer.RD}] = c
		}
	}
	// The server starts on the routes while it finds their sources.
	g, ctx := errgroup.WithContext(ctx)
	described := make(chan struct{})
	g.Go(func() error {
		defer close(described)
		return r.readSources(ctx)
	})
	g.Go(func() error { return r.readRoutes(ctx, described) })
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return r.routes, r.judge()
}

type tableReader struct {
	Tables
	whatif.RouteRequest
	sessions   []pastSession
	peerEvents []change
	ups        map[peerAt]change // each peer's last Peer Up

	routes  *whatif.Routes
	sources map[uint64]*source // by the hash of sourceColumns
	views   []change           // the last of each source, without its routes
	probes  []probe            // by place in routes.Sources
}

// position orders the changes of a router.
type position struct {
	time   schemas.Timestamp
	record uint64 // the offset, and the place within that record
}

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.time, q.time), cmp.Compare(p.record, q.record))
}

const recordSQL = "toUInt64(bitShiftLeft(kafka_offset, 24) + position)"

// source is what many routes share. Its routes from between two breaks share their fate.
type source struct {
	change
	up          change // its peer's last Peer Up, if there is one
	addPath     bool
	noLocalPref bool       // its router leaves that out of eBGP routes
	breaks      []position // its router's sessions opening, and its peer going down, in order
	places      []uint32   // in routes.Sources plus one, for the time before each break and after the last
}

// probe is the last route of a source before a break.
type probe struct {
	*source
	time schemas.Timestamp
}

// sourceColumns tell sources apart, with sourceTraits.
const (
	sourceColumns = "site, router, peer_type, peer_rd, peer_addr, peer_link, rib, family, rd"
	sourceTraits  = "peer_as, peer_bgp_id, next_hop, route_targets, as_path[1], notEmpty(confederation_path), path_id != 0, prefix LIKE '%:%'"
	tableHash     = "cityHash64(" + sourceColumns + ")"
	sourceHash    = "cityHash64(" + tableHash + ", " + sourceTraits + ")"
)

// maxSources bounds those of a question, which take about a kilobyte each.
const maxSources = 500_000

// readSources reads one change of each source, and finds its breaks.
func (r *tableReader) readSources(ctx context.Context) error {
	downs, err := r.readPeerDowns(ctx)
	if err != nil {
		return err
	}
	var rows []struct {
		routeRow
		Hash uint64 `ch:"Hash"`
	}
	var picks []string
	for name := range strings.SplitSeq("site router peer_type peer_rd peer_addr rib family rd peer_as peer_bgp_id next_hop route_targets as_path confederation_path path_id prefix", " ") {
		picks = append(picks, fmt.Sprintf("any(f.%s) AS %[1]s", name))
	}
	from := changesUpTo(r.At, sourceHash+" AS Hash, time, action, peer_as, peer_bgp_id, next_hop, route_targets, as_path, confederation_path, path_id, prefix, "+sourceColumns,
		"prefix != '' AND rib IN ('adj-in-pre', 'adj-in-post', 'loc')")
	err = r.Store.Conn().Select(ctx, &rows, fmt.Sprintf("SELECT Hash, max(f.time) AS time, 'announce' AS action, %s FROM %s AS f GROUP BY Hash LIMIT %d",
		strings.Join(picks, ", "), from, maxSources))
	if err != nil {
		return clickhouse.Explain(err)
	}
	if len(rows) == maxSources {
		return fmt.Errorf("the route history has more than %d next hops and VRFs, which is too many to compare", maxSources)
	}
	for _, row := range rows {
		c, err := row.change()
		if err != nil {
			return fmt.Errorf("a row of the routes table: %w", err)
		}
		peer := peerAt{c.router, c.Peer.Addr, c.Peer.RD}
		s := &source{change: c, up: r.ups[peer], addPath: row.PathID != 0, breaks: slices.Clone(downs[peer])}
		for _, session := range r.sessions {
			if session.router == c.router {
				s.breaks, s.noLocalPref = append(s.breaks, position{time: session.opened}), session.noLocalPref
			}
		}
		slices.SortFunc(s.breaks, position.compare)
		s.places, r.sources[row.Hash] = make([]uint32, len(s.breaks)+1), s
		if c.Routes = nil; c.RIB != schemas.AdjInPre {
			r.views = append(r.views, c)
		}
	}
	return nil
}

type peerAt struct {
	router schemas.RouterID
	addr   netip.Addr
	rd     schemas.RD
}

// readPeerDowns returns when each peer last went down.
func (r *tableReader) readPeerDowns(ctx context.Context) (map[peerAt][]position, error) {
	var rows []struct {
		tableRow
		Record uint64 `ch:"Record"`
	}
	from := changesUpTo(r.At, tableColumns+", peer_link, kafka_offset, position", "prefix = '' AND action = 'peer_down'")
	err := r.Store.Conn().Select(ctx, &rows, fmt.Sprintf("SELECT %s, %s AS Record FROM %s ORDER BY %s LIMIT 1 BY site, router, peer_type, peer_rd, peer_addr, peer_link, rib LIMIT %d",
		tableColumns, recordSQL, from, clickhouse.LatestFirst, maxChanges))
	downs := map[peerAt][]position{}
	for _, row := range rows {
		c := row.change()
		at := peerAt{c.router, c.Peer.Addr, c.Peer.RD}
		downs[at] = append(downs[at], position{c.Time, row.Record})
	}
	return downs, clickhouse.Explain(err)
}

// routesSQL selects each route's last change, if that announced it, as one string:
// the driver would take longer over its columns than ClickHouse does to find it.
const routesSQL = `SELECT Last FROM (
  SELECT argMax(Packed, Sequence) AS Last FROM %s GROUP BY Route
) WHERE Last != ''`

func (r *tableReader) packedColumns() string {
	return "cityHash64(" + tableHash + ", prefix, path_id) AS Route, " +
		"bitShiftLeft(toUInt128(toUnixTimestamp64Micro(time)), 64) + " + recordSQL + " AS Sequence, " +
		"if(action = 'announce', concat(reinterpretAsFixedString(" + strings.Join([]string{
		sourceHash, "Sequence", "local_pref", "med", "origin_as", "path_length", "origin", "toUInt8(ends_in_set)",
	}, "), reinterpretAsFixedString(") + "), prefix), '') AS Packed"
}

const packedLen = 8 + 16 + 4 + 4 + 4 + 2 + 1 + 1

// mostListed is the most prefixes that a statement names, to read them by the table's index.
const mostListed = 4096

// condition selects the routes that may be needed.
func (r *tableReader) condition() string {
	prefixes := map[string]bool{}
	for _, addr := range r.Destinations {
		for _, p := range covering(addr) {
			prefixes[p.String()] = true
		}
		if len(prefixes) > mostListed {
			break
		}
	}
	if r.All || len(prefixes) > mostListed {
		return "prefix != ''"
	}
	return "prefix IN ('-', '" + strings.Join(slices.Collect(maps.Keys(prefixes)), "', '") + "') AND prefix != ''"
}

// readRoutes streams the routes. It needs their sources, which are there once described is closed.
func (r *tableReader) readRoutes(ctx context.Context, described <-chan struct{}) error {
	var wanted bart.Lite
	for _, addr := range r.Destinations {
		wanted.Insert(netip.PrefixFrom(addr, addr.BitLen()))
	}
	rows, err := r.Store.Conn().Query(ctx, fmt.Sprintf(routesSQL, changesUpTo(r.At, r.packedColumns(), r.condition())))
	if err != nil {
		return clickhouse.Explain(err)
	}
	defer rows.Close()
	<-described
	var packed string
	for rows.Next() {
		if err := rows.Scan(&packed); err != nil {
			return err
		}
		prefix, err := netip.ParsePrefix(packed[packedLen:])
		if err != nil {
			return fmt.Errorf("a row of the routes table: %w", err)
		}
		if r.All || wanted.OverlapsPrefix(prefix) {
			if err := r.add(prefix, []byte(packed[:packedLen])); err != nil {
				return query.Invalid("down", "%w", err)
			}
		}
	}
	return clickhouse.Explain(rows.Err())
}

func (r *tableReader) add(prefix netip.Prefix, b []byte) error {
	le := binary.LittleEndian
	s := r.sources[le.Uint64(b)]
	if s == nil { // of an Adj-RIB-Out, or stored only just now
		return nil
	}
	at := position{schemas.Timestamp(le.Uint64(b[16:])) * schemas.Timestamp(time.Microsecond), le.Uint64(b[8:])}
	era, _ := slices.BinarySearchFunc(s.breaks, at, func(p, at position) int { return cmp.Or(p.compare(at), -1) })
	if era < len(s.breaks) { // it must stay before a break that has the same time
		at.time = min(at.time, s.breaks[era].time-1)
	}
	if s.places[era] == 0 {
		r.probes = append(r.probes, probe{source: s})
		s.places[era] = uint32(len(r.probes))
	}
	place := s.places[era] - 1
	r.probes[place].time = max(r.probes[place].time, at.time)
	route := whatif.Route{Source: place, LocalPref: le.Uint32(b[24:]), MED: le.Uint32(b[28:]), OriginAS: le.Uint32(b[32:]), PathLength: le.Uint16(b[36:]), Origin: b[38], EndsInSet: b[39] != 0}
	return r.routes.Add(prefix, route)
}
