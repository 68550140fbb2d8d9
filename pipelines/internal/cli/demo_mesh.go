package cli

import (
	"slices"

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
	return env.Serve(cmd.Context(), slices.Concat(
		upStages(allStages...),
		mesh.Stages(dir, upStages("collect", "relay")),
		[]stage.Starter{network.StartReport(out, command), mesh.StartStory(out, command)},
	)...)
}
