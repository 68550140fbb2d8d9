package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) interfacesCommand() *cobra.Command {
	return exporterListCommand(a, &cobra.Command{
		Use:   "interfaces [EXPORTER]",
		Short: "List each port's load, and whether its flows agree with its counters",
		Example: `  weir interfaces
  weir interfaces edge1.ams --from -24h --format csv`,
	}, request.Interfaces, (*request.Request).Interfaces, (*query.Engine).Interfaces)
}

func (a *app) coverageCommand() *cobra.Command {
	return exporterListCommand(a, &cobra.Command{
		Use:     "coverage [EXPORTER]",
		Short:   "List what came from each exporter in each five minutes, and what was lost",
		Example: `  weir coverage edge1.ams --from yesterday --to today`,
	}, request.Coverage, (*request.Request).Coverage, (*query.Engine).ExporterHealth)
}

// exporterListCommand completes a command that asks about a range, and about one exporter or all.
func exporterListCommand[Q any, A interface{ Table() *query.Table }](a *app, cmd *cobra.Command, parameters []request.Parameter,
	read func(*request.Request) Q, answer func(*query.Engine, context.Context, Q, time.Time) (A, error),
) *cobra.Command {
	cmd.Args = cobra.MaximumNArgs(1)
	format := output.Flag(cmd.Flags())
	cmd.Flags().String("from", "-1h", "the start `time`, "+timeparse.Help)
	cmd.Flags().String("to", "now", "the end `time`")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		list, err := ask(cmd, env, parameters, read, answer)
		if err != nil {
			return err
		}
		return printAnswer(cmd, list.Table(), *format)
	})
	return cmd
}
