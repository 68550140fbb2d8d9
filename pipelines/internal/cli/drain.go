package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	registrystage "github.com/weirflow/weir/pipelines/internal/stages/registry"
	"github.com/weirflow/weir/registry"
)

// mark is a change to one of the registry's lists of names.
type mark struct {
	verb, done, short string
	list              func(*registry.Config) *[]string
	add               bool
}

func (a *app) nodesMarkCommands() []*cobra.Command {
	drained := func(c *registry.Config) *[]string { return &c.DrainedNames }
	banned := func(c *registry.Config) *[]string { return &c.BannedNames }
	var commands []*cobra.Command
	for _, m := range []mark{
		{"drain", "is drained", "Hand a worker's partitions to the others, and wait until it has none", drained, true},
		{"undrain", "is not drained", "Let a drained worker take partitions again", drained, false},
		{"ban", "is banned", "Take a node's partitions, end its lease and keep it from registering", banned, true},
		{"unban", "is not banned", "Let a banned node register again", banned, false},
	} {
		cmd := &cobra.Command{
			Use: m.verb + " NODE...", Short: m.short, Args: cobra.MinimumNArgs(1),
			Long: m.short + ".\nNODE is a name, a slot or an id. It holds for the name, across restarts.",
		}
		var wait time.Duration
		if m.verb == "drain" {
			cmd.Flags().DurationVar(&wait, "wait", time.Minute, "how long to wait for the handover; 0 does not wait")
		}
		cmd.RunE = a.withRegistry(func(cmd *cobra.Command, env *stage.Env, client *registry.Client, args []string) error {
			nodes, err := m.apply(cmd, env, client, args)
			if err == nil && wait > 0 {
				err = awaitHandover(cmd.Context(), env, nodes, wait)
			}
			if err != nil {
				return err
			}
			for _, n := range nodes {
				fmt.Fprintf(cmd.OutOrStdout(), "%s %s.\n", n.Name, m.done)
			}
			return nil
		})
		commands = append(commands, cmd)
	}
	return commands
}

// apply marks all of the nodes, or none.
func (m mark) apply(cmd *cobra.Command, env *stage.Env, client *registry.Client, words []string) ([]registry.Node, error) {
	roster, err := readRoster(cmd, env, client)
	if err != nil {
		return nil, err
	}
	nodes := make([]registry.Node, len(words))
	for i, word := range words {
		if nodes[i], err = roster.Find(word); err != nil {
			return nil, err
		}
		if n := nodes[i]; m.verb == "drain" && n.Group != "" && !roles()[n.Group] {
			return nil, fmt.Errorf("%s has the role %s, and only a worker has partitions to hand over", n.Name, n.Group)
		}
	}
	ctx, cancel := registryContext(cmd, env)
	defer cancel()
	return nodes, client.UpdateConfig(ctx, func(c *registry.Config) error {
		names := m.list(c)
		for _, n := range nodes {
			*names = slices.DeleteFunc(*names, func(name string) bool { return name == n.Name })
			if m.add {
				*names = append(*names, n.Name)
			}
		}
		return nil
	})
}

// awaitHandover waits until the nodes have left the workers' group.
func awaitHandover(ctx context.Context, env *stage.Env, nodes []registry.Node, wait time.Duration) error {
	for deadline := time.Now().Add(wait); ; {
		workers, err := registrystage.ReadGroup(ctx, env)
		if i := slices.IndexFunc(nodes, workers.Has); i >= 0 {
			err = fmt.Errorf("%s is still in the workers' group", nodes[i].Name)
		}
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) || !retry.Sleep(ctx, 250*time.Millisecond) {
			return fmt.Errorf("the drain stands, but has not finished: %w", err)
		}
	}
}
