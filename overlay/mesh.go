package overlay

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/overlay/internal/routing"
)

// EventKind says what happened to a node.
type EventKind string

// The kinds of event. The last three are about this node's own links.
const (
	Discovered  EventKind = "discovered"  // there is a first path to it
	Unreachable EventKind = "unreachable" // the last path is gone
	PeerAdded   EventKind = "added"
	PeerRemoved EventKind = "removed" // on request, at either end
	PeerLost    EventKind = "lost"
)

// Event is a change in what a node can reach.
type Event struct {
	Time   time.Time `json:"time"`
	Kind   EventKind `json:"event"`
	Node   string    `json:"node"`
	Reason string    `json:"reason,omitempty"`
}

// NodeInfo is what a node has told the mesh about itself.
type NodeInfo struct {
	ID       string
	Leaf     bool
	Peers    []string
	Filter   []string // the prefixes that it subscribes to
	Consumes []string // prefixes of channels
	Offers   []string // channels
	Site     string   // as [Node.Site] gives it
}

// Nodes lists the reachable nodes, nearest first. This node is the first.
func (n *Node) Nodes() []NodeInfo {
	view := n.view.Load()
	nodes := make([]NodeInfo, len(view.Order))
	for i, id := range view.Order {
		v := view.Nodes[id]
		nodes[i] = NodeInfo{id, v.Known && !v.Forwards, slices.Clone(v.Links), slices.Clone(v.Filter), slices.Clone(v.Consumes), slices.Clone(v.Offers), n.Site(id)}
	}
	return nodes
}

// Path is one way to a node.
type Path struct {
	Hops   []string // from the first neighbour to the target
	Clocks []uint64 // each hop's logical clock, as of its latest list of links
}

// Paths returns the routing table of any reachable node: for each target, the
// best path by way of each neighbour. The first is the one in use.
func (n *Node) Paths(from string) map[string][]Path {
	view := n.view.Load()
	table := map[string][]Path{}
	for target, paths := range view.Paths(from) {
		for _, hops := range paths {
			p := Path{Hops: hops}
			for _, hop := range hops {
				p.Clocks = append(p.Clocks, view.Nodes[hop].Version.Clock)
			}
			table[target] = append(table[target], p)
		}
	}
	return table
}

// Await waits until a node is reachable and its filter is known. That proves
// one direction only: it may not know this node yet.
func (n *Node) Await(ctx context.Context, id string) error {
	return n.awaitView(ctx, func(v *routing.View) bool { return v.Nodes[id] != nil && v.Nodes[id].Known })
}

// AwaitSubscribers waits until at least count nodes subscribe to the topic.
func (n *Node) AwaitSubscribers(ctx context.Context, topic string, count int) error {
	return n.awaitView(ctx, func(v *routing.View) bool { return len(v.Subscribers(topic)) >= count })
}

func (n *Node) awaitView(ctx context.Context, done func(*routing.View) bool) error {
	return n.await(ctx, &n.changed, func() bool { return done(n.view.Load()) })
}

// Stats counts what a node has done since it started.
type Stats struct {
	Delivered     uint64 // messages that ended here
	Forwarded     uint64 // messages passed on, once for each link
	BytesSent     uint64 // on links, after compression
	BytesReceived uint64
	Resent        uint64 // events of channels
	Refused       uint64 // connections closed for a failed handshake or a protocol error

	// Messages dropped. Channels and stores send theirs again.
	NoPath      uint64 // the next hop was gone
	QueueFull   uint64 // the next link's queue was full
	Malformed   uint64 // a channel's message was unreadable
	Unauthentic uint64 // it was altered, or its sender is unknown, untrusted or has restarted
	Replayed    uint64 // it had come before, or was far too late

	UntrustedAdverts uint64 // ignored for their signature or certificate
}

type counters struct {
	delivered, forwarded, sent, received, resent, refused, noPath, queueFull, malformed atomic.Uint64
	unauthentic, replayed, untrusted                                                    atomic.Uint64
}

// Stats returns the node's counters.
func (n *Node) Stats() Stats {
	c := &n.counts
	return Stats{
		c.delivered.Load(), c.forwarded.Load(), c.sent.Load(), c.received.Load(), c.resent.Load(),
		c.refused.Load(), c.noPath.Load(), c.queueFull.Load(), c.malformed.Load(),
		c.unauthentic.Load(), c.replayed.Load(), c.untrusted.Load(),
	}
}
