// Package overlay carries messages between nodes that are linked in any way,
// loops included. Each node knows the paths to all others; the sender picks
// the route, and a lost link revokes the paths through it.
//
// There are three ways to use a [Node]:
//
//   - [Node.Publish] and [Node.Subscribe] are the fastest. A message is lost if a link on its way fails.
//   - [Node.Produce] and [Node.Consume] make a channel, which delivers each event once and in order.
//   - [Node.Master] and [Node.Clone] replicate a key-value store.
//
// A node does not receive its own messages.
package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weirflow/weir/overlay/internal/codec"
	"github.com/weirflow/weir/overlay/internal/wire"
)

// Limits, in bytes.
const (
	MaxPayload = wire.MaxPayload - 1<<20 // leaves room for a channel's header
	MaxName    = 1000                    // of a topic, prefix, channel or store
)

// ErrClosed is returned once a node, producer or store has been closed.
var ErrClosed = errors.New("overlay: closed")

// Config sets up a node. Only ID is required.
type Config struct {
	// ID is the node's name, unique in the mesh and the same after a restart:
	// up to 128 letters, digits, dots, dashes, underscores and tildes.
	ID string
	// Listen is the TCP address for links. If it is empty, the node only dials.
	Listen string
	// Peers are addresses to keep a link to.
	Peers []string
	// Credentials turn on mutual TLS. Without them links are plain TCP, and
	// anyone who can reach the node can join under any id.
	Credentials *Credentials
	// Leaf turns forwarding off: no path passes through this node.
	Leaf bool
	// Compress compresses the batches that this node sends.
	Compress bool
	// LinkTimeout is the silence after which a link counts as lost. The default is 1.5 s.
	LinkTimeout time.Duration
	// LinkQueue bounds the bytes that wait for one link. The default is 256 MiB.
	LinkQueue int
	// Window bounds the unacknowledged bytes of each consumer of a channel. The default is 64 MiB.
	Window int

	// Log receives a line for each link that comes, goes or is refused.
	Log *slog.Logger
	// OnEvent is called with each event, in order. It must not block.
	OnEvent func(Event)
	// OnBatch is called with the time spent checking, delivering and forwarding
	// each batch received. It must not block.
	OnBatch func(time.Duration)
}

func (c Config) withDefaults() (Config, error) {
	c.LinkTimeout = cmp.Or(c.LinkTimeout, 1500*time.Millisecond)
	c.LinkQueue = cmp.Or(c.LinkQueue, 256<<20)
	c.Window = cmp.Or(c.Window, 64<<20)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	switch {
	case !codec.ValidID(c.ID):
		return c, fmt.Errorf("overlay: %q is not a node id", c.ID)
	case c.LinkTimeout < 5*tick:
		return c, fmt.Errorf("overlay: a link timeout of %v is below %v", c.LinkTimeout, 5*tick)
	case c.LinkQueue < 0 || c.Window < 0 || c.Window > 1<<30:
		return c, errors.New("overlay: the link queue must be positive, and the window from 1 byte to 1 GiB")
	case c.Credentials != nil && !permits(c.Credentials.Name(), c.ID):
		return c, fmt.Errorf("overlay: the certificate is for %s, and this node is %s", c.Credentials.Name(), c.ID)
	}
	return c, nil
}

// checkName checks a topic, prefix, channel or store name. Topics that start
// with a zero byte carry the channels and stores.
func checkName(name string) error {
	if len(name) > MaxName || name != "" && name[0] == 0 {
		return fmt.Errorf("overlay: the name %.40q starts with a zero byte or is longer than %d bytes", name, MaxName)
	}
	return nil
}

func tooLarge(payload []byte, limit int) error {
	return fmt.Errorf("overlay: a payload of %d bytes is above the limit of %d", len(payload), limit)
}
