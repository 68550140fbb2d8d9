package routing

import (
	"cmp"
	"slices"
)

// Node is a reachable node.
type Node struct {
	ID       string
	Version  Version // of its links
	Forwards bool
	Known    bool // its adverts have arrived; a new neighbour's may not have
	Links    []string
	Path     []string // the best one, from the first hop to the node itself
	Interests
}

// View is the mesh as one node sees it at one moment. It never changes.
type View struct {
	Self  string
	Nodes map[string]*Node // the node itself included
	Order []string         // nearest first, starting with Self
}

// walk visits each node that start can reach without passing through avoid, by
// its best path: the shortest, then the first by ids. Links are sorted, so a
// breadth-first search finds exactly that path, and the paths form a tree.
func walk(start, avoid string, node func(string) *Node, visit func(*Node, []string)) (order []string) {
	paths := map[string][]string{avoid: nil, start: nil}
	order = []string{start}
	for i := 0; i < len(order); i++ {
		n, path := node(order[i]), paths[order[i]]
		if n == nil {
			continue
		}
		visit(n, path)
		if i > 0 && !n.Forwards || len(path) == MaxHops {
			continue
		}
		for _, next := range n.Links {
			if _, seen := paths[next]; !seen {
				paths[next] = append(slices.Clip(path), next)
				order = append(order, next)
			}
		}
	}
	return order
}

// Paths lists, for each node that from can reach, the best path by way of each
// of from's neighbours. The one in use is first; the rest are its fallbacks.
func (v *View) Paths(from string) map[string][][]string {
	paths := map[string][][]string{}
	start := v.Nodes[from]
	if start == nil {
		return paths
	}
	for _, first := range start.Links {
		walk(first, from, func(id string) *Node { return v.Nodes[id] }, func(n *Node, rest []string) {
			if len(rest) == 0 || v.Nodes[first].Forwards && len(rest) < MaxHops {
				paths[n.ID] = append(paths[n.ID], slices.Concat([]string{first}, rest))
			}
		})
	}
	for _, list := range paths {
		slices.SortFunc(list, func(a, b []string) int { return cmp.Or(len(a)-len(b), slices.Compare(a, b)) })
	}
	return paths
}

// Subscribers lists the other nodes whose filter matches the topic.
func (v *View) Subscribers(topic string) []string {
	var ids []string
	for _, id := range v.Order[1:] {
		if v.Nodes[id].Filter.Matches(topic) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Tree is the part of a message's route that starts at one hop.
type Tree struct {
	ID       string
	Receiver bool
	Children []*Tree // sorted by id
}

// Trees merges the best paths to the receivers into one tree for each first
// hop. It leaves out those that have no path.
func (v *View) Trees(receivers []string) []*Tree {
	root := &Tree{}
	for _, id := range receivers {
		n := v.Nodes[id]
		if n == nil {
			continue
		}
		at := root
		for _, hop := range n.Path {
			i, found := slices.BinarySearchFunc(at.Children, hop, func(t *Tree, id string) int { return cmp.Compare(t.ID, id) })
			if !found {
				at.Children = slices.Insert(at.Children, i, &Tree{ID: hop})
			}
			at = at.Children[i]
		}
		at.Receiver = true
	}
	return root.Children
}
