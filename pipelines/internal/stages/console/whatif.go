package console

import (
	"context"

	"github.com/weirflow/weir/internal/whatif"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
)

// ReadRoutes makes the database a whatif.RouteReader.
func (d *database) ReadRoutes(ctx context.Context, request whatif.RouteRequest) (routes *whatif.Routes, err error) {
	err = d.use(ctx, func(store *clickhouse.Store) (err error) {
		routes, err = lookingglass.Tables{Config: &d.env.Config.RIB, Store: store}.ReadRoutes(ctx, request)
		return err
	})
	return routes, err
}
