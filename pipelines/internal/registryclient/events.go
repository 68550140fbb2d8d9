package registryclient

import (
	"maps"
	"slices"

	"github.com/weirflow/weir/registry"
)

// Event is a change to a node that an operator would care about. A renewed lease is not one.
type Event struct {
	What string
	Node registry.Node
}

// Tracker is the nodes that a watch has seen, by id.
type Tracker map[uint32]registry.Node

// Events applies a delta, and returns the events in it.
func (t Tracker) Events(d registry.Delta) []Event {
	var events []Event
	gone := map[uint32]registry.Node{}
	if d.Full {
		gone = maps.Clone(t)
	}
	for _, n := range d.Nodes {
		old, known := t[n.ID]
		delete(gone, n.ID)
		if known && old.Name != n.Name { // a tombstone, or an id that was reused between two deltas
			events = append(events, Event{"removed", old})
			delete(t, n.ID)
			old = registry.Node{}
		}
		if n.State == registry.Removed {
			continue
		}
		t[n.ID] = n
		if what := change(old, n); what != "" {
			events = append(events, Event{what, n})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		events = append(events, Event{"removed", gone[id]})
		delete(t, id)
	}
	return events
}

func change(old, n registry.Node) string {
	switch {
	case n.State == registry.Expired && old.State != registry.Expired:
		return "expired"
	case n.Slot == "" && (old.Slot != "" || old.ID == 0):
		return "stopped"
	case old.State != n.State:
		return "joined"
	case old.Generation != n.Generation:
		return "restarted"
	case old.SettingsVersion != n.SettingsVersion:
		return "config"
	case old.SettingsError != n.SettingsError:
		return "refused config"
	}
	return ""
}
