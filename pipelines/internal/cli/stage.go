package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/embedded"
	"github.com/weirflow/weir/pipelines/internal/routes"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/collect"
	"github.com/weirflow/weir/pipelines/internal/stages/console"
	"github.com/weirflow/weir/pipelines/internal/stages/registry"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
	"github.com/weirflow/weir/pipelines/internal/stages/status"
	"github.com/weirflow/weir/pipelines/internal/stages/worker"
)

var allStages = []string{"collect", "enrich", "registry", "relay", "console"}

func (a *app) stageCommands() []*cobra.Command {
	return []*cobra.Command{
		a.upCommand(),
		a.stageCommand("collect", "Receive flows and BMP from routers, and put them in Kafka", collect.Start),
		a.stageCommand("enrich", "Give flows their routes and context, and store them in ClickHouse",
			worker.Start, storing(routes.StartHistory)),
		a.migrateCommand(),
	}
}

// stageCommand makes a command that runs one stage as a process of its own.
func (a *app) stageCommand(use, short string, stages ...stage.Starter) *cobra.Command {
	return a.serveCommand(use, short, slices.Concat([]stage.Starter{stage.StartReload, registry.Join}, stages, []stage.Starter{status.Start})...)
}

// serveCommand makes a command that runs just these stages until it is interrupted.
func (a *app) serveCommand(use, short string, stages ...stage.Starter) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
			return env.Serve(cmd.Context(), stages...)
		}),
	}
}

func (a *app) upCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run every stage in one process, on embedded Kafka and ClickHouse unless the config names others",
		Args:  cobra.NoArgs,
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
			for _, name := range names {
				if !slices.Contains(allStages, name) {
					return usagef("--stages: %q is not one of %s", name, strings.Join(allStages, ", "))
				}
			}
			return env.Serve(cmd.Context(), append(upStages(names...), announce)...)
		}),
	}
	cmd.Flags().StringSliceVar(&names, "stages", allStages, "run only these `stages`; without enrich and console, no ClickHouse starts")
	return cmd
}

// upStages lists the named stages and the engines that they need. The collector
// starts early and stops late, so that routers are heard while the rest comes up.
func upStages(names ...string) []stage.Starter {
	var stages []stage.Starter
	add := func(wanted bool, more ...stage.Starter) {
		if wanted {
			stages = append(stages, more...)
		}
	}
	has := func(name string) bool { return slices.Contains(names, name) }
	add(has("console"), storing(console.Check))
	add(true, stage.StartReload, embedded.StartKafka, migrateTopics, status.Start)
	add(has("collect"), collect.Start)
	add(has("registry"), registry.Serve)
	add(has("enrich") || has("console"), storing(embedded.StartClickHouse))
	add(true, registry.Join)
	add(has("enrich"), worker.Start, storing(routes.StartHistory))
	add(has("relay"), relay.Start)
	add(has("console"), storing(console.Start))
	return stages
}

// storing marks a stage that needs ClickHouse, which worker.output_only leaves out.
func storing(start stage.Starter) stage.Starter {
	return func(ctx context.Context, env *stage.Env) (stage.Runner, error) {
		if env.Config.Worker.OutputOnly {
			return nil, nil
		}
		return start(ctx, env)
	}
}

func migrateTopics(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	return nil, env.Kafka.Migrate(ctx, env.Config)
}

func announce(_ context.Context, env *stage.Env) (stage.Runner, error) {
	env.Log.Info("Weir is up; `weir status` shows what arrives", "http", env.Config.HTTP.Listen)
	return nil, nil
}

func (a *app) migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade Kafka topics and ClickHouse tables, and apply the configured retention",
		Args:  cobra.NoArgs,
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
			if err := env.Kafka.Migrate(cmd.Context(), env.Config); err != nil {
				return err
			}
			done := "Topics"
			if !env.Config.Worker.OutputOnly {
				if err := clickhouse.Migrate(cmd.Context(), env); err != nil {
					return err
				}
				done = "Topics and tables"
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), done, "are up to date.")
			return err
		}),
	}
}
