package state

import (
	"cmp"
	"slices"
	"sort"

	"github.com/weirflow/weir/registry/internal/pb"
)

// stamp says that a node changed. It is stale once the node has changed again.
type stamp struct {
	version uint64
	id      uint32
}

func (s *State) noteChange(n *pb.Node) {
	s.changes = append(s.changes, stamp{n.GetVersion(), n.GetId()})
	if len(s.changes) > 2*len(s.nodes)+1024 { // a busy epoch must not grow it without bound
		s.changes = slices.DeleteFunc(s.changes, func(c stamp) bool { return s.nodes[c.id].GetVersion() != c.version })
	}
}

// rebuildChanges leaves one stamp for each id.
func (s *State) rebuildChanges() {
	s.changes = s.changes[:0]
	for id, n := range s.nodes {
		s.changes = append(s.changes, stamp{n.GetVersion(), id})
	}
	slices.SortFunc(s.changes, func(a, b stamp) int { return cmp.Or(cmp.Compare(a.version, b.version), cmp.Compare(a.id, b.id)) })
}

// Resolve returns an active node whose deadline is still ahead.
func (s *State) Resolve(id uint32, now int64) (*pb.Node, error) {
	n := s.nodes[id]
	if n.GetState() != Active || !n.GetRegistration().GetFixed() && n.GetDeadline() <= now {
		return nil, notActive(id)
	}
	return n, nil
}

// ActiveCount returns the number of active nodes.
func (s *State) ActiveCount() int { return len(s.names) }

// Nodes returns the active and expired nodes, by id.
func (s *State) Nodes() []*pb.Node {
	nodes := make([]*pb.Node, 0, len(s.nodes))
	for _, n := range s.nodes {
		if n.GetState() != Removed {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, func(a, b *pb.Node) int { return cmp.Compare(a.Id, b.Id) })
	return nodes
}

// Since returns what changed after a version, or every node if the caller has
// none or claims one that does not exist.
func (s *State) Since(version uint64) *pb.Delta {
	d := &pb.Delta{Epoch: s.epoch, Version: s.version, Full: version == 0 || version > s.version}
	if d.Full {
		d.Nodes = s.Nodes()
		return d
	}
	first := sort.Search(len(s.changes), func(i int) bool { return s.changes[i].version > version })
	for _, c := range s.changes[first:] {
		if n := s.nodes[c.id]; n.GetVersion() == c.version {
			d.Nodes = append(d.Nodes, n)
		}
	}
	return d
}

// Expired returns the nodes whose lease has ended, and that still hold their id.
func (s *State) Expired() []*pb.Node {
	var nodes []*pb.Node
	for _, n := range s.nodes {
		if n.GetState() == Expired {
			nodes = append(nodes, n)
		}
	}
	return nodes
}
