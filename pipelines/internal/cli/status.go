package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "status [exporters|routers|partitions|drops|nodes|problems]",
		Short:     "Show exporters, BMP sessions, lag and drops, with what to do about each problem",
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: statusSectionNames(),
	}
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		overview, err := statusreport.Overview(cmd.Context(), env.Kafka, env.Config)
		if err != nil {
			return err
		}
		if len(args) == 1 {
			return statusSections[slices.Index(cmd.ValidArgs, args[0])].print(cmd.OutOrStdout(), *format, &overview)
		}
		return printStatus(cmd.OutOrStdout(), *format, &overview)
	})
	return cmd
}
