package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) migrateCommand() *cobra.Command {
	var deleteOlder bool
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade Kafka topics and ClickHouse tables, and apply their retention",
		Args:  cobra.NoArgs,
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
			kept, err := env.Kafka.Migrate(cmd.Context(), env.Config, env.Log, deleteOlder)
			if err != nil {
				return err
			}
			done := "Topics"
			if !env.Config.Worker.OutputOnly {
				store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
				if err != nil {
					return err
				}
				defer store.Close()
				tables, err := migrate.Apply(cmd.Context(), store, deleteOlder)
				if err != nil {
					return err
				}
				done, kept = "Topics and tables", append(kept, tables...)
			}
			report := done + " are up to date."
			if len(kept) > 0 {
				report = strings.Join(kept, "\n")
			}
			if len(kept) > 0 && !deleteOlder {
				report += "\nNothing was deleted. To apply the shorter times, run `weir migrate --delete-older-data`."
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), report)
			return err
		}),
	}
	cmd.Flags().BoolVar(&deleteOlder, "delete-older-data", false, "also apply a retention that is shorter than the current one; this deletes the older data")
	return cmd
}
