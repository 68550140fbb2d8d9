package clickhouse

import (
	"context"

	"github.com/weirflow/weir/pipelines/internal/embedded/chdb"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// StartEmbedded is the stage that runs the embedded engine, unless the settings
// name servers.
func StartEmbedded(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	c := &env.Config.ClickHouse
	if !c.Embedded() {
		return nil, nil
	}
	dir, err := env.DataFolder("clickhouse")
	if err != nil {
		return nil, err
	}
	e, err := chdb.Start(ctx, chdb.Options{
		Dir:      dir,
		Listen:   c.EmbeddedListen,
		Binary:   c.EmbeddedBinary,
		Progress: env.Stderr,
	})
	if err != nil {
		return nil, err
	}
	env.Log.Info("embedded ClickHouse is listening", "address", c.EmbeddedListen, "pid", e.PID())
	return e, nil
}
