package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade Kafka topics and ClickHouse tables, and apply the configured retention",
		Args:  cobra.NoArgs,
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
			if err := env.Kafka.Migrate(cmd.Context(), env.Config); err != nil {
				return err
			}
			done := "Topics"
			if !env.Config.Worker.OutputOnly {
				store, err := migrate.Open(cmd.Context(), env.Config, env.Telemetry)
				if err != nil {
					return err
				}
				defer store.Close()
				done = "Topics and tables"
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), done, "are up to date.")
			return err
		}),
	}
}
