package worker

import (
	"context"
	"errors"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/routes/history"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// StartHistory is the stage that writes each route change to ClickHouse, once.
func StartHistory(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	store, err := clickhouse.Open(ctx, env.Config, env.Telemetry)
	if err != nil {
		return nil, err
	}
	var h *history.History
	if err = migrate.Run(ctx, store); err == nil {
		h, err = history.Open(ctx, env.Kafka, env.Live, env.Telemetry, store)
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return h, nil
}
