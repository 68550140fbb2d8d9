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
// With [Credentials], channels and stores are encrypted and authenticated from
// end to end. What Publish sends is protected on each link only, so a node that
// forwards it can read it, alter it and name another source.
//
// A node does not receive its own messages.
package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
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
	// Site is the party that the node acts for. With Credentials it is their
	// first site, and may be left out. Otherwise the default is the id, up to any tilde.
	Site string
	// Listen is the TCP address for links. If it is empty, the node only dials.
	Listen string
	// Peers are addresses to keep a link to.
	Peers []string
	// Credentials turn on mutual TLS, signed adverts and sealed channels. Without
	// them links are plain TCP, and anyone who can reach the node can join under
	// any id and site.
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

	// AllowWriter says whether a site may write to the stores that this node is
	// the master of. Nil allows all. It must not block.
	AllowWriter func(site string) bool
	// AllowMaster says whether a site may be the master of this node's clones.
	// Nil allows all. It must not block.
	AllowMaster func(site string) bool

	// Log receives a line for each link that comes, goes or is refused, and for each write to a master.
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
	site, _, _ := strings.Cut(c.ID, "~")
	if c.Credentials != nil {
		site = c.Credentials.Sites()[0]
	}
	c.Site = cmp.Or(c.Site, site)
	switch {
	case !codec.ValidID(c.ID):
		return c, fmt.Errorf("overlay: %q is not a node id", c.ID)
	case c.LinkTimeout < 5*tick:
		return c, fmt.Errorf("overlay: a link timeout of %v is below %v", c.LinkTimeout, 5*tick)
	case c.LinkQueue < 0 || c.Window < 0 || c.Window > 1<<30:
		return c, errors.New("overlay: the link queue must be positive, and the window from 1 byte to 1 GiB")
	case c.Credentials != nil && !permits(c.Credentials.Name(), c.ID):
		return c, fmt.Errorf("overlay: the certificate is for %s, and this node is %s", c.Credentials.Name(), c.ID)
	case c.Credentials != nil && c.Site != site:
		return c, fmt.Errorf("overlay: the certificate is for the site %s, and this node is at %s", site, c.Site)
	case !codec.ValidID(c.Site):
		return c, fmt.Errorf("overlay: %q is not the name of a site", c.Site)
	}
	return c, nil
}

// allows asks a rule, which may be nil, about a site. An unknown site is never allowed.
func allows(rule func(site string) bool, site string) bool {
	return rule == nil || site != "" && rule(site)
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
