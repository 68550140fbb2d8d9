package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
	"github.com/weirflow/weir/registry"
)

func (a *app) nodesCommand() *cobra.Command {
	nodes := a.nodesListCommand("nodes", "List, drain, ban or watch the registered processes")
	nodes.AddCommand(a.nodesListCommand("list", "List the nodes, with their partitions, lag and config version"), a.nodesWatchCommand())
	nodes.AddCommand(a.nodesEditCommands()...)
	return nodes
}

func (a *app) nodesListCommand(use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withRegistry(func(cmd *cobra.Command, env *stage.Env, client *registry.Client, _ []string) error {
		roster, err := readRoster(cmd, env, client)
		if err != nil {
			return err
		}
		workers, lags, err := readWorkers(cmd.Context(), env)
		if err != nil {
			env.Log.Warn("cannot read the workers' partitions or lag from Kafka, so they are left empty", "error", err)
		}
		w := output.New(cmd.OutOrStdout(), *format,
			"id", "name", "role", "slot", "state", "partitions", "lag", "config", "site", "host", "address", "version", "lease")
		for _, n := range slices.Concat(roster.Nodes, roster.Absent()) {
			var partitions, lag any
			switch {
			case registryclient.AtEdge(n): // they are in its own site's Kafka
			case err == nil:
				partitions, lag = workers.Assignment(n, lags)
			case workers != nil: // only the lag is unknown
				partitions, _ = workers.Assignment(n, nil)
			}
			role, slot := registryclient.RoleAndSlot(n)
			_ = w.Row(n.ID, n.Name, role, slot, roster.State(n), partitions, lag, n.SettingsVersion,
				n.Site, n.Host, n.Address, n.Build, leaseOf(n))
			if n.SettingsError != "" {
				env.Log.Warn("a node does not run the pushed settings", "node", n.Name, "error", n.SettingsError)
			}
		}
		return w.Close()
	})
	return cmd
}

// readWorkers returns the workers' group and each partition's lag, as far as they are known.
func readWorkers(ctx context.Context, env *stage.Env) (registryclient.Group, []status.Partition, error) {
	workers, err := registryclient.ReadGroup(ctx, env.Kafka, env.Config.Worker.Group)
	if err != nil || len(workers) == 0 {
		return nil, nil, err
	}
	overview, err := statusreport.Overview(ctx, env.Kafka, env.Config)
	if reason := overview.WhyUnknown("partitions"); reason != "" {
		err = errors.New(reason)
	}
	return workers, overview.Partitions, err
}

func readRoster(cmd *cobra.Command, env *stage.Env, client *registry.Client) (*registryclient.Roster, error) {
	ctx, cancel := registryContext(cmd, env)
	defer cancel()
	return registryclient.ReadRoster(ctx, client)
}

// leaseOf gives the end of a node's lease, which a table shows as the time left.
func leaseOf(n registry.Node) output.Shown {
	if n.Deadline.IsZero() {
		return output.Shown{Value: ""}
	}
	return output.Shown{Value: n.Deadline.UTC(), Text: max(0, time.Until(n.Deadline)).Round(time.Second).String()}
}

func (a *app) nodesWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print each node, and then each change, until interrupted",
		Long:  "Print each node, and then a line when one joins, restarts, stops, expires, is removed or applies new settings.",
		Args:  cobra.NoArgs,
	}
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withRegistry(func(cmd *cobra.Command, env *stage.Env, client *registry.Client, _ []string) error {
		if _, err := readRoster(cmd, env, client); err != nil { // a watch alone would wait in silence
			return err
		}
		w := output.New(cmd.OutOrStdout(), *format, "time", "event", "id", "name", "role", "slot", "config")
		tracker := registryclient.Tracker{}
		err := client.Watch(cmd.Context(), 0, func(d registry.Delta) error {
			for _, e := range tracker.Events(d) {
				// A table cannot widen the lines that it has printed, so leave room for the longest event.
				what := output.Shown{Value: e.What, Text: fmt.Sprintf("%-14s", e.What)}
				role, slot := registryclient.RoleAndSlot(e.Node)
				_ = w.Row(time.Now().UTC().Truncate(time.Second), what, e.Node.ID, e.Node.Name, role, slot, e.Node.SettingsVersion)
			}
			return w.Close() // it only flushes
		})
		if cmd.Context().Err() != nil {
			return nil
		}
		return fmt.Errorf("the watch of the registry has ended: %w", err)
	})
	return cmd
}
