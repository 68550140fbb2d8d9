package lookingglass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

const (
	// replayedSessions is how many of each router's sessions are read. Older ones have left no routes.
	replayedSessions = 8
	maxChanges       = 500_000
)

// pastSession is a BMP session that had opened by the time asked about.
type pastSession struct {
	router           schemas.RouterID
	name             string
	opened, lastSeen schemas.Timestamp
	closed, tookOver bool
	noLocalPref      bool                  // the router leaves it out of eBGP routes
	complete         []schemas.RouteUpdate // its End-of-RIB markers
}

// tableRow holds the columns that name a peer's table.
type tableRow struct {
	Time     time.Time  `ch:"time"`
	Site     string     `ch:"site"`
	Router   netip.Addr `ch:"router"`
	PeerType uint8      `ch:"peer_type"`
	PeerRD   string     `ch:"peer_rd"`
	PeerAddr netip.Addr `ch:"peer_addr"`
	RIB      string     `ch:"rib"`
	Family   string     `ch:"family"`
}

const tableColumns = "time, site, router, peer_type, peer_rd, peer_addr, rib, family"

func (r *tableRow) change() change {
	return change{schemas.RouterID{Site: r.Site, Addr: storedAddr(r.Router)}, schemas.RouteUpdate{
		Time:   schemas.At(r.Time),
		Peer:   schemas.Peer{Type: schemas.PeerType(r.PeerType), RD: storedRD(r.PeerRD), Addr: storedAddr(r.PeerAddr)},
		RIB:    parseEnum(schemas.LocRIB, r.RIB),
		Family: parseEnum(schemas.EVPN, r.Family),
	}}
}

// storedAddr decodes an address as ClickHouse stores it: mapped to IPv6, and :: if it is unknown.
func storedAddr(a netip.Addr) netip.Addr {
	if a == netip.IPv6Unspecified() {
		return netip.Addr{}
	}
	return a.Unmap()
}

func storedRD(text string) schemas.RD {
	rd, _ := routeview.ParseRD(text) // the global table's is empty
	return rd
}

// parseEnum returns the value of an enumeration, up to last, that has this name.
func parseEnum[T interface {
	~uint8
	fmt.Stringer
}](last T, name string) T {
	for last > 0 && last.String() != name {
		last--
	}
	return last
}

func timeSQL(t time.Time) string {
	return fmt.Sprintf("fromUnixTimestamp64Micro(toInt64(%d))", t.UnixMicro())
}

// readSessions returns each router's last sessions, oldest first.
func readSessions(ctx context.Context, store *clickhouse.Store, at time.Time) ([]pastSession, error) {
	var rows []struct {
		tableRow
		Opened time.Time `ch:"opened"`
		Name   string    `ch:"name"`
		Event  string    `ch:"event"`
	}
	err := store.Conn().Select(ctx, &rows, fmt.Sprintf(`
		SELECT %s, opened, name, event FROM bmp_sessions
		WHERE (site, router, opened) GLOBAL IN (
			SELECT DISTINCT site, router, opened FROM bmp_sessions WHERE opened <= %s ORDER BY opened DESC LIMIT %d BY site, router)
		ORDER BY site, router, opened, time, name`, tableColumns, timeSQL(at), replayedSessions))
	var sessions []pastSession
	for _, row := range rows {
		c, opened := row.change(), schemas.At(row.Opened)
		if n := len(sessions); n == 0 || sessions[n-1].router != c.router || sessions[n-1].opened != opened {
			sessions = append(sessions, pastSession{router: c.router, opened: opened})
		}
		s := &sessions[len(sessions)-1]
		s.name, s.lastSeen, s.closed = cmp.Or(row.Name, s.name), c.Time, s.closed || row.Event == clickhouse.SessionClosed
		s.tookOver = s.tookOver || row.Event == clickhouse.SessionTookOver
		s.noLocalPref = s.noLocalPref || row.Event == clickhouse.SessionNoLocalPref
		if c.Action = schemas.EndOfRIB; row.Event == clickhouse.SessionEndOfRIB && !row.Time.After(at) {
			s.complete = append(s.complete, c.RouteUpdate)
		}
	}
	return sessions, clickhouse.Explain(err)
}

type routeRow struct {
	tableRow
	Action           string     `ch:"action"`
	PeerAS           uint32     `ch:"peer_as"`
	PeerID           netip.Addr `ch:"peer_bgp_id"`
	LocalAddr        netip.Addr `ch:"local_addr"`
	LocalAS          uint32     `ch:"local_as"`
	LocalID          netip.Addr `ch:"local_bgp_id"`
	Prefix           string     `ch:"prefix"`
	RD               string     `ch:"rd"`
	PathID           uint32     `ch:"path_id"`
	Label            uint32     `ch:"label"`
	NextHop          netip.Addr `ch:"next_hop"`
	ASPath           []uint32   `ch:"as_path"`
	Communities      []string   `ch:"communities"`
	LargeCommunities []string   `ch:"large_communities"`
	Origin           uint8      `ch:"origin"`
	LocalPref        uint32     `ch:"local_pref"`
	MED              uint32     `ch:"med"`
	PathLength       uint16     `ch:"path_length"`
	OriginAS         uint32     `ch:"origin_as"`
	EndsInSet        bool       `ch:"ends_in_set"`
	Confederation    []uint32   `ch:"confederation_path"`
	Targets          []string   `ch:"route_targets"`
	TableName        string     `ch:"table_name"`
}

const routeColumns = tableColumns + ", action, peer_as, peer_bgp_id, local_addr, local_as, local_bgp_id, prefix, rd, path_id, label, " +
	"next_hop, as_path, communities, large_communities, origin, local_pref, med, path_length, " +
	"origin_as, ends_in_set, confederation_path, route_targets, table_name"

// changesUpTo selects from the whole history up to a time.
func changesUpTo(at time.Time, columns, condition string) string {
	return fmt.Sprintf("(SELECT %[1]s FROM routes WHERE %[2]s UNION ALL SELECT %[1]s FROM routes_carried WHERE %[2]s)",
		columns, "("+condition+") AND time <= "+timeSQL(at))
}

// covering lists the prefixes that hold an address.
func covering(addr netip.Addr) (prefixes []netip.Prefix) {
	for bits := range addr.BitLen() + 1 {
		prefixes = append(prefixes, netip.PrefixFrom(addr, bits).Masked())
	}
	return prefixes
}

// readChanges returns, oldest first, the last announcement and withdrawal of each route to
// some prefixes, and each peer's last Peer Up and Peer Down, all as of a time.
func readChanges(ctx context.Context, store *clickhouse.Store, prefixes []netip.Prefix, at time.Time) ([]change, error) {
	from := changesUpTo(at, routeColumns+", peer_link, kafka_offset, position", "prefix IN ('"+strings.Join(append(texts(prefixes), ""), "', '")+"')")
	var rows []routeRow
	err := store.Conn().Select(ctx, &rows, fmt.Sprintf("SELECT %s FROM %s ORDER BY %s LIMIT 1 BY %s, action LIMIT %d",
		routeColumns, from, clickhouse.LatestFirst, clickhouse.RouteKey, maxChanges))
	if err != nil {
		return nil, clickhouse.Explain(err)
	}
	if len(rows) == maxChanges {
		return nil, fmt.Errorf("%w: more than %d routes and peers would have to be compared", routeview.ErrQuery, maxChanges)
	}
	var changes []change
	for _, row := range slices.Backward(rows) {
		c, err := row.change()
		if err != nil {
			return nil, fmt.Errorf("a row of the routes table: %w", err)
		}
		changes = append(changes, c)
	}
	return changes, nil
}

func (r *routeRow) change() (change, error) {
	c := r.tableRow.change()
	c.Action, c.NextHop, c.LocalAS = parseEnum(schemas.EndOfRIB, r.Action), storedAddr(r.NextHop), r.LocalAS
	c.Peer.AS, c.Peer.BGPID, c.LocalAddr, c.LocalBGPID = r.PeerAS, storedAddr(r.PeerID), storedAddr(r.LocalAddr), storedAddr(r.LocalID)
	if c.TableName = r.TableName; r.Prefix == "" {
		return c, nil
	}
	prefix, err := netip.ParsePrefix(r.Prefix)
	c.Routes = []schemas.NLRI{{Prefix: prefix, RD: storedRD(r.RD), PathID: r.PathID, Label: r.Label}}
	a := &schemas.Attributes{ASPath: r.ASPath, PathLength: r.PathLength, Origin: r.Origin, LocalPref: r.LocalPref, MED: r.MED}
	if c.ConfederationPath = r.Confederation; r.EndsInSet {
		a.EndsInSet, a.BeforeSet = true, r.OriginAS
	}
	for _, text := range r.Targets {
		c.RouteTargets = append(c.RouteTargets, schemas.RouteTarget(storedRD(text)))
	}
	for _, text := range r.Communities {
		var high, low schemas.Community
		_, scanErr := fmt.Sscanf(text, "%d:%d", &high, &low)
		a.Communities, err = append(a.Communities, high<<16|low), errors.Join(err, scanErr)
	}
	for _, text := range r.LargeCommunities {
		var l schemas.LargeCommunity
		_, scanErr := fmt.Sscanf(text, "%d:%d:%d", &l.Global, &l.Local1, &l.Local2)
		a.LargeCommunities, err = append(a.LargeCommunities, l), errors.Join(err, scanErr)
	}
	if c.Action == schemas.Announce {
		c.Attributes = a
	}
	return c, err
}
