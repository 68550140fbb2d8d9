package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
)

// listEdit is a change to one of the registry's lists of names.
type listEdit struct {
	verb, done, short string
	list              func(*registry.Config) *[]string
	add               bool
}

func (a *app) nodesEditCommands() []*cobra.Command {
	drained := func(c *registry.Config) *[]string { return &c.DrainedNames }
	banned := func(c *registry.Config) *[]string { return &c.BannedNames }
	var commands []*cobra.Command
	for _, edit := range []listEdit{
		{"drain", "is drained", "Hand a worker's partitions to the others, and wait until it has none", drained, true},
		{"undrain", "is not drained", "Let a drained worker take partitions again", drained, false},
		{"ban", "is banned", "Remove a node and take its partitions away, until it is unbanned", banned, true},
		{"unban", "is not banned", "Let a banned node register again", banned, false},
	} {
		cmd := &cobra.Command{
			Use: edit.verb + " NODE...", Short: edit.short, Args: cobra.MinimumNArgs(1),
			Long: edit.short + ".\nNODE is a name, a slot or an id. The change applies to the node's name, so it outlasts restarts. Only an admin may do this.",
		}
		var wait time.Duration
		if edit.verb == "drain" {
			cmd.Flags().DurationVar(&wait, "wait", time.Minute, "how long to wait for the handover; 0 does not wait")
		}
		cmd.RunE = a.withRegistry(func(cmd *cobra.Command, env *stage.Env, client *registry.Client, args []string) error {
			nodes, err := edit.apply(cmd, env, client, args)
			if err == nil && wait > 0 {
				err = awaitHandover(cmd.Context(), env, nodes, wait)
			}
			if err != nil {
				return err
			}
			for _, n := range nodes {
				fmt.Fprintf(cmd.OutOrStdout(), "%s %s.\n", n.Name, edit.done)
				if edit.add && registryclient.AtEdge(n) {
					fmt.Fprintf(cmd.ErrOrStderr(), "That only ends its registration here. To stop its work, ban it at the site %s.\n", n.Site)
				}
			}
			return nil
		})
		commands = append(commands, cmd)
	}
	return commands
}

// apply changes the list for all of the nodes, or for none.
func (edit listEdit) apply(cmd *cobra.Command, env *stage.Env, client *registry.Client, words []string) ([]registry.Node, error) {
	roster, err := readRoster(cmd, env, client)
	if err != nil {
		return nil, err
	}
	nodes := make([]registry.Node, len(words))
	for i, word := range words {
		if nodes[i], err = roster.Find(word); err != nil {
			return nil, err
		}
		if n := nodes[i]; edit.verb == "drain" && registryclient.AtEdge(n) {
			return nil, fmt.Errorf("%s has its partitions at the site %s; drain it there", n.Name, n.Site)
		} else if edit.verb == "drain" && n.Group != "" && !roles()[n.Group] {
			return nil, fmt.Errorf("%s has the role %s, and only a worker has partitions to hand over", n.Name, n.Group)
		}
	}
	ctx, cancel := registryContext(cmd, env)
	defer cancel()
	return nodes, client.UpdateConfig(ctx, func(c *registry.Config) error {
		names := edit.list(c)
		for _, n := range nodes {
			*names = slices.DeleteFunc(*names, func(name string) bool { return name == n.Name })
			if edit.add {
				*names = append(*names, n.Name)
			}
		}
		return nil
	})
}

// awaitHandover waits until the nodes have left the workers' group.
func awaitHandover(ctx context.Context, env *stage.Env, nodes []registry.Node, wait time.Duration) error {
	for deadline := time.Now().Add(wait); ; {
		workers, err := registryclient.ReadGroup(ctx, env.Kafka, env.Config.Worker.Group)
		if i := slices.IndexFunc(nodes, workers.Has); i >= 0 {
			err = fmt.Errorf("%s is still in the workers' group", nodes[i].Name)
		}
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) || !retry.Sleep(ctx, 250*time.Millisecond) {
			return fmt.Errorf("drain requested, but the handover timed out: %w; run `weir nodes` to follow it", err)
		}
	}
}
