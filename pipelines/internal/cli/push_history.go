package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
)

func (a *app) configHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history [VERSION]", Short: "List the stored versions of the pushed settings, or print one", Args: cobra.MaximumNArgs(1)}
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withRegistry(func(cmd *cobra.Command, env *stage.Env, client *registry.Client, args []string) error {
		ctx, cancel := registryContext(cmd, env)
		defer cancel()
		history, err := client.History(ctx)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			stored, err := findVersion(history, args[0])
			if err != nil {
				return err
			}
			return printSettings(cmd, stored)
		}
		w := output.New(cmd.OutOrStdout(), *format, "version", "time", "author", "note", "keys")
		for _, stored := range history {
			var when, keys any
			if !stored.Time.IsZero() {
				when = stored.Time.UTC().Truncate(time.Second)
			}
			if settings, err := registryclient.DecodeSettings(stored.Document); err == nil {
				keys = joined(slices.Sorted(maps.Keys(settings)), " ")
			}
			_ = w.Row(stored.Version, when, stored.Author, noteOf(stored), keys)
		}
		return w.Close()
	})
	return cmd
}

func noteOf(s registry.Settings) string {
	switch {
	case s.Upstream != 0:
		return fmt.Sprintf("the core's version %d", s.Upstream)
	case s.Restores != 0:
		return fmt.Sprintf("rollback to %d", s.Restores)
	case len(s.Document) == 0:
		return "cleared"
	}
	return ""
}

// findVersion returns a version that is kept. Version 0 stands for no pushed settings.
func findVersion(history []registry.Settings, word string) (registry.Settings, error) {
	version, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(word), "v"), 10, 64)
	if err != nil {
		return registry.Settings{}, usagef("%q is not a version's number; `weir config history` lists them", word)
	}
	if i := slices.IndexFunc(history, func(s registry.Settings) bool { return s.Version == version }); i >= 0 {
		return history[i], nil
	}
	switch {
	case len(history) == 0:
		return registry.Settings{}, errNothingPushed
	case version == 0:
		return registry.Settings{}, nil
	}
	return registry.Settings{}, fmt.Errorf("the history has no version %d; it holds %d to %d", version, history[0].Version, history[len(history)-1].Version)
}

var errNothingPushed = errors.New("nothing has been pushed; `weir config push` stores the first version")

func (a *app) configRollbackCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rollback [VERSION]",
		Short: "Push an earlier version of the settings again",
		Long: "Push an earlier version again, as a new version. By default it is the one before the newest,\n" +
			"so a second rollback undoes the first. `weir config history` lists them. Only an admin may do this.",
		Args: cobra.MaximumNArgs(1),
		RunE: a.withRegistry(func(cmd *cobra.Command, env *stage.Env, client *registry.Client, args []string) error {
			ctx, cancel := registryContext(cmd, env)
			defer cancel()
			history, err := client.History(ctx)
			if err != nil {
				return err
			}
			if len(history) == 0 {
				return errNothingPushed
			}
			newest := history[len(history)-1].Version
			target, err := findVersion(history, append(args, strconv.FormatUint(newest-1, 10))[0])
			if err != nil {
				return err
			}
			version, err := client.PushFrom(ctx, registry.Source{Author: operatorName(), Restores: target.Version}, target.Document)
			if err != nil {
				return err
			}
			if version == newest {
				fmt.Fprintf(cmd.OutOrStdout(), "Version %d is in force, and has those settings already.\n", version)
			} else {
				fmt.Fprintf(cmd.OutOrStdout(), "Stored version %d again as version %d. `weir nodes` shows which version each node runs.\n", target.Version, version)
			}
			return nil
		}),
	}
}
