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

// Tables reads whole routing tables of a past time from the route history, for what-if questions.
//
// A source is what many routes share: a router, peer, view, next hop and so on. Whether a
// route still stood, was accepted, or is in a VRF depends only on its source and its time, and
// millions of routes have few sources. So Tables streams the routes in a packed form, and asks
// a small RIB about one made-up route for each source, which is its probe.
type Tables struct {
	Config *config.RIB
	Store  *clickhouse.Store
}

// ReadRoutes returns the routes that held at a time.
func (t Tables) ReadRoutes(ctx context.Context, request whatif.RouteRequest) (*whatif.Routes, error) {
	if keep := t.Store.RouteRetention(); keep > 0 && time.Since(request.At) > keep {
		return nil, query.Invalid("to", "%s", beforeHistory(keep))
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
	return r.routes, r.describeSources()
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

// source is one such source. A break is an event that may remove its routes. The routes that
// were announced between the same two breaks either all still stand, or are all gone.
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

// maxSources bounds the sources of one question. Each takes about a kilobyte.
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

// routesSQL selects each change as one string, because the driver takes longer to decode
// separate columns than ClickHouse takes to find them. The tables are sorted by prefix, so the
// result streams, which costs less than having ClickHouse find the last change of millions of
// routes. Blocks are small, since each part of a table holds one in memory meanwhile.
const routesSQL = "SELECT Packed FROM %s ORDER BY prefix SETTINGS max_block_size = 8192"

var packedColumns = "prefix, concat(reinterpretAsFixedString(" + strings.Join([]string{
	"cityHash64(" + tableHash + ", path_id)", sourceHash, "toUnixTimestamp64Micro(time)", recordSQL,
	"local_pref", "med", "origin_as", "path_length", "origin", "toUInt8(ends_in_set)", "toUInt8(action = 'announce')",
}, "), reinterpretAsFixedString(") + "), prefix) AS Packed"

const packedLen = 4*8 + 3*4 + 2 + 3

// packedChange is a row of routesSQL.
type packedChange struct {
	key, source uint64 // the first tells the routes to one prefix apart
	at          position
	route       whatif.Route
	announces   bool
}

func unpack(b []byte) packedChange {
	le := binary.LittleEndian
	return packedChange{
		key: le.Uint64(b), source: le.Uint64(b[8:]), announces: b[48] != 0,
		at:    position{schemas.Timestamp(le.Uint64(b[16:])) * schemas.Timestamp(time.Microsecond), le.Uint64(b[24:])},
		route: whatif.Route{LocalPref: le.Uint32(b[32:]), MED: le.Uint32(b[36:]), OriginAS: le.Uint32(b[40:]), PathLength: le.Uint16(b[44:]), Origin: b[46], EndsInSet: b[47] != 0},
	}
}

// keepLatest adds a change to a list that has the latest of each route, by key.
func keepLatest(list []packedChange, c packedChange) []packedChange {
	i, found := slices.BinarySearchFunc(list, c.key, func(c packedChange, key uint64) int { return cmp.Compare(c.key, key) })
	if !found {
		return slices.Insert(list, i, c)
	}
	if list[i].at.compare(c.at) < 0 {
		list[i] = c
	}
	return list
}

// maxListedPrefixes is the most prefixes that a statement names, to read them by the table's index.
const maxListedPrefixes = 4096

// condition selects the routes that may be needed.
func (r *tableReader) condition() string {
	prefixes := map[string]bool{}
	for _, addr := range r.Destinations {
		for _, p := range covering(addr) {
			prefixes[p.String()] = true
		}
		if len(prefixes) > maxListedPrefixes {
			break
		}
	}
	if r.All || len(prefixes) > maxListedPrefixes {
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
	rows, err := r.Store.Conn().Query(ctx, fmt.Sprintf(routesSQL, changesUpTo(r.At, packedColumns, r.condition())))
	if err != nil {
		return clickhouse.Explain(err)
	}
	defer rows.Close()
	<-described
	var packed, text string
	var prefix netip.Prefix
	var needed bool
	var latest []packedChange // of that prefix
	for rows.Next() {
		if err := rows.Scan(&packed); err != nil {
			return err
		}
		if packed[packedLen:] != text {
			if err := r.addAll(prefix, latest); err != nil {
				return err
			}
			text, latest = packed[packedLen:], latest[:0]
			if prefix, err = netip.ParsePrefix(text); err != nil {
				return fmt.Errorf("a row of the routes table: %w", err)
			}
			needed = r.All || wanted.OverlapsPrefix(prefix)
		}
		if needed {
			latest = keepLatest(latest, unpack([]byte(packed[:packedLen])))
		}
	}
	if err := rows.Err(); err != nil {
		return clickhouse.Explain(err)
	}
	return r.addAll(prefix, latest)
}

// addAll adds a prefix's routes whose last change is an announcement.
func (r *tableReader) addAll(prefix netip.Prefix, latest []packedChange) error {
	for _, c := range latest {
		// One with no source is of an Adj-RIB-Out, or was stored only just now.
		if s := r.sources[c.source]; s != nil && c.announces {
			c.route.Source = r.place(s, c.at)
			if err := r.routes.Add(prefix, c.route); err != nil {
				return query.Invalid("down", "%w", err)
			}
		}
	}
	return nil
}

// place returns the place in routes.Sources of a source's routes from a time.
func (r *tableReader) place(s *source, at position) uint32 {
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
	return place
}
