package collect

import (
	"context"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// gate keeps the outboxes from writing to Kafka until it opens. It stalls their
// clients' first connections, so records wait just as they do in an outage.
type gate struct {
	clients context.Context // ends the clients, and with them any wait
	abandon func()
	opened  context.Context
	open    func()
}

func newGate() *gate {
	g := &gate{}
	g.clients, g.abandon = context.WithCancel(context.Background())
	g.opened, g.open = context.WithCancel(g.clients)
	return g
}

func (g *gate) options() []kgo.Opt { return []kgo.Opt{kgo.WithContext(g.clients), kgo.WithHooks(g)} }

// OnBrokerConnect is a hook that the client calls after each dial.
func (g *gate) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) { <-g.opened.Done() }
