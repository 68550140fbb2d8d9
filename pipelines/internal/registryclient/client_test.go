package registryclient

import (
	"maps"
	"testing"

	"github.com/weirflow/weir/registry"
)

func TestTrackerNamesEachChange(t *testing.T) {
	node := func(id uint32, name string, state registry.State, slot string, generation uint64) registry.Node {
		return registry.Node{Registration: registry.Registration{Name: name}, ID: id, State: state, Slot: slot, Generation: generation}
	}
	tracker := Tracker{}
	for _, step := range []struct {
		full bool
		node registry.Node
		want string
	}{
		{true, node(1, "a", registry.Active, "s", 1), "a joined;"},
		{false, node(1, "a", registry.Active, "s", 1), ""},
		{false, node(1, "a", registry.Active, "s", 2), "a restarted;"},
		{false, node(1, "a", registry.Active, "", 2), "a stopped;"},
		{false, node(1, "a", registry.Expired, "", 2), "a expired;"},
		{false, node(1, "b", registry.Active, "s", 3), "a removed;b joined;"},
		{true, node(2, "c", registry.Active, "s", 4), "c joined;b removed;"},
		{false, node(2, "", registry.Removed, "", 0), "c removed;"},
	} {
		got := ""
		for _, e := range tracker.Events(registry.Delta{Full: step.full, Nodes: []registry.Node{step.node}}) {
			got += e.Node.Name + " " + e.What + ";"
		}
		if got != step.want {
			t.Errorf("%+v: got %q, want %q", step.node, got, step.want)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add([]byte(`{"format":1,"settings":{"a":"b"}}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		settings, err := DecodeSettings(document)
		if err != nil {
			return
		}
		if document, err = EncodeSettings(settings); err != nil {
			t.Fatal(err)
		}
		if again, err := DecodeSettings(document); err != nil || !maps.Equal(settings, again) {
			t.Errorf("%v reads back as %v, %v", settings, again, err)
		}
	})
}
