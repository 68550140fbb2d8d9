package lookingglass

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// The choice among the routes to one address also depends on other routes: which views each
// router sends, and which route targets each VRF exports. These queries read just enough to
// know both.

// maxExportingPrefixes is far more than a VRF has sets of targets and next hops.
const maxExportingPrefixes = 4096

// readViews returns, for each table of accepted routes that some routers have
// sent, its last announcement and withdrawal up to a time, without their routes.
func readViews(ctx context.Context, store *clickhouse.Store, routers map[netip.Addr]bool, at time.Time) ([]change, error) {
	var list []string
	for addr := range routers {
		list = append(list, fmt.Sprintf("toIPv6('%v')", netip.AddrFrom16(addr.As16())))
	}
	if len(list) == 0 {
		return nil, nil
	}
	const table = "site, router, peer_type, peer_rd, peer_addr, rib, family, action, peer_as, peer_bgp_id"
	from := changesUpTo(at, "time, "+table, fmt.Sprintf(
		"rib IN ('adj-in-post', 'loc') AND action IN ('announce', 'withdraw') AND router IN (%s)", strings.Join(list, ", ")))
	var rows []routeRow
	err := store.Conn().Select(ctx, &rows, fmt.Sprintf(
		"SELECT last AS time, %[1]s FROM (SELECT max(time) AS last, %[1]s FROM %[2]s GROUP BY %[1]s) LIMIT %[3]d", table, from, maxChanges))
	var views []change
	for _, row := range rows {
		c, _ := row.change() // only a route can fail to parse
		views = append(views, c)
	}
	return views, clickhouse.Explain(err)
}

// readExportingPrefixes returns prefixes whose routes show all the targets that some
// VRFs exported up to a time. A route that still stood is preferred.
func readExportingPrefixes(ctx context.Context, store *clickhouse.Store, rds []schemas.RD, at time.Time) ([]netip.Prefix, error) {
	if len(rds) == 0 {
		return nil, nil
	}
	const table, order = "site, router, peer_type, peer_rd, peer_addr, peer_link, rib, family", "(time, kafka_offset, position)"
	from := changesUpTo(at, table+", prefix, rd, path_id, action, route_targets, next_hop, time, kafka_offset, position",
		fmt.Sprintf("(rd IN ('%[1]s') OR peer_rd IN ('%[1]s')) AND prefix != ''", strings.Join(texts(rds), "', '")))
	var rows []struct {
		Prefix string `ch:"prefix"`
	}
	err := store.Conn().Select(ctx, &rows, fmt.Sprintf(`
		SELECT prefix FROM %[1]s GROUP BY %[2]s, prefix, rd, path_id
		HAVING notEmpty(argMaxIf(route_targets, %[3]s, action = 'announce') AS targets)
		ORDER BY argMax(action, %[3]s) = 'announce' DESC, max(time) DESC
		LIMIT 1 BY %[2]s, rd, targets, argMaxIf(next_hop, %[3]s, action = 'announce') LIMIT %[4]d`, from, table, order, maxExportingPrefixes))
	var prefixes []netip.Prefix
	for _, row := range rows {
		if prefix, err := netip.ParsePrefix(row.Prefix); err == nil {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes, clickhouse.Explain(err)
}
