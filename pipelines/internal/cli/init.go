package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/config"
)

// starterFile is where `weir init` writes, unless it is told otherwise.
const starterFile = "weir.yaml"

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a starter config for one host",
		Long: "Write a short, commented config for one host, with classifiers for transit, peering, customers and the core.\n" +
			"FILE is " + starterFile + " by default, and - prints the config. A new file is readable only by its owner, since it will hold secrets.",
		Args: cobra.MaximumNArgs(1),
	}
	force := cmd.Flags().Bool("force", false, "replace the file if it exists")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file := cmp.Or(a.source.File, starterFile)
		if len(args) > 0 {
			if a.source.File != "" {
				return usagef("the file is given twice; give it as an argument or with --config")
			}
			file = args[0]
		}
		if file == "-" {
			_, err := io.WriteString(cmd.OutOrStdout(), config.Starter)
			return err
		}
		// `weir init > weir.yaml` finds the empty file that the shell has made.
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Size() > 0 && !*force {
			return fmt.Errorf("%s exists already; name another file, or add --force to replace it", file)
		}
		if err := os.WriteFile(file, []byte(config.Starter), 0o600); err != nil {
			return err
		}
		cmd.PrintErrf("Wrote %s. Start Weir, and then ask it in another terminal what to do next:\n\n  %s\n  %s\n", file,
			commandLine(config.Source{File: file}, []string{"up"}), commandLine(config.Source{File: file}, []string{"status"}))
		return nil
	}
	return cmd
}

// warnOfUnreadStarter helps the user who has run `weir init`, and then forgets --config.
func (a *app) warnOfUnreadStarter(cmd *cobra.Command, _ []string) {
	if _, err := os.Stat(starterFile); err == nil && a.source.File == "" {
		cmd.PrintErrf("This folder has a %[1]s, which Weir does not read. To use it, add --config %[1]s.\n", starterFile)
	}
}
