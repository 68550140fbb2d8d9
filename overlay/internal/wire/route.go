package wire

import (
	"errors"
	"fmt"

	"github.com/weirflow/weir/overlay/internal/codec"
	"github.com/weirflow/weir/overlay/internal/routing"
)

// maxRoute is the longest encoding of a route.
const maxRoute = routing.MaxNodes * (codec.MaxID + 8)

// ErrForged marks a route that cannot have come the way it claims.
var ErrForged = errors.New("forged path")

// Route is an entry of a batch's path table.
type Route struct {
	Trail []string      // the nodes passed so far, from the publisher on
	Tree  *routing.Tree // the way still to go; its root is the node that reads this
}

// Encode returns the route as it stands in a path table.
func (r Route) Encode() string { return string(appendTree(codec.AppendList(nil, r.Trail), r.Tree)) }

func appendTree(b []byte, t *routing.Tree) []byte {
	b = codec.AppendBool(codec.AppendText(b, t.ID), t.Receiver)
	b = codec.AppendUint(b, len(t.Children))
	for _, child := range t.Children {
		b = appendTree(b, child)
	}
	return b
}

// routeReader refuses a node that appears twice, so no route holds a loop.
type routeReader struct {
	codec.Reader
	seen  map[string]bool
	twice string
}

func (r *routeReader) hop() string {
	id := r.ID("hop")
	if r.seen[id] {
		r.twice = id
	}
	r.seen[id] = true
	return id
}

func (r *routeReader) tree(depth int) *routing.Tree {
	if depth > routing.MaxHops {
		r.Fail("a path has more than %d hops", routing.MaxHops)
	}
	t := &routing.Tree{ID: r.hop(), Receiver: r.Bool("receiver flag")}
	for n := r.Count("child count", routing.MaxNodes); len(t.Children) < n; {
		if r.Len() == 0 {
			r.Fail("a tree is cut off")
			break
		}
		t.Children = append(t.Children, r.tree(depth+1))
	}
	return t
}

// ParseRoute decodes a route that self received from peer. It checks the whole route, so that
// no later hop closes its link to this node over a fault in it.
func ParseRoute(b []byte, self string, peer Hello) (Route, error) {
	r := routeReader{Reader: codec.NewReader(b), seen: map[string]bool{}}
	var route Route
	for range r.Count("trail length", routing.MaxHops) {
		route.Trail = append(route.Trail, r.hop())
	}
	route.Tree = r.tree(len(route.Trail))
	switch err := r.Close(); {
	case err != nil:
		return Route{}, err
	case len(route.Trail) == 0 || route.Trail[len(route.Trail)-1] != peer.ID:
		return Route{}, fmt.Errorf("%w: it came from %s, but its trail is %v", ErrForged, peer.ID, route.Trail)
	case len(route.Trail) > 1 && !peer.Forwards:
		return Route{}, fmt.Errorf("%w: %s does not forward, but its trail is %v", ErrForged, peer.ID, route.Trail)
	case route.Tree.ID != self:
		return Route{}, fmt.Errorf("%w: it reached %s, and starts at %s", ErrForged, self, route.Tree.ID)
	case r.twice != "":
		return Route{}, fmt.Errorf("%w: it passes %s twice", ErrForged, r.twice)
	}
	return route, nil
}

// Hop is a route as one neighbour is to receive it.
type Hop struct {
	To    string
	Route string
}

// Onward returns the route for each child of the root.
func (r Route) Onward() []Hop {
	trail := append(r.Trail[:len(r.Trail):len(r.Trail)], r.Tree.ID)
	hops := make([]Hop, len(r.Tree.Children))
	for i, child := range r.Tree.Children {
		hops[i] = Hop{child.ID, Route{trail, child}.Encode()}
	}
	return hops
}
