package overlay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/overlay/internal/channel"
	"github.com/weirflow/weir/overlay/internal/routing"
)

// ErrBroken says that the two ends of a channel have lost each other, so that
// some events may not have arrived.
var ErrBroken = errors.New("overlay: the channel broke")

// ErrRefused says that a producer does not admit this node's site.
var ErrRefused = errors.New("overlay: the producer does not admit this site")

// Producer is the sending end of a channel. Each consumer gets, once and in
// order, the events that are sent to it after it has joined.
type Producer struct {
	node     *Node
	name     string
	allow    func(site string) bool
	withdraw func()
	changed  notify.Signal

	mu      sync.Mutex
	machine *channel.Producer
	closed  bool
}

// Consumer is a node that has joined a channel, as the producer sees it. It is
// comparable, and a node that joins again is a different Consumer.
type Consumer struct {
	producer *Producer
	session  *channel.Session
}

// ID returns the consumer's node id.
func (c Consumer) ID() string { return c.session.ID }

// Site returns the consumer's site, as [Node.Site] gave it when it joined.
func (c Consumer) Site() string { return c.session.Site }

// Request returns what the consumer passed to [Stream.Join].
func (c Consumer) Request() []byte { return bytes.Clone(c.session.Request) }

// Room is the share of the consumer's window that is free, from 0 to 1.
func (c Consumer) Room() float64 {
	c.producer.mu.Lock()
	defer c.producer.mu.Unlock()
	return float64(c.session.Room()) / float64(c.session.Window())
}

func newRand() *rand.Rand { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }

// Produce offers a channel to the mesh. Other nodes may offer the same name.
func (n *Node) Produce(name string) (*Producer, error) { return n.ProduceFor(name, nil) }

// ProduceFor is like Produce, and admits only the nodes of sites that allow
// accepts. The others get [ErrRefused]. Allow must not block.
func (n *Node) ProduceFor(name string, allow func(site string) bool) (p *Producer, err error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	p = &Producer{node: n, name: name, allow: allow, machine: channel.NewProducer(n.config.Window, newRand())}
	if !n.attach(p.address(), p) {
		return nil, fmt.Errorf("overlay: this node produces %q already", name)
	}
	if p.withdraw, err = n.declare(&n.offers, name); err != nil {
		n.detach(p.address(), p)
		return nil, err
	}
	return p, nil
}

func (p *Producer) address() address { return address{topic: toProducer + p.name} }

// update runs a step of the state machine, and sends what comes of it.
func (p *Producer) update(step func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	step()
	p.node.counts.resent.Add(p.machine.Resent)
	p.machine.Resent = 0
	p.node.transmit(toConsumer+p.name, laneBulk, p.machine.Drain())
}

func (p *Producer) receive(from string, sites []string, m channel.Message) {
	p.update(func() {
		if m.Kind == channel.Join && !allows(p.allow, sites[0]) {
			p.machine.Refuse(from, m)
		} else if session := p.machine.Receive(from, m); session != nil {
			session.Site = sites[0]
		}
	})
	p.changed.Fire()
}

func (p *Producer) tick() {
	p.update(func() {
		for _, session := range p.machine.Sessions() {
			if p.node.Site(session.ID) != session.Site { // it is no longer trusted
				p.machine.Drop(session)
			}
		}
		p.machine.Tick()
	})
	p.changed.Fire()
}

// await waits until done, which runs under the lock, is true.
func (p *Producer) await(ctx context.Context, done func() bool) error {
	closed := true
	err := p.node.await(ctx, &p.changed, func() (ok bool) {
		closed = true
		p.update(func() { closed, ok = false, done() })
		return closed || ok
	})
	if closed {
		return ErrClosed
	}
	return err
}

// Consumers lists the consumers, by id.
func (p *Producer) Consumers() []Consumer {
	p.mu.Lock()
	defer p.mu.Unlock()
	var consumers []Consumer
	for _, m := range p.machine.Sessions() {
		consumers = append(consumers, Consumer{p, m})
	}
	return consumers
}

// Changed returns a channel that is closed once the consumers, or their room,
// may have changed. Call it before looking at them.
func (p *Producer) Changed() <-chan struct{} { return p.changed.Next() }

// AwaitConsumers waits until at least count nodes have joined, and so has every
// reachable node that consumes this channel and is allowed to.
func (p *Producer) AwaitConsumers(ctx context.Context, count int) error {
	return p.await(ctx, func() bool {
		sessions, view := p.machine.Sessions(), p.node.view.Load()
		for _, id := range view.Order[1:] {
			joined := slices.ContainsFunc(sessions, func(m *channel.Session) bool { return m.ID == id })
			if !joined && consumes(view.Nodes[id], p.name) && allows(p.allow, p.node.Site(id)) {
				return false
			}
		}
		return len(sessions) >= count
	})
}

func consumes(n *routing.Node, name string) bool {
	return slices.ContainsFunc(n.Consumes, func(prefix string) bool { return covers(prefix, name) })
}

// covers reports whether a prefix takes in a channel.
func covers(prefix, name string) bool {
	return strings.HasPrefix(name, prefix) && (prefix != "" || !strings.HasPrefix(name, "$"))
}

// Send copies an event and sends it to all consumers. With none, it is dropped.
//
// The fastest consumer sets the pace. For a slower one, events wait in memory,
// up to two windows' worth. Only then does Send wait for it, until it catches
// up or has been silent for 50 s.
func (p *Producer) Send(ctx context.Context, event []byte) error {
	if len(event) > MaxPayload {
		return tooLarge(event, MaxPayload)
	}
	event = bytes.Clone(event)
	return p.await(ctx, func() bool {
		sessions := p.machine.Sessions()
		room := len(sessions) == 0
		for _, m := range sessions {
			if m.Backlog() > 2*p.node.config.Window {
				return false
			}
			room = room || m.Room() > 0
		}
		if room {
			p.machine.Send(event, sessions...)
		}
		return room
	})
}

// SendTo sends an event to some consumers. It crosses a link that they share
// once. SendTo never waits, so the caller must keep to their [Consumer.Room].
// It keeps the event, which the caller must not change.
func (p *Producer) SendTo(event []byte, to ...Consumer) error {
	if len(event) > MaxPayload {
		return tooLarge(event, MaxPayload)
	}
	sessions := make([]*channel.Session, len(to))
	for i, c := range to {
		if c.producer != p {
			return errors.New("overlay: the consumer belongs to another producer")
		}
		sessions[i] = c.session
	}
	err := ErrClosed
	p.update(func() {
		err = nil
		p.machine.Send(event, sessions...)
	})
	return err
}

// Drop breaks a consumer's stream. It may join again.
func (p *Producer) Drop(c Consumer) {
	if c.producer == p {
		p.update(func() { p.machine.Drop(c.session) })
		p.changed.Fire()
	}
}

// Flush waits until every event is acknowledged. It returns [ErrBroken] if a
// consumer has gone without some since the last call.
func (p *Producer) Flush(ctx context.Context) error {
	var abandoned string
	err := p.await(ctx, func() bool {
		idle := p.machine.Idle()
		if idle {
			abandoned, p.machine.Abandoned = p.machine.Abandoned, ""
		}
		return idle
	})
	if err == nil && abandoned != "" {
		return fmt.Errorf("%w: %s went away before it had acknowledged everything", ErrBroken, abandoned)
	}
	return err
}

// Close ends the channel without waiting for acknowledgements.
func (p *Producer) Close() {
	p.withdraw()
	p.update(func() {
		for _, m := range p.machine.Sessions() {
			p.machine.Drop(m)
		}
		p.closed = true
	})
	p.node.detach(p.address(), p)
	p.changed.Fire()
}
