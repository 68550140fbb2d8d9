package relay

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// visitorSeparator separates a short-lived node's id from the relay id that it borrows.
const visitorSeparator = "~"

// IsVisitor reports whether a node is a command, such as `weir overlay sub`, and not a relay.
func IsVisitor(id string) bool { return strings.Contains(id, visitorSeparator) }

// Visit is the short-lived node with which a command joins the mesh. It forwards nothing.
type Visit struct {
	*overlay.Node
	// Home is the relay that the settings describe if it is in the mesh, and
	// otherwise the first node that answered.
	Home string
}

// Join enters the mesh through the site's own relay and through overlay.peers.
// It waits up to timeout for one of them. OnEvent may be nil.
func Join(ctx context.Context, c *config.Config, timeout time.Duration, onEvent func(overlay.Event)) (*Visit, error) {
	settings, _, err := nodeConfig(c)
	if err != nil {
		return nil, err
	}
	if certificate := settings.Credentials; certificate != nil {
		if _, err := checkExpiry(certificate, time.Now()); err != nil {
			return nil, fmt.Errorf("%w; %s", err, renewalStep(certificate))
		}
	}
	if c.Overlay.Listen != "" {
		settings.Peers = append([]string{hostPort(c.Overlay.Listen, "127.0.0.1")}, settings.Peers...)
	}
	if len(settings.Peers) == 0 {
		return nil, ErrNoMesh
	}
	home := settings.ID
	settings.ID += visitorSeparator + strings.ToLower(rand.Text()[:8])
	settings.Listen, settings.Leaf, settings.OnEvent = "", true, onEvent
	node, err := overlay.Start(settings)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	first, err := node.AwaitPeer(ctx)
	if err != nil {
		node.Close()
		return nil, fmt.Errorf("no relay answered at %s; is `weir relay` or `weir up` running there?\n%w", strings.Join(settings.Peers, ", "), err)
	}
	if !slices.ContainsFunc(node.Nodes(), func(n overlay.NodeInfo) bool { return n.ID == home }) {
		home = first
	}
	return &Visit{node, home}, nil
}
