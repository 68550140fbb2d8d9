package state

import "github.com/weirflow/weir/registry/internal/pb"

// Load executes what a new leader does before it serves: it starts epoch 1 or
// rolls over the epochs missed, extends the leases that nobody could renew, and
// brings the state within its own limits. Unlike the other transactions it
// applies its changes to s, since each depends on the one before.
func (s *State) Load(now int64, l *Limits) []*pb.Change {
	var changes []*pb.Change
	apply := func(c *pb.Change) {
		if c != nil {
			s.Apply(c)
			changes = append(changes, c)
		}
	}
	config := copyConfig(s.config)
	config.EpochMillis = l.EpochMillis
	apply(s.replaceConfig(config))

	if s.epoch.GetId() == 0 {
		apply(epochChange(&pb.Epoch{Id: 1, Start: now, End: now + l.EpochMillis, NextEnd: now + 2*l.EpochMillis, Version: 1}, 1, false))
		return changes
	}
	apply(s.Resume(now, l))
	for _, n := range s.Nodes() {
		if n.GetId() > l.LastID {
			apply(nodeChange(tombstone(n.GetId(), s.version+1)))
		}
	}
	return changes
}

// Resume is Advance after a time in which nobody could renew. It extends every
// active lease first, unless the limits say not to.
func (s *State) Resume(now int64, l *Limits) *pb.Change {
	if l.StrictLeases {
		return s.Advance(now)
	}
	epoch := s.epochAt(now)
	return epochChange(epoch, max(epoch.GetVersion(), s.version+1), true)
}

// Advance executes the change to the epoch that holds now, if this one has ended.
func (s *State) Advance(now int64) *pb.Change {
	epoch := s.epochAt(now)
	if epoch == s.epoch {
		return nil
	}
	return epochChange(epoch, epoch.GetVersion(), false)
}

// epochAt returns the epoch that holds now. The ends of this epoch and the next
// are promised already; later ones follow the config.
func (s *State) epochAt(now int64) *pb.Epoch {
	e, length := s.epoch, s.config.GetEpochMillis()
	if now < e.GetEnd() {
		return e
	}
	steps, start, end := int64(1), e.GetEnd(), e.GetNextEnd()
	if now >= end {
		whole := (now - end) / length
		steps, start = whole+2, end+whole*length
		end = start + length
	}
	return &pb.Epoch{Id: e.GetId() + uint64(steps), Start: start, End: end, NextEnd: end + length, Version: s.version + uint64(steps)}
}

func epochChange(e *pb.Epoch, version uint64, extend bool) *pb.Change {
	return &pb.Change{Kind: &pb.Change_Epoch{Epoch: &pb.EpochChange{Epoch: e, Version: version, Extend: extend}}}
}

// applyEpoch works out from the leases which nodes expire or are removed, so that the change
// stays small however many nodes it affects.
func (s *State) applyEpoch(c *pb.EpochChange) {
	s.epoch, s.version = c.GetEpoch(), c.GetVersion()
	for id, old := range s.nodes {
		if old.GetState() == Removed || old.GetRegistration().GetFixed() {
			continue
		}
		switch age := int64(s.epoch.GetId() - old.GetLastEpoch()); {
		case c.GetExtend() && old.GetState() == Active && !s.Banned(old):
			if n := edit(old, s.version); s.renew(n) {
				s.put(n)
			}
		case age > 1:
			s.put(tombstone(id, s.version))
		case age == 1 && old.GetState() == Active:
			n := edit(old, s.version)
			n.State = Expired
			s.put(n)
		}
	}
	s.rebuildChanges()
}

func tombstone(id uint32, version uint64) *pb.Node {
	return &pb.Node{Id: id, Version: version, State: Removed}
}
