package cli

import (
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/registry"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
	"github.com/weirflow/weir/pipelines/internal/stages/status"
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
			stages := []stage.Starter{stage.StartReload, registry.Join, relay.Start}
			if env.Config.Relay.UsesKafka() { // status reports travel through Kafka
				stages = append(stages, status.Start)
			}
			return env.Serve(cmd.Context(), stages...)
		}),
	}
}
