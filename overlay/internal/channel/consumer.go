package channel

import (
	"bytes"
	"maps"
	"math"
	"slices"
)

// Consumer is the receiving end of one attachment to a channel. Once it is
// broken, its owner makes a new one with a greater nonce.
type Consumer struct {
	outbox
	self, producer string
	join           Message

	offset   uint64 // 0 until the handshake
	acked    uint64 // the owner has handled all events up to this number
	taken    uint64 // the owner has been given all events up to this number
	received uint64 // all events up to this number have arrived
	last     uint64 // the greatest number heard of
	round    uint64
	ready    [][]byte          // after taken, up to received
	early    map[uint64][]byte // after a gap, or before the handshake
	held     int               // the cost of both

	quiet, stuck, silent int // ticks
	broken, refused      bool
}

// NewConsumer asks to join. It holds about window bytes of events at most.
func NewConsumer(self, producer string, nonce uint64, window int, request []byte) *Consumer {
	c := &Consumer{
		self: self, producer: producer, early: map[uint64][]byte{},
		join: Message{Kind: Join, Nonce: nonce, Window: window, Payload: request},
	}
	c.send(producer, c.join)
	return c
}

// Offset is the number before the first event, or 0 until the handshake.
func (c *Consumer) Offset() uint64 { return c.offset }

// Broken reports whether the producer has dropped this consumer or fallen silent.
func (c *Consumer) Broken() bool { return c.broken }

// Refused reports whether it is broken because the producer did not admit it.
func (c *Consumer) Refused() bool { return c.refused }

// Idle reports whether it is attached, and its owner has dealt with all it has heard of.
func (c *Consumer) Idle() bool { return c.offset != 0 && c.acked == c.last }

// Receive takes the producer's message. It copies what it keeps.
func (c *Consumer) Receive(m Message) {
	if c.broken {
		return
	}
	switch m.Kind {
	case Handshake:
		if c.offset == 0 && m.Nonce == c.join.Nonce && m.Seq != 0 {
			c.attach(m.Seq)
		}
	case Event:
		for _, n := range m.Numbers {
			if n.Consumer == c.self {
				c.event(n.Seq, m.Payload)
			}
		}
	case Heartbeat:
		if c.ours(m.Seq) {
			c.silent, c.last, c.round = 0, max(c.last, m.Seq), max(c.round, m.Round)
		}
	case Failed:
		c.broken = c.ours(m.Seq)
	case Refused:
		c.refused = c.offset == 0 && m.Nonce == c.join.Nonce
		c.broken = c.refused
	default:
	}
}

// ours reports whether a number can belong to this attachment.
func (c *Consumer) ours(seq uint64) bool {
	return c.offset != 0 && seq >= c.offset && seq <= c.acked+maxInFlight
}

func (c *Consumer) attach(offset uint64) {
	c.offset, c.acked, c.taken, c.received, c.last = offset, offset, offset, offset, offset
	before := c.early
	c.early, c.held, c.silent = map[uint64][]byte{}, 0, 0
	for seq, payload := range before {
		c.event(seq, payload)
	}
	c.acknowledge(Ack, nil)
}

func (c *Consumer) event(seq uint64, payload []byte) {
	if c.offset != 0 {
		if !c.ours(seq) {
			return
		}
		c.silent, c.last = 0, max(c.last, seq)
	}
	_, twice := c.early[seq]
	// The producer may exceed the window by one event, which may arrive before the others, so
	// twice the window is allowed. The next event in order is always accepted if the owner has
	// nothing to take.
	full := c.held >= 2*c.join.Window && (seq != c.received+1 || len(c.ready) > 0)
	if twice || full || seq <= c.received {
		return
	}
	c.early[seq] = bytes.Clone(payload)
	c.held += cost(payload)
	for c.offset != 0 {
		next, arrived := c.early[c.received+1]
		if !arrived {
			return
		}
		c.received++
		delete(c.early, c.received)
		c.ready, c.stuck = append(c.ready, next), 0
	}
}

// Take returns the events that are next in order.
func (c *Consumer) Take() [][]byte { return c.TakeAbout(math.MaxInt) }

// TakeAbout is like Take, but stops once it has more than limit bytes.
func (c *Consumer) TakeAbout(limit int) (events [][]byte) {
	for size := 0; len(c.ready) > 0 && size <= limit; c.taken++ {
		event := c.ready[0]
		c.ready[0], c.ready = nil, c.ready[1:]
		events, size, c.held = append(events, event), size+cost(event), c.held-cost(event)
	}
	return events
}

// Ack tells the producer that all events taken are dealt with, which opens its window.
func (c *Consumer) Ack() {
	if c.acked < c.taken {
		c.acked = c.taken
		c.acknowledge(Ack, nil)
	}
}

// Leave ends the attachment.
func (c *Consumer) Leave() {
	if c.offset != 0 && !c.broken {
		c.acknowledge(Leave, nil)
	}
	c.broken = true
}

func (c *Consumer) acknowledge(kind Kind, missing []Range) {
	c.quiet = 0
	c.send(c.producer, Message{Kind: kind, Seq: c.acked, Round: c.round, Missing: missing})
}

// Tick advances time by one step.
func (c *Consumer) Tick() {
	c.silent++
	if c.broken = c.broken || c.silent >= TimeoutTicks; c.broken {
		return
	}
	c.quiet++
	if c.offset == 0 || c.last > c.received {
		c.stuck++
	}
	switch {
	case c.stuck >= NackTicks && c.offset == 0:
		c.stuck = 0
		c.send(c.producer, c.join)
	case c.stuck >= NackTicks && c.last > c.received:
		c.stuck = 0
		c.acknowledge(Nack, c.gaps())
	case c.quiet >= HeartbeatTicks && c.offset != 0:
		c.acknowledge(Ack, nil)
	}
}

func (c *Consumer) gaps() []Range {
	var gaps []Range
	next := c.received + 1
	for _, seq := range append(slices.Sorted(maps.Keys(c.early)), c.last+1) {
		if seq > next && len(gaps) < maxRanges {
			gaps = append(gaps, Range{next, seq - 1})
		}
		next = seq + 1
	}
	return gaps
}
