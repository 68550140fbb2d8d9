// Package embedded runs the Kafka broker and the ClickHouse engine that Weir
// uses when the config names no servers.
package embedded

import (
	"context"

	"github.com/weirflow/weir/internal/enginesecret"
	"github.com/weirflow/weir/pipelines/internal/embedded/chdb"
	"github.com/weirflow/weir/pipelines/internal/embedded/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// ChildCommand is the hidden command by which a program runs itself as the
// embedded ClickHouse. It must pass the other arguments to RunChild.
const ChildCommand = chdb.ChildCommand

// RunChild is the body of ChildCommand.
func RunChild(args []string) error { return chdb.RunChild(args) }

// ClickHouseOptions say where an engine keeps its data and listens.
type ClickHouseOptions = chdb.Options

// NewClickHouse starts an engine outside any stage, for tests. The caller must then call its Run.
func NewClickHouse(ctx context.Context, o ClickHouseOptions) (*chdb.Engine, error) {
	return chdb.Start(ctx, o)
}

// StartClickHouse is the stage that runs the embedded engine, unless the settings
// name servers.
func StartClickHouse(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	c := &env.Config.ClickHouse
	if !c.Embedded() {
		return nil, nil
	}
	dir, secret, err := env.DataFolder("clickhouse")
	if err != nil {
		return nil, err
	}
	e, err := chdb.Start(ctx, chdb.Options{
		Dir:      dir,
		Secret:   secret,
		Open:     env.Runs.OpenEngines,
		Listen:   c.EmbeddedListen,
		Binary:   c.EmbeddedBinary,
		Progress: env.Stderr,
		Log:      env.Log,
	})
	if err != nil {
		return nil, err
	}
	env.Log.Info("embedded ClickHouse is listening", "address", c.EmbeddedListen, "pid", e.PID())
	announce(ctx, env, c.EmbeddedListen)
	return e, nil
}

// StartKafka is the stage that runs the embedded broker, unless the settings
// name real ones.
func StartKafka(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	if !env.Config.Kafka.Embedded() {
		return nil, nil
	}
	broker, err := kafka.Start(ctx, env)
	if err == nil {
		announce(ctx, env, env.Config.Kafka.EmbeddedListen)
	}
	return broker, err
}

// announce lets this user's commands find an engine's secret, until ctx ends.
func announce(ctx context.Context, env *stage.Env, address string) {
	if remove, err := enginesecret.Announce(env.Config.DataDir, address); err != nil {
		env.Log.Debug("other commands will need this data_dir to find the engine's secret", "error", err)
	} else {
		context.AfterFunc(ctx, remove)
	}
}
