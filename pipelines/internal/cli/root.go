// Package cli turns arguments into calls of the other pipeline packages. It has
// one file for each command, or family of commands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// app holds the flags that every command takes.
type app struct {
	source  config.Source
	running bool // the arguments were accepted, and a command has begun
}

// usageError is a mistake in the arguments. It exits with status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Run runs the command that args name, and returns the exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{}
	root := a.root()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "weir: %s\n", strings.TrimSpace(err.Error()))
	if _, wrongUse := errors.AsType[usageError](err); wrongUse {
		return 2
	}
	if !a.running {
		if cmd.Use != cmd.Name() { // it takes arguments, which cobra's errors only count
			fmt.Fprintf(stderr, "Usage: %s\n", cmd.UseLine())
		}
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return 2
	}
	return 1
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "weir",
		Short:         "Weir stores network flows in ClickHouse, each with the route that carried it",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra checks these after this hook, too late to tell wrong use from failure.
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			a.running = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&a.source.File, "config", "", "read settings from this YAML `file`")
	root.PersistentFlags().StringArrayVar(&a.source.Sets, "set", nil, "override one setting, as `key=value`")
	addVersionFlag(root)
	root.AddCommand(slices.Concat(a.stageCommands(), a.engineCommands())...)
	root.AddCommand(a.initCommand(), a.decodeCommand(), a.importCommand(), a.demoCommand(), a.migrateCommand(), a.replayCommand(), a.resumeCommand(),
		a.statusCommand(), a.nodesCommand(), a.queryCommand(), a.topCommand(), a.movedCommand(), a.whatIfCommand(), a.routeCommand(), a.natCommand(),
		a.billCommand(), a.attacksCommand(), a.alertsCommand(), a.rpkiCommand(), a.spoofingCommand(), a.overlayCommand(), a.storeCommand(),
		a.interfacesCommand(), a.coverageCommand(),
		group("config", "Show, check, push or roll back settings", a.configShowCommand(), a.configCheckCommand(), a.configPushCommand(), a.configHistoryCommand(), a.configRollbackCommand()),
		versionCommand())
	groupCommands(root)
	addRangeAliases(root)
	return root
}

// group makes a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// env loads the settings and makes the surroundings for a command.
func (a *app) env(cmd *cobra.Command) (*stage.Env, error) {
	loaded, err := a.source.Load()
	if err != nil {
		return nil, usageError{err}
	}
	return stage.NewEnv(cmd.Name(), config.NewLive(a.source, loaded), cmd.ErrOrStderr()), nil
}

// withEnv adapts a command's body to cobra.
func (a *app) withEnv(run func(cmd *cobra.Command, env *stage.Env, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		env, err := a.env(cmd)
		if err != nil {
			return err
		}
		return run(cmd, env, args)
	}
}
