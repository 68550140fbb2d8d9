package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
)

// withRegistry adapts the body of a command that calls the registry.
func (a *app) withRegistry(run func(cmd *cobra.Command, env *stage.Env, client *registry.Client, args []string) error) func(*cobra.Command, []string) error {
	return a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		client, err := registryclient.DialAdmin(env.Config)
		if err != nil {
			return usageError{err}
		}
		defer client.Close()
		return registryclient.Explain(run(cmd, env, client, args))
	})
}

// registryContext bounds a command's calls. It outlasts a failover, if there is a standby.
func registryContext(cmd *cobra.Command, env *stage.Env) (context.Context, context.CancelFunc) {
	timeout := 3 * time.Second
	if c := &env.Config.Registry; len(c.Addresses) > 1 {
		timeout += 2 * c.Failover
	}
	return context.WithTimeout(cmd.Context(), timeout)
}
