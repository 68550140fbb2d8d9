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
	var open bool
	alone := func(start stage.Starter) func(context.Context, *stage.Env) error {
		return func(ctx context.Context, env *stage.Env) error {
			env.Config.RunEngines()
			env.Runs.OpenEngines = open
			return env.Serve(ctx, start)
		}
	}
	cmd := group("engine", "Run an embedded engine alone",
		a.serveCommand("kafka", "Run the embedded Kafka broker", alone(embedded.StartKafka)),
		a.serveCommand("clickhouse", "Run the embedded ClickHouse", alone(embedded.StartClickHouse)),
	)
	cmd.Hidden = true
	cmd.PersistentFlags().BoolVar(&open, "open", false, "also admit clients without the secret, to stand in for a server in a test")
	return []*cobra.Command{a.credentialsCommand(), cmd, {
		Use:                embedded.ChildCommand + " LIBRARY ARGUMENT...",
		Short:              "Run as the embedded ClickHouse's child process",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE:               func(_ *cobra.Command, args []string) error { return embedded.RunChild(args) },
	}}
}
