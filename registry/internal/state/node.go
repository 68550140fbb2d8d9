package state

import (
	"cmp"

	"github.com/weirflow/weir/registry/internal/pb"
)

// Register executes a registration. It returns the node as it is after the
// change, which is nil if there is nothing to do. Attached says whether the
// process that holds a node is known to be alive.
func (s *State) Register(req *pb.RegisterRequest, l *Limits, attached func(*pb.Node) bool) (*pb.Node, *pb.Change, error) {
	r := req.GetRegistration()
	var old *pb.Node
	if id, known := s.names[r.GetName()]; known {
		old = s.nodes[id]
	}
	if s.nameBanned(r.GetName()) || old != nil && s.Banned(old) {
		return nil, nil, banned(r.GetName())
	}
	if old == nil {
		return s.add(r, l)
	}
	was := old.GetRegistration()
	successor := r.GetInstance() != was.GetInstance()
	if successor && (req.GetRejoin() || attached(old)) {
		return nil, nil, Refuse(pb.Reason_REASON_NAME_IN_USE, "another live process, on host %q at %q, has the node name %q",
			was.GetHost(), was.GetAddress(), was.GetName())
	}
	merged, err := merge(was, r, successor)
	if err != nil {
		return nil, nil, err
	}

	n := edit(old, s.version+1)
	n.Registration = merged
	if successor {
		n.Generation, n.Subscription = n.Version, nil
	}
	if old.GetSlot() == nil || merged.GetGroup() != was.GetGroup() {
		n.Generation, n.Slot = n.Version, s.freeSlot(merged.GetGroup())
	}
	if !s.renew(n) && n.Generation == old.GetGeneration() && sameRegistration(merged, was) {
		return old, nil, nil
	}
	return n, nodeChange(n), nil
}

func (s *State) add(r *pb.Registration, l *Limits) (*pb.Node, *pb.Change, error) {
	id, ok := s.freeID(l)
	if !ok {
		return nil, nil, Refuse(pb.Reason_REASON_NO_FREE_ID, "every node id up to %d is held or banned", l.LastID)
	}
	version := s.version + 1
	n := &pb.Node{
		Id: id, Generation: version, Version: version, State: Active,
		Registration: copyRegistration(r), Slot: s.freeSlot(r.GetGroup()),
	}
	s.renew(n)
	return n, nodeChange(n), nil
}

// merge returns the registration to store for a known name. A new process may have another
// host or site, but the same process may not.
func merge(was, r *pb.Registration, successor bool) (*pb.Registration, error) {
	merged := copyRegistration(r)
	merged.Fixed = merged.Fixed || was.GetFixed()
	if successor {
		return merged, nil
	}
	merged.Site = cmp.Or(merged.Site, was.GetSite())
	if was.GetSite() != "" && merged.Site != was.GetSite() {
		return nil, invalid("node %q is at site %q, not %q", was.GetName(), was.GetSite(), merged.Site)
	}
	if merged.Host != was.GetHost() {
		return nil, invalid("node %q is on host %q, not %q", was.GetName(), was.GetHost(), merged.Host)
	}
	return merged, nil
}

// copyRegistration leaves out unknown fields, whose size nothing has checked.
func copyRegistration(r *pb.Registration) *pb.Registration {
	return &pb.Registration{
		Name: r.GetName(), Instance: r.GetInstance(), Group: r.GetGroup(), Host: r.GetHost(),
		Address: r.GetAddress(), Site: r.GetSite(), Build: r.GetBuild(), Fixed: r.GetFixed(),
	}
}

// sameRegistration compares what one process in one group may change.
func sameRegistration(a, b *pb.Registration) bool {
	return a.Address == b.Address && a.Site == b.Site && a.Build == b.Build && a.Fixed == b.Fixed
}

// renew extends n's lease to the end of the next epoch, and reports whether that changed it.
func (s *State) renew(n *pb.Node) bool {
	if n.GetRegistration().GetFixed() {
		n.Deadline, n.LastEpoch = 0, 0
		return false
	}
	if n.LastEpoch > s.epoch.GetId() {
		return false
	}
	n.Deadline, n.LastEpoch = s.epoch.GetNextEnd(), s.epoch.GetId()+1
	n.Leases++
	return true
}

// Held returns the active node that a grant names.
func (s *State) Held(g *pb.Grant) (*pb.Node, error) {
	n := s.nodes[g.GetId()]
	if n.GetState() != Active {
		return nil, notActive(g.GetId())
	}
	if n.GetGeneration() != g.GetGeneration() {
		return nil, Refuse(pb.Reason_REASON_NOT_FOUND, "node %d has generation %d, not %d", n.GetId(), n.GetGeneration(), g.GetGeneration())
	}
	return n, nil
}

// Extend executes the renewal of a lease. Its results are as for Register.
func (s *State) Extend(g *pb.Grant) (*pb.Node, *pb.Change, error) {
	old, err := s.Held(g)
	if err != nil {
		return nil, nil, err
	}
	if s.Banned(old) {
		return nil, nil, banned(old.GetRegistration().GetName())
	}
	if n := edit(old, s.version+1); s.renew(n) {
		return n, nodeChange(n), nil
	}
	return old, nil, nil
}

// Shutdown executes a graceful shutdown, which frees only the slot.
func (s *State) Shutdown(g *pb.Grant) (*pb.Change, error) {
	old, err := s.Held(g)
	if err != nil || old.GetSlot() == nil {
		return nil, err
	}
	n := edit(old, s.version+1)
	n.Slot = nil
	return nodeChange(n), nil
}

// UpdateSubscription executes a node's report of the settings that it runs.
// One from an obsolete grant is ignored.
func (s *State) UpdateSubscription(g *pb.Grant, sub *pb.Subscription) *pb.Change {
	old, err := s.Held(g)
	was := old.GetSubscription()
	if err != nil || was.GetVersion() == sub.GetVersion() && was.GetError() == sub.GetError() {
		return nil
	}
	n := edit(old, s.version+1)
	n.Subscription = &pb.Subscription{Version: sub.GetVersion(), Error: sub.GetError()}
	return nodeChange(n)
}

// Agrees reports whether two copies would treat a request about one node alike.
func (s *State) Agrees(other *State, id uint32) bool {
	return s.nodes[id].GetVersion() == other.nodes[id].GetVersion() &&
		s.epoch.GetId() == other.epoch.GetId() && s.config.GetRevision() == other.config.GetRevision()
}

func notActive(id uint32) error {
	return Refuse(pb.Reason_REASON_NOT_FOUND, "node %d is not active", id)
}

func banned(name string) error { return Refuse(pb.Reason_REASON_BANNED, "node %q is banned", name) }
