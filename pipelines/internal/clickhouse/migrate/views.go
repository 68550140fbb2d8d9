package migrate

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
)

const feedTable, feedView = "rollup_feed", "rollup_feed_view"

// updateViews makes each insert of flows feed the rollups that it does not skip.
//
// A view changes in one step, so no insert passes it by. The view of flows comes
// last, so that no insert can feed only some rollups, or only some of their columns.
func (m *migration) updateViews(ctx context.Context, v *server) error {
	columns := m.FeedColumns()
	var definitions []string
	for _, c := range columns {
		definitions = append(definitions, c.String())
	}
	feed := m.Qualified(feedTable)
	if err := v.Define(ctx, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = Null", feed, strings.Join(definitions, ", "))); err != nil {
		return err
	}
	if err := m.addColumns(ctx, v, feedTable, columns, nil); err != nil {
		return err
	}

	for _, rollup := range m.Rollups() {
		if err := m.defineView(ctx, v, rollup.Name+"_view", m.Local(rollup.Name), rollup.FromFeed(feed)); err != nil {
			return err
		}
	}
	return m.defineView(ctx, v, feedView, feed, m.Feed())
}

// defineView changes a view only if its query has changed, since the rollups may
// then no longer know earlier inserts by their tokens. The server rewrites a query's
// text, so the query carries its checksum.
func (m *migration) defineView(ctx context.Context, v *server, name, target, query string) error {
	version := fmt.Sprintf("'version %08x'", crc32.ChecksumIEEE([]byte(strings.ReplaceAll(query, "`"+m.Database()+"`.", ""))))
	query = strings.Replace(query, clickhouse.ViewVersion, "notEmpty("+version+")", 1)
	switch d, exists := v.tables[name]; {
	case !exists:
		return v.Define(ctx, fmt.Sprintf("CREATE MATERIALIZED VIEW IF NOT EXISTS %s TO %s AS %s", m.Qualified(name), target, query))
	case strings.Contains(d.Create, version):
		return nil
	}
	return v.Define(ctx, "ALTER TABLE "+m.Qualified(name)+" MODIFY QUERY "+query)
}
