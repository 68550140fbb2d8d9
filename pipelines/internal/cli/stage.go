package cli

import (
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (*app) stageCommands() []*cobra.Command { return nil }

// stageCommand makes a command that runs stages until it is interrupted.
func (a *app) stageCommand(use, short string, stages ...stage.Starter) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
			return env.Serve(cmd.Context(), stages...)
		}),
	}
}
