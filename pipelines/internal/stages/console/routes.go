package console

import (
	"context"

	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/internal/whatif"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
)

func (d *database) lookUp(ctx context.Context, q routeview.Query) (answer routeview.Answer, err error) {
	err = d.use(ctx, func(store *clickhouse.Store) (err error) {
		answer, err = lookingglass.New(d.env.Config, store, d.VRPs)(ctx, q)
		return err
	})
	return answer, err
}

// ReadRoutes makes the database a whatif.RouteReader.
func (d *database) ReadRoutes(ctx context.Context, request whatif.RouteRequest) (routes *whatif.Routes, err error) {
	err = d.use(ctx, func(store *clickhouse.Store) (err error) {
		routes, err = lookingglass.Tables{Config: &d.env.Config.RIB, Store: store}.ReadRoutes(ctx, request)
		return err
	})
	return routes, err
}

// VRPs makes the database a query.VRPSource.
func (d *database) VRPs(ctx context.Context) (*rpki.Table, error) {
	return d.vrps.Read(ctx, d.env.Kafka, d.env.Telemetry)
}
