package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/embedded"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// engineCommands run one embedded engine alone, so that the stages can be tried,
// and tested, as separate processes.
func (a *app) engineCommands() []*cobra.Command {
	alone := func(start stage.Starter) func(context.Context, *stage.Env) error {
		return func(ctx context.Context, env *stage.Env) error { return env.Serve(ctx, start) }
	}
	cmd := group("engine", "Run an embedded engine alone",
		a.serveCommand("kafka", "Run the embedded Kafka broker", alone(embedded.StartKafka)),
		a.serveCommand("clickhouse", "Run the embedded ClickHouse", alone(embedded.StartClickHouse)),
	)
	cmd.Hidden = true
	return []*cobra.Command{cmd, {
		Use:                embedded.ChildCommand + " LIBRARY ARGUMENT...",
		Short:              "Be the embedded ClickHouse's process",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE:               func(_ *cobra.Command, args []string) error { return embedded.RunChild(args) },
	}}
}
