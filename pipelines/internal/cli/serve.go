package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/embedded"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/registry"
	"github.com/weirflow/weir/pipelines/internal/stages/status"
)

// stageCommands are `weir up`, and one command for each row of stageTable.
func (a *app) stageCommands() []*cobra.Command {
	commands := []*cobra.Command{a.upCommand()}
	for _, s := range stageTable() {
		commands = append(commands, a.serveCommand(s.name, s.short, func(ctx context.Context, env *stage.Env) error {
			return serveStage(ctx, env, s)
		}))
	}
	return commands
}

// serveCommand makes a command that runs until it is interrupted.
func (a *app) serveCommand(use, short string, serve func(context.Context, *stage.Env) error) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error { return serve(cmd.Context(), env) }),
	}
}

func (a *app) upCommand() *cobra.Command {
	var names []string
	all := stageNames()
	cmd := a.serveCommand("up", "Run every stage in one process, with embedded Kafka and ClickHouse by default",
		func(ctx context.Context, env *stage.Env) error {
			for _, name := range names {
				if !slices.Contains(all, name) {
					return usagef("--stages: %q is not one of %s", name, strings.Join(all, ", "))
				}
			}
			return serveAllInOne(ctx, env, names, announce)
		})
	cmd.PreRun = a.warnOfUnreadStarter
	cmd.Flags().StringSliceVar(&names, "stages", all, "run only these `stages`; without enrich and console, no ClickHouse starts")
	return cmd
}

func stageNames() (names []string) {
	for _, s := range stageTable() {
		names = append(names, s.name)
	}
	return names
}

// serveStage runs one stage as a process of its own.
func serveStage(ctx context.Context, env *stage.Env, s stageSpec) error {
	env.Runs.Kafka = s.usesKafka == nil || s.usesKafka(env.Config)
	early, late, err := prepare(env, s)
	if err != nil {
		return err
	}
	starters := slices.Concat([]stage.Starter{stage.StartReload}, early, []stage.Starter{registry.Join}, late)
	if env.Runs.Kafka { // status reports travel through Kafka
		starters = append(starters, status.Start)
	}
	return env.Serve(ctx, starters...)
}

// serveAllInOne runs the named stages on the engines that they need, and then more.
func serveAllInOne(ctx context.Context, env *stage.Env, names []string, more ...stage.Starter) error {
	specs := slices.DeleteFunc(stageTable(), func(s stageSpec) bool {
		return !slices.Contains(names, s.name) || s.enabled != nil && !s.enabled(env.Config)
	})
	env.Runs.Kafka, env.Runs.Broker = true, env.Config.Kafka.Embedded()
	env.Config.RunEngines()
	starters := []stage.Starter{stage.StartReload}
	for i, s := range specs {
		if s.aroundKafka != nil {
			before, after := s.aroundKafka()
			starters, specs[i].start = append(starters, before), []stage.Starter{after}
		}
	}
	early, late, err := prepare(env, specs...)
	if err != nil {
		return err
	}
	starters = slices.Concat(starters, []stage.Starter{embedded.StartKafka, migrateTopics, status.Start}, early)
	if slices.ContainsFunc(specs, func(s stageSpec) bool { return s.clickHouse }) {
		starters = append(starters, storing(embedded.StartClickHouse))
	}
	return env.Serve(ctx, slices.Concat(starters, []stage.Starter{registry.Join}, late, more)...)
}

// prepare checks the settings of a process's stages, and notes in env what runs in it.
func prepare(env *stage.Env, specs ...stageSpec) (early, late []stage.Starter, err error) {
	for _, s := range specs {
		if s.check != nil {
			if err := s.check(env.Config); err != nil {
				return nil, nil, err
			}
		}
		env.Runs.Worker = env.Runs.Worker || s.runs.Worker
		env.Runs.Registry = env.Runs.Registry || s.runs.Registry
		if s.early {
			early = append(early, s.start...)
		} else {
			late = append(late, s.start...)
		}
	}
	return early, late, nil
}

func migrateTopics(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	kept, err := env.Kafka.Migrate(ctx, env.Config, env.Log, false)
	for _, sentence := range kept {
		env.Log.Warn(sentence + " To do so, run `weir migrate --delete-older-data`.")
	}
	return nil, err
}

func announce(_ context.Context, env *stage.Env) (stage.Runner, error) {
	env.Log.Info("Weir is up; `weir status` shows what arrives", "http", env.Config.HTTP.Listen)
	return nil, nil
}
