package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [exporters|routers|partitions|drops|nodes|problems]",
		Short: "Show exporters, BMP sessions, lag and drops, with what to do about each problem",
		Long: "Show exporters, BMP sessions, lag and drops, with what to do about each problem.\n" +
			"The output ends with the next step of the setup, until every interface is named and classified.\n" +
			"Long lists are summarised. Name a list to see all of it.",
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: statusSectionNames(),
	}
	cmd.AddCommand(a.forgetCommand())
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		overview, err := statusreport.Overview(cmd.Context(), env.Kafka, env.Config)
		if err != nil {
			return err
		}
		if err := pingClickHouse(cmd.Context(), env); statusreport.Unreachable(err) {
			overview.Lead(statusreport.ClickHouseDown(env.Config, err).Problem)
		}
		if len(args) == 1 {
			if reason := overview.WhyUnknown(args[0]); reason != "" && *format != output.Table {
				cmd.PrintErrf("Rows may be missing, because %s.\n", reason)
			}
			return statusSections[slices.Index(cmd.ValidArgs, args[0])].print(cmd.OutOrStdout(), *format, &overview, false)
		}
		return printStatus(cmd.OutOrStdout(), *format, &overview)
	})
	return cmd
}

// pingClickHouse tries the configured servers. The embedded one is not asked,
// since a site that only collects has none; its console reports on it.
func pingClickHouse(ctx context.Context, env *stage.Env) error {
	if env.Config.ClickHouse.Embedded() || env.Config.Worker.OutputOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusreport.PingTimeout)
	defer cancel()
	store, err := clickhouse.Open(ctx, env.Config, env.Telemetry)
	if err != nil {
		return err
	}
	return store.Close()
}
