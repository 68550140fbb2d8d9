package cli

import (
	"context"

	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/routes/vrplog"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// withVRPs is a database that is a query.VRPSource too.
type withVRPs struct {
	*clickhouse.Store
	env *stage.Env
}

func (w withVRPs) VRPs(ctx context.Context) (*rpki.Table, error) {
	return new(vrplog.OnDemand).Read(ctx, w.env.Kafka, w.env.Telemetry)
}
