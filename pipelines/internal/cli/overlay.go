package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
)

func (a *app) overlayCommand() *cobra.Command {
	return group("overlay", "Inspect the relays that link your sites, and manage their certificates",
		a.peersCommand(), a.pathsCommand(), a.eventsCommand(), a.pubCommand(), a.subCommand(), certsCommand(), revokeCommand())
}

// visitor is a command that joins the mesh as a leaf while it runs.
type visitor struct {
	*relay.Visit
	timeout time.Duration
	onEvent func(overlay.Event)
}

// visiting gives a command the --timeout flag, and runs its body inside the mesh.
func (a *app) visiting(v *visitor, cmd *cobra.Command, run func(cmd *cobra.Command, args []string) error) *cobra.Command {
	addTimeoutFlag(cmd, &v.timeout)
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) (err error) {
		if v.Visit, err = joinMesh(cmd, env, v.timeout, v.onEvent); err != nil {
			return err
		}
		defer v.Close()
		return run(cmd, args)
	})
	return cmd
}

func (a *app) peersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "peers", Short: "List the relays of the mesh, with their links and topics", Args: cobra.NoArgs}
	format, v := output.Flag(cmd.Flags()), &visitor{}
	return a.visiting(v, cmd, func(cmd *cobra.Command, _ []string) error {
		nodes := slices.DeleteFunc(v.Nodes(), func(n overlay.NodeInfo) bool { return relay.IsVisitor(n.ID) })
		slices.SortFunc(nodes, func(a, b overlay.NodeInfo) int { return strings.Compare(a.ID, b.ID) })
		w := output.New(cmd.OutOrStdout(), *format, "node", "peers", "forwards", "exports", "imports", "site")
		for _, n := range nodes {
			peers := slices.DeleteFunc(n.Peers, relay.IsVisitor)
			_ = w.Row(n.ID, joined(peers, " "), !n.Leaf, joined(relay.Exports(n), " "), joined(relay.Imports(n), " "), n.Site)
		}
		return w.Close()
	})
}

func (a *app) pathsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "paths", Short: "List a relay's paths to every other relay, with the path in use first", Args: cobra.NoArgs}
	from := cmd.Flags().String("from", "", "show this `node`'s paths, in place of the local relay's")
	format, v := output.Flag(cmd.Flags()), &visitor{}
	return a.visiting(v, cmd, func(cmd *cobra.Command, _ []string) error {
		start := cmp.Or(*from, v.Home)
		if !slices.ContainsFunc(v.Nodes(), func(n overlay.NodeInfo) bool { return n.ID == start }) {
			return fmt.Errorf("no reachable node is called %q; `weir overlay peers` lists them", start)
		}
		table := v.Paths(start)
		maps.DeleteFunc(table, func(id string, _ []overlay.Path) bool { return relay.IsVisitor(id) })
		w := output.New(cmd.OutOrStdout(), *format, "from", "to", "active", "hops", "path", "clocks")
		for _, to := range slices.Sorted(maps.Keys(table)) {
			for i, path := range table[to] {
				_ = w.Row(start, to, i == 0, len(path.Hops), joined(path.Hops, " > "), path.Clocks)
			}
		}
		return w.Close()
	})
}

// nodeEvent is an event and the node that had it.
type nodeEvent struct {
	at string
	overlay.Event
}

func (a *app) eventsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "events", Short: "Print the reachable nodes, then each relay's events as they happen", Args: cobra.NoArgs}
	events := make(chan nodeEvent, 1<<16)
	see := func(s nodeEvent) {
		select {
		case events <- s:
		default: // nobody reads the output, and waiting would stall the link
		}
	}
	format, v := output.Flag(cmd.Flags()), &visitor{onEvent: func(e overlay.Event) { see(nodeEvent{"here", e}) }}
	return a.visiting(v, cmd, func(cmd *cobra.Command, _ []string) error {
		_, err := v.Subscribe(relay.EventsTopic, func(m overlay.Message) {
			if s := (nodeEvent{at: m.Source}); json.Unmarshal(m.Payload, &s.Event) == nil && s.Node != v.ID() {
				see(s)
			}
		})
		w := output.New(cmd.OutOrStdout(), *format, "time", "at", "event", "node", "reason")
		for err == nil {
			select {
			case <-cmd.Context().Done():
				return w.Close()
			case s := <-events:
				if err = w.Row(s.Time.Truncate(time.Millisecond), s.at, string(s.Kind), s.Node, s.Reason); len(events) == 0 {
					err = w.Close() // which only flushes
				}
			}
		}
		return err
	})
}

// addTimeoutFlag gives a command that joins the mesh its --timeout.
func addTimeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", 10*time.Second, "how long to wait for a relay, and then for the node that is to answer")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *timeout <= 0 {
			return usagef("--timeout must be more than 0")
		}
		return nil
	}
}

// joinMesh is relay.Join for a command, which counts settings without a mesh as wrong use.
func joinMesh(cmd *cobra.Command, env *stage.Env, wait time.Duration, onEvent func(overlay.Event)) (*relay.Visit, error) {
	visit, err := relay.Join(cmd.Context(), env.Config, wait, onEvent)
	if errors.Is(err, relay.ErrNoMesh) {
		return nil, usageError{err}
	}
	return visit, err
}
