package overlay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/weirflow/weir/overlay/internal/wire"
)

const (
	dialTimeout   = 3 * time.Second
	minRedial     = 50 * time.Millisecond
	maxRedial     = 2 * time.Second
	maxHandshakes = 256 // of accepted connections, at once
)

// errRemoved ends a link whose address is no longer among the peers.
var errRemoved = errors.New("no longer among the peers")

// dialer keeps a link to one address. Node.mu guards its fields.
type dialer struct {
	stop context.CancelCauseFunc
	peer string // the id last met there
	err  error  // why the latest attempt failed, or the latest link ended
}

// Peer is the state of an address that the node dials.
type Peer struct {
	Address string
	ID      string // empty until a node has answered there
	Up      bool
	Err     error // why it is not up, once that is known
}

// SetPeers replaces the addresses that the node keeps a link to. It closes the
// links that it dialled to others.
func (n *Node) SetPeers(addresses ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for address, d := range n.dialers {
		if !slices.Contains(addresses, address) {
			d.stop(errRemoved)
			delete(n.dialers, address)
		}
	}
	for _, address := range addresses {
		if n.dialers[address] == nil && n.ctx.Err() == nil {
			ctx, stop := context.WithCancelCause(n.ctx)
			d := &dialer{stop: stop}
			n.dialers[address] = d
			n.tasks.Go(func() { n.keepLinked(ctx, address, d) })
		}
	}
}

// Peers returns the state of each address that the node dials, in no order. It leaves out the
// node's own address.
func (n *Node) Peers() []Peer {
	n.mu.Lock()
	defer n.mu.Unlock()
	var peers []Peer
	for address, d := range n.dialers {
		if errors.Is(d.err, wire.ErrSelf) {
			continue
		}
		p := Peer{Address: address, ID: d.peer, Up: n.links[d.peer] != nil}
		if !p.Up {
			p.Err = d.err
		}
		peers = append(peers, p)
	}
	return peers
}

// AwaitPeer waits until the node has a link and has learned the mesh over it,
// and returns that neighbour's id. If ctx ends first, the error says why each dial failed.
func (n *Node) AwaitPeer(ctx context.Context) (id string, err error) {
	err = n.await(ctx, &n.changed, func() bool {
		view := n.view.Load()
		for _, id = range view.Nodes[view.Self].Links {
			if view.Nodes[id].Known {
				return true
			}
		}
		return false
	})
	if err == nil {
		return id, nil
	}
	var failures []error
	for _, p := range n.Peers() {
		if p.Err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", p.Address, p.Err))
		}
	}
	if len(failures) > 0 {
		err = errors.Join(failures...)
	}
	return "", err
}

func (n *Node) keepLinked(ctx context.Context, address string, d *dialer) {
	var logged time.Time
	for pause := minRedial; ; pause = min(2*pause, maxRedial) {
		// A link that the other end dialled serves as well.
		if n.await(ctx, &n.changed, func() bool { return !n.linked(d) }) != nil {
			return
		}
		began := time.Now()
		wasUp, err := n.dial(ctx, address, d)
		if ctx.Err() != nil {
			return
		}
		n.mu.Lock()
		d.err = err
		n.mu.Unlock()
		if errors.Is(err, wire.ErrSelf) { // every node may be given the same list of peers
			return
		}
		// A duplicate link is normal when both ends dial. If the refusal persists while this node has
		// no link, another node has its id.
		worthLogging := !isDuplicate(err) || pause == maxRedial && !n.linked(d)
		if wasUp && time.Since(began) > maxRedial {
			pause = minRedial
		} else if !wasUp && worthLogging && time.Since(logged) > time.Minute {
			logged = time.Now()
			n.config.Log.Warn("cannot link to a peer; will keep trying", "address", address, "reason", err)
		}
		if !sleepFor(ctx, pause/2+rand.N(pause/2)) {
			return
		}
	}
}

func (n *Node) linked(d *dialer) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.links[d.peer] != nil
}

func (n *Node) dial(ctx context.Context, address string, d *dialer) (wasUp bool, err error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return false, err
	}
	l := n.newLink(conn, d)
	if err := l.handshake(ctx); err != nil {
		return false, err
	}
	return true, l.run(ctx)
}

func (n *Node) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		handshakes <- struct{}{} // each one ends soon, at Close too
		conn, err := n.listener.Accept()
		if err != nil {
			<-handshakes
			if n.ctx.Err() != nil {
				return
			}
			n.config.Log.Warn("cannot accept a link", "reason", err)
			sleepFor(n.ctx, time.Second)
			continue
		}
		n.tasks.Go(func() {
			l := n.newLink(conn, nil)
			err := l.handshake(n.ctx)
			<-handshakes
			if err == nil {
				_ = l.run(n.ctx) // it has logged why it ended
			} else if !isDuplicate(err) && !errors.Is(err, wire.ErrSelf) && n.ctx.Err() == nil {
				n.refused(conn.RemoteAddr(), err)
			}
		})
	}
}

// refused logs a failed handshake. Anyone can cause one, so past the first
// hundred it logs a sample.
func (n *Node) refused(from net.Addr, err error) {
	if count := n.counts.refused.Add(1); count <= 100 || count%100 == 0 {
		n.config.Log.Warn("refused a link", "address", from.String(), "reason", err)
	}
}

func isDuplicate(err error) bool {
	drop, dropped := errors.AsType[wire.Drop](err)
	return dropped && drop.Code == wire.DropDuplicate || errors.Is(err, wire.ErrDuplicate)
}

// sleepFor waits, and reports whether ctx outlasted the wait.
func sleepFor(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
