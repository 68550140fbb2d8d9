// Package state is the registry's state machine. It does no I/O and reads no clock.
//
// A transaction has two halves. Its execute half is a method that checks a
// request and returns a change, altering nothing. Apply makes the change, and
// decides nothing, so every copy that applies the same changes is equal.
//
// The messages that a State holds are shared with its clones and with replies.
// They are replaced, never modified.
package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirflow/weir/registry/internal/pb"
)

// The states of a node.
const (
	Active  = pb.NodeState_NODE_STATE_ACTIVE
	Expired = pb.NodeState_NODE_STATE_EXPIRED
	Removed = pb.NodeState_NODE_STATE_REMOVED
)

// State is one copy of the registry. It is not safe for concurrent use.
type State struct {
	version  uint64
	epoch    *pb.Epoch // id 0 until the first load
	config   *pb.Config
	settings *pb.Settings
	history  []*pb.Settings      // before those, oldest first
	nodes    map[uint32]*pb.Node // tombstones too, so the id range bounds it

	// The rest is derived.
	names   map[string]uint32 // of active nodes
	slots   map[string]*slots // by group
	lowID   uint32            // no id below it is free
	changes []stamp           // in version order
}

// New returns the state before the first change.
func New() *State { return Restore(&pb.Snapshot{}) }

// Restore returns the state that a snapshot holds.
func Restore(snap *pb.Snapshot) *State {
	s := &State{
		version:  snap.GetVersion(),
		epoch:    cmp.Or(snap.GetEpoch(), &pb.Epoch{}),
		config:   cmp.Or(snap.GetConfig(), &pb.Config{}),
		settings: cmp.Or(snap.GetSettings(), &pb.Settings{}),
		history:  snap.GetHistory(),
		nodes:    make(map[uint32]*pb.Node, len(snap.GetNodes())),
		names:    map[string]uint32{},
		slots:    map[string]*slots{},
	}
	for _, n := range snap.GetNodes() {
		s.put(n)
	}
	s.rebuildChanges()
	return s
}

// Snapshot returns all that Restore needs. Its nodes are in no order.
func (s *State) Snapshot() *pb.Snapshot {
	nodes := slices.AppendSeq(make([]*pb.Node, 0, len(s.nodes)), maps.Values(s.nodes))
	return &pb.Snapshot{Version: s.version, Epoch: s.epoch, Config: s.config, Settings: s.settings, History: s.history, Nodes: nodes}
}

// Clone returns a copy that changes apart from s.
func (s *State) Clone() *State { return Restore(s.Snapshot()) }

// Version counts the changes to epochs and nodes.
func (s *State) Version() uint64 { return s.version }

// Epoch returns the current epoch.
func (s *State) Epoch() *pb.Epoch { return s.epoch }

// Config returns the registry's config.
func (s *State) Config() *pb.Config { return s.config }

// Settings returns the newest pushed settings.
func (s *State) Settings() *pb.Settings { return s.settings }

// Apply makes a change.
func (s *State) Apply(c *pb.Change) {
	switch kind := c.GetKind().(type) {
	case *pb.Change_Node:
		s.version = kind.Node.GetVersion()
		s.put(kind.Node)
		s.noteChange(kind.Node)
	case *pb.Change_Epoch:
		s.applyEpoch(kind.Epoch)
	case *pb.Change_Config:
		s.config, s.lowID = kind.Config, 0
	case *pb.Change_Settings:
		s.applySettings(kind.Settings)
	}
}

// put replaces the node that has n's id, in the indexes too.
func (s *State) put(n *pb.Node) {
	old := s.nodes[n.GetId()]
	s.nodes[n.GetId()] = n
	if old.GetState() == Active {
		delete(s.names, old.GetRegistration().GetName())
	}
	if n.GetState() == Active {
		s.names[n.GetRegistration().GetName()] = n.GetId()
	}
	if n.GetState() == Removed {
		s.lowID = min(s.lowID, n.GetId())
	}
	if sameSlot(old, n) {
		return
	}
	if old.GetSlot() != nil {
		s.slotsOf(old.GetRegistration().GetGroup()).free(old.GetSlot().GetIndex())
	}
	if n.GetSlot() != nil {
		s.slotsOf(n.GetRegistration().GetGroup()).take(n.GetSlot().GetIndex())
	}
}

func sameSlot(a, b *pb.Node) bool {
	return a.GetSlot() != nil && b.GetSlot() != nil && a.GetSlot().GetIndex() == b.GetSlot().GetIndex() &&
		a.GetRegistration().GetGroup() == b.GetRegistration().GetGroup()
}

// edit returns a copy of n to modify, stamped with a version.
func edit(n *pb.Node, version uint64) *pb.Node {
	return &pb.Node{
		Id: n.GetId(), Generation: n.GetGeneration(), Version: version, State: n.GetState(),
		Registration: n.GetRegistration(), Slot: n.GetSlot(), Subscription: n.GetSubscription(),
		Deadline: n.GetDeadline(), LastEpoch: n.GetLastEpoch(), Leases: n.GetLeases(),
	}
}

func nodeChange(n *pb.Node) *pb.Change { return &pb.Change{Kind: &pb.Change_Node{Node: n}} }
