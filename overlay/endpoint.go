package overlay

import (
	"github.com/weirflow/weir/overlay/internal/channel"
	"github.com/weirflow/weir/overlay/internal/wire"
)

// The first two bytes of the topics that carry channels and stores. The name follows.
const (
	toProducer = "\x00p"
	toConsumer = "\x00c"
	toMaster   = "\x00m"
	toClone    = "\x00k"
)

// address says which messages an endpoint gets.
type address struct {
	topic string
	from  string // empty for any node
}

// endpoint is one end of a channel or store.
type endpoint interface {
	// receive takes a message from a node, and that node's sites. It must copy what it keeps of the message.
	receive(from string, sites []string, m channel.Message)
	tick()
}

// attach gives an address to an endpoint, unless it is taken.
func (n *Node) attach(a address, e endpoint) (ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if ok = n.endpoints[a] == nil; ok {
		n.endpoints[a] = e
	}
	return ok
}

func (n *Node) detach(a address, e endpoint) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.endpoints[a] == e {
		delete(n.endpoints, a)
	}
}

// dispatch hands a message to its endpoint. A bad one closes no link, because
// the neighbour that brought it has not looked inside.
func (n *Node) dispatch(m Message) {
	n.mu.Lock()
	from, e := n.identities[m.Source], n.endpoints[address{m.Topic, m.Source}]
	if e == nil {
		e = n.endpoints[address{topic: m.Topic}]
	}
	n.mu.Unlock()
	if from == nil { // it is not trusted, or its adverts are still on their way
		n.counts.unauthentic.Add(1)
		return
	}
	if n.keyring != nil {
		buffer := wire.NewBuffer(len(m.Payload))
		defer buffer.Free()
		var ok bool
		if m.Payload, ok = n.open(buffer.B, from, m); !ok {
			return
		}
	}
	if parsed, err := channel.Parse(m.Payload); err != nil {
		n.counts.malformed.Add(1)
	} else if e != nil {
		e.receive(m.Source, from.sites, parsed)
	}
}

// transmit sends a state machine's messages.
func (n *Node) transmit(topic string, lane int, sends []channel.Send) {
	var head []byte
	for _, s := range sends {
		if n.keyring != nil {
			n.sendSealed(topic, lane, s)
			continue
		}
		head = s.AppendHead(head[:0])
		n.out.direct(s.To, topic, lane, head, s.Payload)
	}
}
