package channel

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// Member is a producer's record of one consumer, from its join until it is dropped.
type Member struct {
	ID      string
	Request []byte // what it sent with its join
	Offset  uint64 // its first event is the one after this

	nonce   uint64
	window  int
	acked   uint64
	queue   [][]byte // the events after acked
	sent    int      // how many of those have gone out
	flight  int      // their cost
	backlog int      // the cost of the whole queue
	round   uint64
	quiet   int // ticks since it was sent anything
	silent  int // ticks since it was heard
	gone    bool
}

// Backlog is the size, in bytes, of what the consumer has not acknowledged.
func (m *Member) Backlog() int { return m.backlog }

// Gone reports whether the member was dropped, or replaced by a later join.
func (m *Member) Gone() bool { return m.gone }

// Room is how many bytes could go out to the consumer at once, and Window is
// the most there can be.
func (m *Member) Room() int {
	if m.gone || len(m.queue) >= maxInFlight {
		return 0
	}
	return max(0, m.window-m.backlog)
}

// Window is the smaller of the two ends' windows.
func (m *Member) Window() int { return m.window }

// Producer is the sending end of a channel.
type Producer struct {
	outbox
	// Abandoned names the latest consumer to go without all of its events.
	Abandoned string
	// Resent counts retransmitted events.
	Resent uint64

	window  int
	rng     *rand.Rand
	members map[string]*Member
}

// NewProducer makes a producer with up to window bytes in flight to each consumer.
func NewProducer(window int, rng *rand.Rand) *Producer {
	return &Producer{window: window, rng: rng, members: map[string]*Member{}}
}

// Members lists the consumers, by id.
func (p *Producer) Members() []*Member {
	members := make([]*Member, 0, len(p.members))
	for _, id := range slices.Sorted(maps.Keys(p.members)) {
		members = append(members, p.members[id])
	}
	return members
}

// Idle reports whether every event is acknowledged.
func (p *Producer) Idle() bool {
	for _, m := range p.members {
		if len(m.queue) > 0 {
			return false
		}
	}
	return true
}

// Send queues an event for some members, and keeps the payload. Those with room
// get it in one message; the rest get it as their windows open. The caller
// bounds the queues, by Room or Backlog.
func (p *Producer) Send(payload []byte, to ...*Member) {
	shared := Send{Message: Message{Kind: Event, Payload: payload}}
	for _, m := range to {
		if m.gone {
			continue
		}
		m.queue = append(m.queue, payload)
		m.backlog += cost(payload)
		if m.sent == len(m.queue)-1 && m.open() {
			shared.To = append(shared.To, m.ID)
			shared.Numbers = append(shared.Numbers, Number{m.ID, m.advance()})
		}
	}
	if len(shared.To) > 0 {
		p.sends = append(p.sends, shared)
	}
}

// open reports whether the window admits another event. The last may overshoot
// it, so that no event is too large to send.
func (m *Member) open() bool { return m.flight < m.window && m.sent < maxInFlight }

// advance marks the next event as sent and returns its number.
func (m *Member) advance() uint64 {
	m.flight += cost(m.queue[m.sent])
	m.sent++
	m.quiet = 0
	return m.last()
}

func (m *Member) last() uint64 { return m.acked + uint64(m.sent) }

func (p *Producer) transmit(m *Member, seq uint64) {
	p.send(m.ID, Message{Kind: Event, Numbers: []Number{{m.ID, seq}}, Payload: m.queue[seq-m.acked-1]})
}

// Receive takes a consumer's message. It returns the member if that is a new one.
func (p *Producer) Receive(from string, msg Message) (joined *Member) {
	m := p.members[from]
	switch {
	case !msg.Kind.FromConsumer():
	case msg.Kind == Join:
		return p.join(from, m, msg)
	case m == nil || msg.Seq < m.Offset || msg.Seq > m.last():
		if msg.Kind != Leave {
			p.send(from, Message{Kind: Failed, Seq: msg.Seq})
		}
	default:
		m.silent = 0
		m.free(msg.Seq)
		if msg.Kind == Leave || msg.Kind == Nack && !p.resend(m, msg) {
			p.Drop(m)
		}
		for m.sent < len(m.queue) && m.open() {
			p.transmit(m, m.advance())
		}
	}
	return nil
}

func (p *Producer) join(from string, m *Member, msg Message) (joined *Member) {
	if m == nil && len(p.members) >= maxConsumers || m != nil && msg.Nonce < m.nonce {
		return nil
	}
	if m == nil || msg.Nonce > m.nonce {
		if m != nil {
			p.Drop(m)
		}
		offset := p.rng.Uint64N(1<<62) + 1
		m = &Member{
			ID: from, Request: bytes.Clone(msg.Payload), Offset: offset,
			nonce: msg.Nonce, window: max(1, min(p.window, msg.Window)), acked: offset,
		}
		p.members[from], joined = m, m
	}
	m.silent = 0
	p.send(from, Message{Kind: Handshake, Nonce: m.nonce, Seq: m.Offset})
	return joined
}

func (m *Member) free(upTo uint64) {
	for ; m.acked < upTo; m.acked++ {
		m.flight -= cost(m.queue[0])
		m.backlog -= cost(m.queue[0])
		m.queue[0] = nil
		m.queue, m.sent = m.queue[1:], m.sent-1
	}
}

// resend answers a NACK, and reports whether it was well formed.
//
// A heartbeat with a new round follows the resent events. Until a NACK echoes
// that round they may still be on their way, and sending them again would only
// lengthen the queue that delays them.
func (p *Producer) resend(m *Member, nack Message) bool {
	floor := nack.Seq
	for _, r := range nack.Missing {
		if r.First <= floor || r.Last < r.First || r.Last > m.last() {
			return false
		}
		floor = r.Last
	}
	if nack.Round == m.round {
		m.round++
		for _, r := range nack.Missing {
			for seq := max(r.First, m.acked+1); seq <= r.Last; seq++ {
				p.transmit(m, seq)
				p.Resent++
			}
		}
	}
	p.heartbeat(m)
	return true
}

func (p *Producer) heartbeat(m *Member) {
	m.quiet = 0
	p.send(m.ID, Message{Kind: Heartbeat, Seq: m.last(), Round: m.round})
}

// Drop frees a member's backlog and tells it that no more will come.
func (p *Producer) Drop(m *Member) {
	if m.gone {
		return
	}
	if len(m.queue) > 0 {
		p.Abandoned = m.ID
	}
	m.gone, m.queue, m.sent, m.flight, m.backlog = true, nil, 0, 0, 0
	delete(p.members, m.ID)
	p.send(m.ID, Message{Kind: Failed, Seq: m.Offset})
}

// Tick advances time by one step.
func (p *Producer) Tick() {
	for _, m := range p.Members() {
		m.silent++
		m.quiet++
		if m.silent >= TimeoutTicks {
			p.Drop(m)
		} else if m.quiet >= HeartbeatTicks {
			p.heartbeat(m) // no later event would reveal a lost tail
		}
	}
}
