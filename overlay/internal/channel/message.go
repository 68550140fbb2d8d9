// Package channel delivers events in order over a transport that loses, repeats
// and reorders messages. It does no I/O: messages and ticks go in, and Drain
// returns what to send.
//
// A producer numbers events separately for each consumer, from a random offset.
// So an event can go to any set of consumers as one message, each consumer has
// its own window, and a message of an earlier attachment fits no later one.
package channel

import (
	"github.com/weirflow/weir/overlay/internal/codec"
)

// Timers, in ticks.
const (
	HeartbeatTicks = 5 // between heartbeats, and between ACKs, when idle
	NackTicks      = 2 // stuck at a gap before a NACK
	TimeoutTicks   = 100 * HeartbeatTicks
)

const (
	maxInFlight  = 1 << 16 // events that a consumer has not acknowledged
	maxRanges    = 256     // in a NACK
	maxConsumers = 4096
	eventCost    = 64 // bytes of window that an event takes beyond its payload
)

// Kind says what a message is.
type Kind uint8

// The kinds of message. A consumer sends the first four.
const (
	Join      Kind = iota // Nonce, Window and a request as Payload
	Ack                   // all up to Seq is dealt with
	Nack                  // an Ack, with Missing and the latest Round heard
	Leave                 // a last Ack
	Handshake             // answers Nonce; events start at Seq+1
	Event                 // Numbers and Payload
	Heartbeat             // Seq is the last event sent; Round counts retransmissions
	Failed                // retransmit-failed: nothing after Seq will come
	Refused               // answers Nonce: the consumer is not admitted
)

// FromConsumer reports which way the kind travels.
func (k Kind) FromConsumer() bool { return k <= Leave }

// Number is an event's place in one consumer's sequence.
type Number struct {
	Consumer string
	Seq      uint64
}

// Range is the events from First to Last, both included.
type Range struct{ First, Last uint64 }

// Message is anything that the ends of a channel say.
type Message struct {
	Kind    Kind
	Seq     uint64
	Nonce   uint64
	Round   uint64
	Window  int
	Numbers []Number
	Missing []Range
	Payload []byte
}

// Send is a message and the nodes that it is for.
type Send struct {
	To []string
	Message
}

// AppendHead encodes all but the payload, which follows it.
func (m *Message) AppendHead(b []byte) []byte {
	b = codec.AppendUint(codec.AppendUint(b, m.Kind), m.Seq)
	b = codec.AppendUint(codec.AppendUint(codec.AppendUint(b, m.Nonce), m.Round), m.Window)
	b = codec.AppendUint(b, len(m.Numbers))
	for _, n := range m.Numbers {
		b = codec.AppendUint(codec.AppendText(b, n.Consumer), n.Seq)
	}
	b = codec.AppendUint(b, len(m.Missing))
	for _, r := range m.Missing {
		b = codec.AppendUint(codec.AppendUint(b, r.First), r.Last)
	}
	return b
}

// Parse decodes a message. Its payload aliases b.
func Parse(b []byte) (Message, error) {
	r := codec.NewReader(b)
	m := Message{
		Kind: Kind(r.UpTo("kind", int(Refused))), Seq: r.Uint("number"),
		Nonce: r.Uint("nonce"), Round: r.Uint("round"), Window: r.UpTo("window", 1<<30),
	}
	for range r.Count("consumer count", maxConsumers) {
		m.Numbers = append(m.Numbers, Number{r.Text("consumer", codec.MaxID), r.Uint("number")})
	}
	for range r.Count("range count", maxRanges) {
		m.Missing = append(m.Missing, Range{r.Uint("first missing"), r.Uint("last missing")})
	}
	m.Payload = r.Rest()
	return m, r.Close()
}

// outbox collects messages until the owner drains them.
type outbox struct{ sends []Send }

func (o *outbox) send(to string, m Message) { o.sends = append(o.sends, Send{[]string{to}, m}) }

// Drain returns the messages to send, in order.
func (o *outbox) Drain() []Send {
	sends := o.sends
	o.sends = nil
	return sends
}

func cost(payload []byte) int { return len(payload) + eventCost }
