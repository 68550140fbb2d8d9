package console

import (
	"context"

	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
)

var _ savedview.Store = (*database)(nil)

func (d *database) DeclaredViews(tenant string) []savedview.Content {
	return d.env.Live.Current().Console.Declared(tenant)
}

func (d *database) SavedViews(ctx context.Context, tenant string) (rows []savedview.Row, err error) {
	err = d.use(ctx, func(store *clickhouse.Store) (err error) {
		rows, err = store.SavedViews(ctx, tenant)
		return err
	})
	return rows, err
}

func (d *database) SaveView(ctx context.Context, tenant string, decide func([]savedview.Row) (savedview.Row, error)) error {
	return d.use(ctx, func(store *clickhouse.Store) error { return store.SaveView(ctx, tenant, decide) })
}
