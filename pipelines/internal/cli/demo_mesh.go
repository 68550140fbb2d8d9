package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/jobs/demo"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// meshDemo runs the demo over several sites. Client is the settings that lead other commands to it.
func (a *app) meshDemo(cmd *cobra.Command, network *demo.Network, sites int, dir string, client config.Source) error {
	if sites < 1 || sites > len(network.Routers) {
		return usagef("--sites must be from 1 to %d", len(network.Routers))
	}
	mesh, err := network.NewMesh(sites)
	if err != nil {
		return err
	}
	a.source.Sets = append(a.source.Sets, mesh.Settings()...)
	env, err := a.env(cmd)
	if err != nil {
		return err
	}
	out, command := cmd.OutOrStdout(), func(args ...string) string { return commandLine(client, args) }
	edge := func(ctx context.Context, site *stage.Env, routers stage.Starter) error {
		return serveAllInOne(ctx, site, []string{"collect", "relay"}, routers)
	}
	return serveAllInOne(cmd.Context(), env, stageNames(),
		append(mesh.Stages(dir, edge), network.StartReport(out, command), mesh.StartStory(out, command))...)
}
