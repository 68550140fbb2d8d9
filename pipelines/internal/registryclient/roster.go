package registryclient

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/registry"
)

// Roster is the registry's nodes, with the config that bans or drains some of them.
type Roster struct {
	Nodes  []registry.Node
	Config registry.Config
}

// ReadRoster asks the registry.
func ReadRoster(ctx context.Context, client *registry.Client) (*Roster, error) {
	list, err := client.List(ctx, 0)
	if err != nil {
		return nil, err
	}
	config, _, err := client.Config(ctx)
	return &Roster{list.Nodes, config}, err
}

// State gives a node's state in one word.
func (r *Roster) State(n registry.Node) string {
	switch {
	case slices.Contains(r.Config.BannedNames, n.Name),
		slices.ContainsFunc(r.Config.BannedIDs, func(b registry.IDRange) bool { return b.First <= n.ID && n.ID <= b.Last }):
		return "banned"
	case slices.Contains(r.Config.DrainedNames, n.Name):
		return "drained"
	case n.State == registry.Active && n.Slot == "":
		return "stopped"
	}
	return string(n.State)
}

// Absent returns a node with only a name for each ban or drain that matches no
// listed node, so that none is forgotten.
func (r *Roster) Absent() []registry.Node {
	var nodes []registry.Node
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Config.BannedNames, r.Config.DrainedNames)))) {
		if !slices.ContainsFunc(r.Nodes, func(n registry.Node) bool { return n.Name == name }) {
			nodes = append(nodes, registry.Node{Registration: registry.Registration{Name: name}})
		}
	}
	return nodes
}

// Find returns the node that has a name, or else a slot or an id. Of two with
// one name, it returns the active one.
func (r *Roster) Find(word string) (registry.Node, error) {
	for _, matches := range []func(registry.Node) bool{
		func(n registry.Node) bool { return n.Name == word && n.State == registry.Active },
		func(n registry.Node) bool { return n.Name == word },
		func(n registry.Node) bool { return n.Slot != "" && strings.EqualFold(n.Slot, word) },
		func(n registry.Node) bool { return n.ID != 0 && strconv.Itoa(int(n.ID)) == word },
	} {
		for _, n := range slices.Concat(r.Nodes, r.Absent()) {
			if matches(n) {
				return n, nil
			}
		}
	}
	return registry.Node{}, fmt.Errorf("no node has the name, slot or id %q; `weir nodes` lists them", word)
}
