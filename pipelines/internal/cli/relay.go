package cli

import (
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/health"
	"github.com/weirflow/weir/pipelines/internal/membership"
	"github.com/weirflow/weir/pipelines/internal/relay"
	"github.com/weirflow/weir/pipelines/internal/reload"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) relayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "relay",
		Short: "Join the mesh, and copy Kafka topics to and from other sites",
		Args:  cobra.NoArgs,
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
			if !relay.Configured(env.Config) {
				return usageError{relay.ErrNoMesh}
			}
			stages := []stage.Starter{reload.Start, membership.Join, relay.Start}
			if env.Config.Relay.UsesKafka() { // status reports travel through Kafka
				stages = append(stages, health.Start)
			}
			return env.Serve(cmd.Context(), stages...)
		}),
	}
}
