package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
)

func (a *app) configPushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push [FILE] [KEY=VALUE...]",
		Short: "Change settings on every running node",
		Long: "Check the settings, store them as a new version and deliver them to every running node.\n" +
			"They replace all settings that were pushed before, and override each node's own config. Only an admin may push.\n" +
			"FILE holds only the settings to push; --config and --set say where the registry is.",
		Example: "  weir config push live.yaml\n  weir config push worker.batch_rows=50000",
	}
	none := cmd.Flags().Bool("clear", false, "withdraw the pushed settings, so that each node returns to its own config")
	show := cmd.Flags().Bool("show", false, "print the pushed settings, and change nothing")
	cmd.MarkFlagsMutuallyExclusive("clear", "show")
	cmd.RunE = a.withRegistry(func(cmd *cobra.Command, env *stage.Env, client *registry.Client, args []string) error {
		if (*none || *show) == (len(args) > 0) {
			return usagef("give settings to push, as a file or key=value, or else --clear or --show")
		}
		document, err := pushDocument(args)
		if err != nil {
			return err
		}
		ctx, cancel := registryContext(cmd, env)
		defer cancel()
		if *show {
			return showPushed(ctx, cmd, client)
		}
		version, err := client.PushFrom(ctx, registry.Source{Author: operatorName()}, document)
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Stored as version %d. `weir nodes` shows which version each node runs.\n", version)
		}
		return err
	})
	return cmd
}

// pushDocument reads and checks the settings that the arguments give.
func pushDocument(args []string) ([]byte, error) {
	var source config.Source
	for _, arg := range args {
		switch {
		case strings.Contains(arg, "="):
			source.Sets = append(source.Sets, arg)
		case source.File == "":
			source.File = arg
		default:
			return nil, usagef("give one file, not %s and %s", source.File, arg)
		}
	}
	settings, err := config.Pushable(source)
	if err != nil { // the loader names its flags, but these came as arguments
		return nil, errors.New(strings.NewReplacer("--config: ", "", "--set: ", "").Replace(err.Error()))
	}
	if len(args) > 0 && len(settings) == 0 {
		return nil, fmt.Errorf("%s sets nothing; use --clear to withdraw what was pushed", args[0])
	}
	return registryclient.EncodeSettings(settings)
}

func showPushed(ctx context.Context, cmd *cobra.Command, client *registry.Client) error {
	_, stored, err := client.Config(ctx)
	if err != nil {
		return err
	}
	return printSettings(cmd, stored)
}

func printSettings(cmd *cobra.Command, stored registry.Settings) error {
	settings, err := registryclient.DecodeSettings(stored.Document)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "# version %d\n", stored.Version)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(cmd.OutOrStdout(), "%s\n", output.Escape(key+"="+settings[key]))
	}
	return nil
}
