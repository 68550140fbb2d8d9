package channel

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// Session is a producer's record of one consumer, from its join until it is dropped.
type Session struct {
	ID      string
	Site    string // for the producer's owner to set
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
func (s *Session) Backlog() int { return s.backlog }

// Gone reports whether the session was dropped, or replaced by a later join.
func (s *Session) Gone() bool { return s.gone }

// Room is how many bytes of the consumer's window are free.
func (s *Session) Room() int {
	if s.gone || len(s.queue) >= maxInFlight {
		return 0
	}
	return max(0, s.window-s.backlog)
}

// Window is the smaller of the two ends' windows.
func (s *Session) Window() int { return s.window }

// Producer is the sending end of a channel.
type Producer struct {
	outbox
	// Abandoned is the id of the last consumer that left before it had acknowledged all its events.
	Abandoned string
	// Resent counts retransmitted events.
	Resent uint64

	window   int
	rng      *rand.Rand
	sessions map[string]*Session
}

// NewProducer makes a producer with up to window bytes in flight to each consumer.
func NewProducer(window int, rng *rand.Rand) *Producer {
	return &Producer{window: window, rng: rng, sessions: map[string]*Session{}}
}

// Sessions lists the consumers' sessions, by id.
func (p *Producer) Sessions() []*Session {
	sessions := make([]*Session, 0, len(p.sessions))
	for _, id := range slices.Sorted(maps.Keys(p.sessions)) {
		sessions = append(sessions, p.sessions[id])
	}
	return sessions
}

// Idle reports whether every event is acknowledged.
func (p *Producer) Idle() bool {
	for _, s := range p.sessions {
		if len(s.queue) > 0 {
			return false
		}
	}
	return true
}

// Send queues an event for some sessions, and keeps the payload. Those with room
// get it in one message; the rest get it as their windows open. The caller
// bounds the queues, by Room or Backlog.
func (p *Producer) Send(payload []byte, to ...*Session) {
	shared := Send{Message: Message{Kind: Event, Payload: payload}}
	for _, s := range to {
		if s.gone {
			continue
		}
		s.queue = append(s.queue, payload)
		s.backlog += cost(payload)
		if s.sent == len(s.queue)-1 && s.open() {
			shared.To = append(shared.To, s.ID)
			shared.Numbers = append(shared.Numbers, Number{s.ID, s.advance()})
		}
	}
	if len(shared.To) > 0 {
		p.sends = append(p.sends, shared)
	}
}

// open reports whether the window admits another event. The last may overshoot
// it, so that no event is too large to send.
func (s *Session) open() bool { return s.flight < s.window && s.sent < maxInFlight }

// advance marks the next event as sent and returns its number.
func (s *Session) advance() uint64 {
	s.flight += cost(s.queue[s.sent])
	s.sent++
	s.quiet = 0
	return s.last()
}

func (s *Session) last() uint64 { return s.acked + uint64(s.sent) }

func (p *Producer) transmit(s *Session, seq uint64) {
	p.send(s.ID, Message{Kind: Event, Numbers: []Number{{s.ID, seq}}, Payload: s.queue[seq-s.acked-1]})
}

// Receive takes a consumer's message. It returns the session if that is a new one.
func (p *Producer) Receive(from string, msg Message) (joined *Session) {
	s := p.sessions[from]
	switch {
	case !msg.Kind.FromConsumer():
	case msg.Kind == Join:
		return p.join(from, s, msg)
	case s == nil || msg.Seq < s.Offset || msg.Seq > s.last():
		if msg.Kind != Leave {
			p.send(from, Message{Kind: Failed, Seq: msg.Seq})
		}
	default:
		s.silent = 0
		s.free(msg.Seq)
		if msg.Kind == Leave || msg.Kind == Nack && !p.resend(s, msg) {
			p.Drop(s)
		}
		for s.sent < len(s.queue) && s.open() {
			p.transmit(s, s.advance())
		}
	}
	return nil
}

// Refuse answers a join that the owner does not admit.
func (p *Producer) Refuse(from string, join Message) {
	p.send(from, Message{Kind: Refused, Nonce: join.Nonce})
}

func (p *Producer) join(from string, s *Session, msg Message) (joined *Session) {
	if s == nil && len(p.sessions) >= maxConsumers || s != nil && msg.Nonce < s.nonce {
		return nil
	}
	if s == nil || msg.Nonce > s.nonce {
		if s != nil {
			p.Drop(s)
		}
		offset := p.rng.Uint64N(1<<62) + 1
		s = &Session{
			ID: from, Request: bytes.Clone(msg.Payload), Offset: offset,
			nonce: msg.Nonce, window: max(1, min(p.window, msg.Window)), acked: offset,
		}
		p.sessions[from], joined = s, s
	}
	s.silent = 0
	p.send(from, Message{Kind: Handshake, Nonce: s.nonce, Seq: s.Offset})
	return joined
}

func (s *Session) free(upTo uint64) {
	for ; s.acked < upTo; s.acked++ {
		s.flight -= cost(s.queue[0])
		s.backlog -= cost(s.queue[0])
		s.queue[0] = nil
		s.queue, s.sent = s.queue[1:], s.sent-1
	}
}

// resend answers a NACK, and reports whether it was well formed.
//
// A heartbeat with a new round follows the resent events. Until a NACK echoes
// that round they may still be on their way, and sending them again would only
// lengthen the queue that delays them.
func (p *Producer) resend(s *Session, nack Message) bool {
	floor := nack.Seq
	for _, r := range nack.Missing {
		if r.First <= floor || r.Last < r.First || r.Last > s.last() {
			return false
		}
		floor = r.Last
	}
	if nack.Round == s.round {
		s.round++
		for _, r := range nack.Missing {
			for seq := max(r.First, s.acked+1); seq <= r.Last; seq++ {
				p.transmit(s, seq)
				p.Resent++
			}
		}
	}
	p.heartbeat(s)
	return true
}

func (p *Producer) heartbeat(s *Session) {
	s.quiet = 0
	p.send(s.ID, Message{Kind: Heartbeat, Seq: s.last(), Round: s.round})
}

// Drop frees a session's backlog and tells it that no more will come.
func (p *Producer) Drop(s *Session) {
	if s.gone {
		return
	}
	if len(s.queue) > 0 {
		p.Abandoned = s.ID
	}
	s.gone, s.queue, s.sent, s.flight, s.backlog = true, nil, 0, 0, 0
	delete(p.sessions, s.ID)
	p.send(s.ID, Message{Kind: Failed, Seq: s.Offset})
}

// Tick advances time by one step.
func (p *Producer) Tick() {
	for _, s := range p.Sessions() {
		s.silent++
		s.quiet++
		if s.silent >= TimeoutTicks {
			p.Drop(s)
		} else if s.quiet >= HeartbeatTicks {
			p.heartbeat(s) // no later event would reveal a lost tail
		}
	}
}
