package cli

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/jobs/demo"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) demoCommand() *cobra.Command {
	var sites int
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run everything on loopback, fed by simulated routers",
		Long: "Run everything on loopback, fed by simulated routers that speak BMP, NetFlow v9, IPFIX and sFlow.\n\n" +
			"It always uses the embedded engines and a temporary folder, which it deletes when it stops.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.demo(cmd, sites) },
	}
	cmd.Flags().IntVar(&sites, "sites", 1, "spread the routers over this `number` of sites, up to 3; one link between them fails and recovers in turn")
	return cmd
}

func (a *app) demo(cmd *cobra.Command, sites int) error {
	user := a.source
	own, err := user.Load()
	if err != nil {
		return usageError{err}
	}
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	network := demo.NewNetwork()
	described, err := network.Settings(dir)
	if err != nil {
		return err
	}
	a.source.Sets = slices.Concat(described, network.AttackSettings(), demo.AccountSettings(time.Now()), demo.ViewSettings(), user.Sets, demo.Isolate(own, dir))
	// Other commands must find the demo, not the servers that the settings name.
	client := config.Source{File: user.File, Sets: slices.Concat(user.Sets, demo.Redirect(own))}
	out, command := cmd.OutOrStdout(), func(args ...string) string { return commandLine(client, args) }
	report := demo.StoreStage(func(ctx context.Context, env *stage.Env, store *clickhouse.Store) error {
		return printDemoReport(ctx, network, env, store, out, command)
	})
	stages := []stage.Starter{network.StartHistory, network.StartRouters(network.Routers...), network.StartAttacks(network.Routers...), report}
	if sites != 1 {
		if sites < 1 || sites > len(network.Routers) {
			return usagef("--sites must be from 1 to %d", len(network.Routers))
		}
		mesh, err := network.NewMesh(sites)
		if err != nil {
			return err
		}
		a.source.Sets = append(a.source.Sets, mesh.Settings()...)
		stages = append(mesh.Stages(dir, serveDemoEdge), network.StartAttacks(network.Routers[0]), report, startLinkFailures(mesh, sites, out, command))
	}
	env, err := a.env(cmd)
	if err != nil {
		return err
	}
	return serveAllInOne(cmd.Context(), env, stageNames(), stages...)
}
