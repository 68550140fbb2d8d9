package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/accounts"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/respond"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
)

func (a *app) configShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show",
		Short: "Print every setting as YAML, with secrets hidden",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			loaded, err := a.source.Load()
			if err != nil {
				return usageError{err}
			}
			return loaded.WriteYAML(cmd.OutOrStdout())
		},
	}
}

func (a *app) configCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check the settings, their classifiers and the files that they name",
		Long: "Check the settings, compile their classifiers and read the files that they name.\n" +
			"The command contacts no server. FILE is the same as --config FILE.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			source := a.source
			if len(args) > 0 {
				if source.File != "" {
					return usagef("the file is given twice; give it as an argument or with --config")
				}
				source.File = args[0]
			}
			loaded, err := source.Load()
			if err != nil {
				return err
			}
			if err := loaded.CheckCertificates(); err != nil {
				return err
			}
			if err := respond.Check(loaded); err != nil {
				return err
			}
			found, err := metadata.Check(loaded)
			if err != nil {
				return err
			}
			if _, err := accounts.Load(loaded); err != nil {
				return err
			}
			warnings, err := relay.Check(loaded)
			if err != nil {
				return err
			}
			found = append(found, warnings...)
			for _, line := range append(found, "The config is valid.") {
				fmt.Fprintln(cmd.OutOrStdout(), line)
			}
			return nil
		},
	}
}
