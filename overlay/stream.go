package overlay

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/overlay/internal/channel"
)

const (
	maxRequest  = 1 << 20
	rejoinPause = 2 * tick
)

// Stream is the receiving end of one producer's channel.
type Stream struct {
	Producer string // its node id
	Channel  string
	Site     string // the producer's, as [Node.Site] gives it

	node    *Node
	changed notify.Signal
	mu      sync.Mutex
	machine *channel.Consumer // nil until Join
	sites   []string          // that the producer may speak for
}

// Consume calls handle, on a goroutine of its own, for each channel that another
// node offers under the prefix. If handle returns while the channel is on offer,
// it is called again with a new stream. Consume returns when ctx has ended and
// every handle has returned.
//
// The empty prefix leaves out channels that start with "$". A node joins a
// channel once, so if two prefixes cover it, only one call gets it.
func (n *Node) Consume(ctx context.Context, prefix string, handle func(context.Context, *Stream)) error {
	if err := checkName(prefix); err != nil {
		return err
	}
	withdraw, err := n.declare(&n.consumes, prefix)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	defer cancel()
	defer withdraw()
	return n.await(ctx, &n.changed, func() bool {
		view := n.view.Load()
		for _, id := range view.Order[1:] {
			for _, name := range view.Nodes[id].Offers {
				if !covers(prefix, name) || checkName(name) != nil {
					continue
				}
				who := n.identity(id)
				if who == nil {
					break
				}
				if s := (&Stream{Producer: id, Channel: name, Site: who.sites[0], node: n, sites: who.sites}); n.attach(s.address(), s) {
					streams.Go(func() { s.serve(ctx, handle) })
				}
			}
		}
		return false
	})
}

func (s *Stream) address() address { return address{toConsumer + s.Channel, s.Producer} }

func (s *Stream) serve(ctx context.Context, handle func(context.Context, *Stream)) {
	handle(ctx, s)
	s.update((*channel.Consumer).Leave)
	sleepFor(ctx, rejoinPause)
	s.node.detach(s.address(), s)
	s.node.changed.Fire()
}

// update runs a step of the state machine, and sends what comes of it.
func (s *Stream) update(step func(*channel.Consumer)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.machine != nil {
		step(s.machine)
		s.node.transmit(toProducer+s.Channel, laneUrgent, s.machine.Drain())
	}
}

func (s *Stream) receive(_ string, sites []string, m channel.Message) {
	s.update(func(c *channel.Consumer) {
		if sites[0] == s.Site {
			s.sites = sites // a renewed certificate may name others
			c.Receive(m)
		}
	})
	s.changed.Fire()
}

// Sites returns the producer's site, and then any others that its certificate lets it speak for.
func (s *Stream) Sites() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sites)
}

func (s *Stream) tick() {
	producer := s.node.view.Load().Nodes[s.Producer]
	withdrawn := producer != nil && producer.Known && !slices.Contains(producer.Offers, s.Channel)
	trusted := s.node.Site(s.Producer) == s.Site
	s.update(func(c *channel.Consumer) {
		if c.Tick(); withdrawn || !trusted {
			c.Leave()
		}
		if c.Broken() {
			s.changed.Fire()
		}
	})
}

// Join joins the channel with a request of up to 1 MiB, such as where to resume.
// Without a call of Join, the first Receive joins with an empty one.
func (s *Stream) Join(request []byte) error {
	if len(request) > maxRequest {
		return tooLarge(request, maxRequest)
	}
	s.mu.Lock()
	if n := s.node; s.machine == nil {
		s.machine = channel.NewConsumer(n.ID(), s.Producer, n.nonce(), n.config.Window, bytes.Clone(request))
	}
	s.mu.Unlock()
	s.update(func(*channel.Consumer) {})
	return nil
}

// nonce is greater than those of this node's earlier attachments, in an earlier
// process too, and steady while the wall clock is set back.
func (n *Node) nonce() uint64 { return uint64(n.started.UnixNano() + int64(time.Since(n.started))) }

// Receive waits for events, and returns some that are next in order. It first
// acknowledges those of the call before. It returns [ErrBroken] once the
// producer has closed, restarted, dropped this node, lost its trust, or been
// silent for 50 s. It returns [ErrRefused] if the producer does not admit this site.
func (s *Stream) Receive(ctx context.Context) (events [][]byte, err error) {
	if err := s.Join(nil); err != nil {
		return nil, err
	}
	s.Ack()
	var broken, refused bool
	err = s.node.await(ctx, &s.changed, func() bool {
		// Taking a whole window at once would leave the producer idle while it is dealt with.
		s.update(func(c *channel.Consumer) {
			events, broken, refused = c.TakeAbout(s.node.config.Window/16), c.Broken(), c.Refused()
		})
		return broken || len(events) > 0
	})
	if refused {
		return nil, ErrRefused
	}
	if err == nil && len(events) == 0 {
		err = ErrBroken
	}
	return events, err
}

// Ack acknowledges the events received so far, without waiting for more.
func (s *Stream) Ack() { s.update((*channel.Consumer).Ack) }
