package migrate

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

const feedTable, feedView = "rollup_feed", "rollup_feed_view"

// updateViews makes each insert of flows feed the rollups that it does not skip.
// Grouping is the dearest step, so it is done once, by minute, into a table that
// stores nothing and passes the sums on.
//
// A view changes in one step, so no insert passes it by. The view of flows comes
// last, so that no insert can feed only some rollups, or only some of their columns.
func (m *migration) updateViews(ctx context.Context, v *server) error {
	var columns []clickhouse.Column
	var definitions []string
	for _, c := range m.Rollups()[0].Columns {
		c.Rest, _, _ = strings.Cut(c.Rest, "CODEC(")
		columns, definitions = append(columns, c), append(definitions, c.String())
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
	return m.defineView(ctx, v, feedView, feed, m.RollUp(time.Minute, m.Local(schemas.TableFlows)))
}

// defineView changes a view only if its query has changed, since the rollups may
// then no longer know earlier inserts by their tokens. The server rewrites a query's
// text, so its checksum is added to the WHERE clause that it ends with.
func (m *migration) defineView(ctx context.Context, v *server, name, target, query string) error {
	version := fmt.Sprintf("'version %08x'", crc32.ChecksumIEEE([]byte(strings.ReplaceAll(query, "`"+m.Database()+"`.", ""))))
	query += " AND notEmpty(" + version + ")"
	switch d, exists := v.tables[name]; {
	case !exists:
		return v.Define(ctx, fmt.Sprintf("CREATE MATERIALIZED VIEW IF NOT EXISTS %s TO %s AS %s", m.Qualified(name), target, query))
	case strings.Contains(d.Create, version):
		return nil
	}
	return v.Define(ctx, "ALTER TABLE "+m.Qualified(name)+" MODIFY QUERY "+query)
}
