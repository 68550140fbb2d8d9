package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/stage"
	registrystage "github.com/weirflow/weir/pipelines/internal/stages/registry"
	"github.com/weirflow/weir/registry"
)

// withRegistry adapts the body of a command that calls the registry.
func (a *app) withRegistry(run func(cmd *cobra.Command, env *stage.Env, client *registry.Client, args []string) error) func(*cobra.Command, []string) error {
	return a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		client, err := registrystage.Dial(&env.Config.Registry)
		if err != nil {
			return usageError{err}
		}
		defer client.Close()
		return registrystage.Explain(run(cmd, env, client, args))
	})
}

// registryContext bounds a command's calls. It outlasts a failover, if there is a standby.
func registryContext(cmd *cobra.Command, env *stage.Env) (context.Context, context.CancelFunc) {
	patience := 3 * time.Second
	if c := &env.Config.Registry; len(c.Addresses) > 1 {
		patience += 2 * c.Failover
	}
	return context.WithTimeout(cmd.Context(), patience)
}
