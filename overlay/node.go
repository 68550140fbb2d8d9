package overlay

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/overlay/internal/routing"
	"github.com/weirflow/weir/overlay/internal/seal"
	"github.com/weirflow/weir/overlay/internal/wire"
)

const (
	tick        = 100 * time.Millisecond
	closeGrace  = time.Second // for links to send what is queued
	advertFrame = 1 << 20
	maxEvents   = 1 << 16 // that wait for OnEvent
)

// Node is one node of a mesh. Its methods are safe for concurrent use.
type Node struct {
	config   Config
	hello    wire.Hello
	listener net.Listener
	ctx      context.Context // ends when Close begins
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
	out      sender
	counts   counters
	started  time.Time
	view     atomic.Pointer[routing.View]
	handlers atomic.Pointer[[]*subscription]
	changed  notify.Signal // the view

	credentials atomic.Pointer[Credentials] // nil without TLS; it changes under mu
	keyring     *seal.Keyring               // nil without TLS

	// Locks are taken in this order: a producer's, stream's or store's own, then
	// this one, then sender.mu.
	mu        sync.Mutex
	table     *routing.Table
	links     map[string]*link
	dialers   map[string]*dialer
	endpoints map[address]endpoint
	consumes  []string
	offers    []string
	events    []Event
	contested time.Time // when that was last logged

	identities    map[string]*identity // of the other nodes in the table
	missedAdverts bool                 // some were refused since the last resync
	ticks         int
}

// Start makes a node, binds its address and dials its peers. Close it when done.
func Start(config Config) (*Node, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	started := time.Now()
	incarnation := uint64(started.UnixNano())
	n := &Node{
		config: config, started: started,
		hello: wire.Hello{Lowest: wire.Version, Highest: wire.Version, ID: config.ID, Incarnation: incarnation, Forwards: !config.Leaf},
		links: map[string]*link{}, dialers: map[string]*dialer{}, endpoints: map[address]endpoint{}, identities: map[string]*identity{},
	}
	if n.credentials.Store(config.Credentials); config.Credentials != nil {
		n.keyring = seal.NewKeyring(config.ID)
	}
	n.table = routing.New(config.ID, incarnation, !config.Leaf, n.signAdvert)
	if config.Listen != "" {
		if n.listener, err = net.Listen("tcp", config.Listen); err != nil {
			return nil, fmt.Errorf("overlay: %w", err)
		}
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.handlers.Store(new([]*subscription))
	n.view.Store(n.table.View())
	n.out.limit, n.out.counts = config.LinkQueue, &n.counts
	n.out.reroute(n.table.View(), nil)
	n.tasks.Go(n.runTicker)
	if n.listener != nil {
		n.tasks.Go(n.accept)
	}
	n.SetPeers(config.Peers...)
	return n, nil
}

// ID returns the node's id.
func (n *Node) ID() string { return n.config.ID }

// Addr returns the address that the node listens on, or "".
func (n *Node) Addr() string {
	if n.listener == nil {
		return ""
	}
	return n.listener.Addr().String()
}

// Close sends what is queued, for up to a second, and leaves the mesh.
func (n *Node) Close() {
	n.mu.Lock()
	n.cancel()
	for _, l := range n.links {
		n.out.finish(l, wire.Drop{Code: wire.DropLeaving, Reason: "shutting down"})
	}
	n.mu.Unlock()
	n.out.close()
	if n.listener != nil {
		n.listener.Close()
	}
	n.tasks.Wait()
}

// runTicker drives every state machine, and hands out the events.
func (n *Node) runTicker() {
	ticks := time.Tick(tick)
	for {
		changed := n.changed.Next()
		n.notify()
		select {
		case <-n.ctx.Done():
			return
		case <-changed:
		case <-ticks:
			n.tick()
		}
	}
}

func (n *Node) tick() {
	n.mu.Lock()
	n.table.Tick()
	n.tickTrust()
	n.applyRouting()
	for _, l := range n.links {
		l.tick()
	}
	endpoints := slices.Collect(maps.Values(n.endpoints))
	n.mu.Unlock()
	for _, e := range endpoints {
		e.tick()
	}
}

func (n *Node) notify() {
	n.mu.Lock()
	events := n.events
	n.events = nil
	n.mu.Unlock()
	for _, e := range events {
		n.config.OnEvent(e)
	}
}

// applyRouting does what the routing table asks for. The caller holds n.mu.
func (n *Node) applyRouting() {
	out := n.table.Flush()
	for peer, adverts := range out.Sends {
		if l := n.links[peer]; l != nil {
			n.sendAdverts(l, adverts)
		}
	}
	if out.Contested && time.Since(n.contested) > 10*time.Second {
		n.contested = time.Now()
		n.config.Log.Warn("the mesh has newer adverts under this node's id: another node has it too, or the clock went back", "id", n.ID())
	}
	for _, e := range out.Events {
		if n.config.OnEvent != nil && len(n.events) < maxEvents {
			n.events = append(n.events, Event{time.Now(), EventKind(e.Kind), e.Node, e.Reason})
		}
	}
	if view := n.table.View(); view != n.view.Load() {
		n.out.reroute(view, maps.Clone(n.links))
		n.view.Store(view)
		n.changed.Fire()
	}
}

func (n *Node) sendAdverts(l *link, adverts []*routing.Advert) {
	for len(adverts) > 0 {
		frame := wire.Begin(nil, wire.TypeAdverts)
		for ; len(adverts) > 0 && len(frame) < advertFrame; adverts = adverts[1:] {
			frame = adverts[0].Append(frame)
		}
		n.out.control(l, wire.Finish(frame))
	}
}

// advertise tells the mesh what the node now wants and offers. The caller holds n.mu.
func (n *Node) advertise() error {
	var prefixes []string
	for _, s := range *n.handlers.Load() {
		prefixes = append(prefixes, s.prefix)
	}
	interests := routing.Interests{Filter: routing.NewFilter(prefixes...), Consumes: slices.Clone(n.consumes), Offers: slices.Clone(n.offers)}
	if max(len(interests.Filter), len(interests.Consumes), len(interests.Offers)) > routing.MaxNames {
		return fmt.Errorf("overlay: a node may have at most %d subscriptions, and as many channels", routing.MaxNames)
	}
	n.table.SetInterests(interests)
	n.applyRouting()
	return nil
}

// declare adds a name to one of the node's lists until the returned function is called.
func (n *Node) declare(list *[]string, name string) (withdraw func(), err error) {
	remove := func() {
		i := slices.Index(*list, name)
		*list = slices.Delete(*list, i, i+1)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	*list = append(*list, name)
	if err := n.advertise(); err != nil {
		remove()
		return nil, err
	}
	return sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		remove()
		_ = n.advertise() // a shorter list is within the limit
	}), nil
}
