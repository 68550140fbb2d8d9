package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/pb"
)

// SetConfig executes the replacement of the config. It returns the config as it
// is after the change, which is nil if the two are equal.
func (s *State) SetConfig(c *pb.Config) (*pb.Config, *pb.Change, error) {
	change := s.replaceConfig(copyConfig(c))
	if change == nil {
		return s.config, nil, nil
	}
	if c.GetRevision() != 0 && c.GetRevision() != s.config.GetRevision() {
		return nil, nil, Refuse(pb.Reason_REASON_CONFLICT, "the config is at revision %d, not %d", s.config.GetRevision(), c.GetRevision())
	}
	return change.GetConfig(), change, nil
}

// replaceConfig takes c over.
func (s *State) replaceConfig(c *pb.Config) *pb.Change {
	if c.Revision = s.config.GetRevision(); proto.Equal(c, s.config) {
		return nil
	}
	c.Revision++
	return &pb.Change{Kind: &pb.Change_Config{Config: c}}
}

// copyConfig leaves out unknown fields, and sorts the names for searching.
func copyConfig(c *pb.Config) *pb.Config {
	sorted := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	out := &pb.Config{
		EpochMillis: c.GetEpochMillis(), SlotPrefix: c.GetSlotPrefix(),
		BannedNames: sorted(c.GetBannedNames()), DrainedNames: sorted(c.GetDrainedNames()),
	}
	for _, r := range c.GetBannedIds() {
		out.BannedIds = append(out.BannedIds, &pb.IdRange{First: r.GetFirst(), Last: r.GetLast()})
	}
	return out
}

// Banned reports whether a node's id or name is banned.
func (s *State) Banned(n *pb.Node) bool {
	return s.banOf(n.GetId()) != nil || s.nameBanned(n.GetRegistration().GetName())
}

// Drained reports whether a node is asked to give up its work.
func (s *State) Drained(n *pb.Node) bool {
	_, found := slices.BinarySearch(s.config.GetDrainedNames(), n.GetRegistration().GetName())
	return found
}

func (s *State) nameBanned(name string) bool {
	_, found := slices.BinarySearch(s.config.GetBannedNames(), name)
	return found
}

func (s *State) banOf(id uint32) *pb.IdRange {
	for _, r := range s.config.GetBannedIds() {
		if r.GetFirst() <= id && id <= r.GetLast() {
			return r
		}
	}
	return nil
}
