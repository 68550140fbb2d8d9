package wire

import (
	"errors"
	"strings"
	"testing"

	"github.com/weirflow/weir/overlay/internal/routing"
)

func chain(ids ...string) *routing.Tree {
	tree := &routing.Tree{ID: ids[0], Receiver: len(ids) == 1}
	if len(ids) > 1 {
		tree.Children = []*routing.Tree{chain(ids[1:]...)}
	}
	return tree
}

func TestParseRouteRefusesForgeries(t *testing.T) {
	for name, tc := range map[string]struct {
		trail, tree string
		leaf, sound bool
	}{
		"honest":             {trail: "a b", tree: "c d", sound: true},
		"from a leaf":        {trail: "b", tree: "c", leaf: true, sound: true},
		"no trail":           {tree: "c"},
		"another last hop":   {trail: "b a", tree: "c"},
		"through a leaf":     {trail: "a b", tree: "c", leaf: true},
		"another root":       {trail: "b", tree: "d c"},
		"back along a trail": {trail: "a b", tree: "c d a"},
		"a loop":             {trail: "b", tree: "c d e d"},
	} {
		encoded := Route{strings.Fields(tc.trail), chain(strings.Fields(tc.tree)...)}.Encode()
		_, err := ParseRoute([]byte(encoded), "c", Hello{ID: "b", Forwards: !tc.leaf})
		if tc.sound && err != nil || !tc.sound && !errors.Is(err, ErrForged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// What one hop accepts, the next must: otherwise a forger could have an honest link closed.
func FuzzRoute(f *testing.F) {
	f.Add([]byte(Route{[]string{"a", "b"}, chain("c", "d", "e")}.Encode()))
	f.Fuzz(func(t *testing.T, b []byte) {
		route, err := ParseRoute(b, "c", Hello{ID: "b", Forwards: true})
		if err != nil {
			return
		}
		for _, hop := range route.Onward() {
			if _, err := ParseRoute([]byte(hop.Route), hop.To, Hello{ID: "c", Forwards: true}); err != nil || len(hop.Route) > len(b) {
				t.Errorf("the next hop gets %d bytes for %d: %v", len(hop.Route), len(b), err)
			}
		}
	})
}
