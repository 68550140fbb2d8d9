package cli

import (
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/status"
)

func (a *app) statusCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use:       "status [exporters|routers|partitions|drops|nodes|problems]",
		Short:     "Show exporters, BMP sessions, lag and drops, with what to do about each problem",
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: status.Sections(),
	}
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		overview, err := status.Overview(cmd.Context(), env)
		if err != nil {
			return err
		}
		if len(args) == 1 {
			return status.PrintSection(cmd.OutOrStdout(), *format, &overview, args[0])
		}
		return status.Print(cmd.OutOrStdout(), *format, &overview)
	})
	return []*cobra.Command{cmd}
}
