package migrate

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// ownView starts the comment of a view that Weir may replace.
const ownView = "Made by Weir, version "

// updateCountingViews makes the views that count each packet once. They hold no
// data, and name each column, so they are made anew when a table gains one.
func (m *migration) updateCountingViews(ctx context.Context, v *server) error {
	columns := map[string][]string{}
	for _, t := range append(m.Rollups(), m.Table(schemas.TableFlows)) {
		names, err := clickhouse.Values[string](ctx, v.Server, fmt.Sprintf("SELECT name FROM system.columns WHERE database = '%s' AND table = '%s' ORDER BY name", m.Database(), t.Name))
		if err != nil {
			return err
		}
		columns[t.Name] = names
	}
	pairs, err := clickhouse.Values[[]string](ctx, v.Server, fmt.Sprintf("SELECT [name, comment] FROM system.tables WHERE database = '%s'", m.Database()))
	if err != nil {
		return err
	}
	comments, database := map[string]string{}, "`"+m.Database()+"`."
	for _, pair := range pairs {
		comments[pair[0]] = pair[1]
	}
	for _, view := range counting.Views(database, columns) {
		comment := fmt.Sprintf("%s%08x", ownView, crc32.ChecksumIEEE([]byte(strings.ReplaceAll(view.Query, database, ""))))
		create := "CREATE VIEW IF NOT EXISTS"
		switch found, exists := comments[view.Name]; {
		case found == comment:
			continue
		case strings.HasPrefix(found, ownView):
			create = "CREATE OR REPLACE VIEW"
		case exists:
			m.Log().Warn("a table of yours has the name of one of Weir's views, which is therefore missing", "table", view.Name, "advice", "rename it, and run weir migrate")
			continue
		}
		if err := v.Define(ctx, fmt.Sprintf("%s %s AS (%s) COMMENT '%s'", create, m.Qualified(view.Name), view.Query, comment)); err != nil {
			return err
		}
	}
	return nil
}
