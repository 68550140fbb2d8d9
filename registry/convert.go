package registry

import (
	"time"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

var states = map[pb.NodeState]State{state.Active: Active, state.Expired: Expired, state.Removed: Removed}

func (r *Registration) wire() *pb.Registration {
	return &pb.Registration{
		Name: r.Name, Instance: r.Instance, Group: r.Group, Host: r.Host,
		Address: r.Address, Site: r.Site, Build: r.Build, Fixed: r.Fixed,
	}
}

func (n *Node) grant() *pb.Grant { return &pb.Grant{Id: n.ID, Generation: n.Generation} }

func nodeOf(n *pb.Node) Node {
	r := n.GetRegistration()
	return Node{
		Registration: Registration{
			Name: r.GetName(), Instance: r.GetInstance(), Group: r.GetGroup(), Host: r.GetHost(),
			Address: r.GetAddress(), Site: r.GetSite(), Build: r.GetBuild(), Fixed: r.GetFixed(),
		},
		ID: n.GetId(), Generation: n.GetGeneration(), State: states[n.GetState()],
		Slot: n.GetSlot().GetName(), Deadline: timeOf(n.GetDeadline()),
		SettingsVersion: n.GetSubscription().GetVersion(), SettingsError: n.GetSubscription().GetError(),
	}
}

func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

func deltaOf(d *pb.Delta) Delta {
	e := d.GetEpoch()
	out := Delta{
		Epoch:   Epoch{ID: e.GetId(), Start: timeOf(e.GetStart()), End: timeOf(e.GetEnd()), NextEnd: timeOf(e.GetNextEnd())},
		Version: d.GetVersion(), Full: d.GetFull(), Nodes: make([]Node, len(d.GetNodes())),
	}
	for i, n := range d.GetNodes() {
		out.Nodes[i] = nodeOf(n)
	}
	return out
}

func settingsOf(s *pb.Settings) Settings {
	from := s.GetSource()
	return Settings{
		Version: s.GetVersion(), Document: s.GetDocument(), Time: timeOf(s.GetTime()),
		Source: Source{Author: from.GetAuthor(), Restores: from.GetRestores(), Upstream: from.GetUpstream()},
	}
}

func configOf(c *pb.Config) Config {
	out := Config{
		Epoch: time.Duration(c.GetEpochMillis()) * time.Millisecond, SlotPrefix: c.GetSlotPrefix(),
		BannedNames: c.GetBannedNames(), DrainedNames: c.GetDrainedNames(),
	}
	for _, r := range c.GetBannedIds() {
		out.BannedIDs = append(out.BannedIDs, IDRange{r.GetFirst(), r.GetLast()})
	}
	return out
}

func (c *Config) wire(revision uint64) *pb.Config {
	out := &pb.Config{
		Revision: revision, EpochMillis: c.Epoch.Milliseconds(), SlotPrefix: c.SlotPrefix,
		BannedNames: c.BannedNames, DrainedNames: c.DrainedNames,
	}
	for _, r := range c.BannedIDs {
		out.BannedIds = append(out.BannedIds, &pb.IdRange{First: r.First, Last: r.Last})
	}
	return out
}
