package state

import (
	"cmp"
	"strconv"

	"github.com/weirflow/weir/registry/internal/pb"
)

// Limits are a server's own settings. They are not stored, and must not change
// between calls on one State.
type Limits struct {
	Groups          []string
	FirstID, LastID uint32
	EpochMillis     int64 // replaces the config's at load
	StrictLeases    bool  // leases are not extended at load, so that tests can follow them through an outage
}

// freeID returns the lowest id that may be granted. The scan resumes where the
// last one stopped, so a run of registrations takes constant time for each.
func (s *State) freeID(l *Limits) (uint32, bool) {
	id := uint64(max(s.lowID, l.FirstID))
	for id <= uint64(l.LastID) {
		s.lowID = uint32(id)
		if ban := s.banOf(s.lowID); ban != nil {
			id = uint64(ban.GetLast()) + 1
		} else if n := s.nodes[s.lowID]; n != nil && n.GetState() != Removed {
			id++
		} else {
			return s.lowID, true
		}
	}
	return 0, false
}

// slots is the set of slots that a group's nodes hold.
type slots struct {
	held map[uint32]bool
	low  uint32 // no slot below it is free
}

func (p *slots) take(index uint32) { p.held[index] = true }

func (p *slots) free(index uint32) {
	delete(p.held, index)
	p.low = min(p.low, index)
}

func (s *State) slotsOf(group string) *slots {
	p := s.slots[group]
	if p == nil {
		p = &slots{held: map[uint32]bool{}}
		s.slots[group] = p
	}
	return p
}

// freeSlot returns a group's lowest free slot.
func (s *State) freeSlot(group string) *pb.Slot {
	p := s.slotsOf(group)
	for p.held[p.low] {
		p.low++
	}
	return &pb.Slot{Index: p.low, Name: cmp.Or(s.config.GetSlotPrefix(), group+"-") + strconv.Itoa(int(p.low))}
}
