package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// ErrNoMesh says that the settings name no way into a mesh.
var ErrNoMesh = errors.New("the overlay is not set up: set overlay.listen or overlay.peers")

// visitorMark separates a short-lived node's id from the relay id that it borrows.
const visitorMark = "~"

// IsVisitor reports whether a node is a command, such as `weir overlay sub`, and not a relay.
func IsVisitor(id string) bool { return strings.Contains(id, visitorMark) }

// nodeConfig turns the settings into those of this site's relay.
func nodeConfig(c *config.Config) (overlay.Config, error) {
	o := &c.Overlay
	node := overlay.Config{
		ID: o.ID, Listen: o.Listen, Peers: o.Peers, Leaf: !o.Forward, Compress: o.Compress,
		LinkTimeout: o.LinkTimeout, LinkQueue: int(o.LinkQueue), Window: int(o.Window),
	}
	if o.TLS.Enabled() {
		authority, errCA := os.ReadFile(o.TLS.CAFile)
		certificate, errCert := os.ReadFile(o.TLS.CertFile)
		key, errKey := os.ReadFile(o.TLS.KeyFile)
		err := cmp.Or(errCA, errCert, errKey)
		if err == nil {
			node.Credentials, err = overlay.NewCredentials(authority, certificate, key)
		}
		if err != nil {
			return node, fmt.Errorf("overlay.tls: %w", err)
		}
		node.ID = cmp.Or(node.ID, node.Credentials.Name())
	}
	node.ID = cmp.Or(node.ID, defaultID(c))
	return node, nil
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9.-]`)

// defaultID is the site's name. Relays whose site has none, such as those that
// only forward, still need distinct ids.
func defaultID(c *config.Config) string {
	if c.Site != config.Default().Site {
		return c.Site
	}
	host, _ := os.Hostname() // without one, the settings must do
	settings := crc32.ChecksumIEEE(fmt.Append(nil, c.Overlay.Listen, c.Overlay.Peers, c.Kafka.Seeds()))
	return fmt.Sprintf("%s-%s-%08x", c.Site, notInID.ReplaceAllString(host, ""), settings)
}

// Visit is a command's stay in the mesh, as a node that forwards nothing.
type Visit struct {
	*overlay.Node
	// Home is the relay that the settings describe if it is in the mesh, and
	// otherwise the first node that answered.
	Home string
}

// Join enters the mesh through the site's own relay and through overlay.peers.
// It waits up to patience for one of them. OnEvent may be nil.
func Join(ctx context.Context, c *config.Config, patience time.Duration, onEvent func(overlay.Event)) (*Visit, error) {
	settings, err := nodeConfig(c)
	if err != nil {
		return nil, err
	}
	if c.Overlay.Listen != "" {
		settings.Peers = append([]string{hostPort(c.Overlay.Listen, "127.0.0.1")}, settings.Peers...)
	}
	if len(settings.Peers) == 0 {
		return nil, ErrNoMesh
	}
	home := settings.ID
	settings.ID += visitorMark + strings.ToLower(rand.Text()[:8])
	settings.Listen, settings.Leaf, settings.OnEvent = "", true, onEvent
	node, err := overlay.Start(settings)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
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

// hostPort makes a listening address dialable, by putting a host in place of a wildcard.
func hostPort(listen, fallback string) string {
	host, port, _ := net.SplitHostPort(listen) // the config has checked it
	if addr, _ := netip.ParseAddr(host); host == "" || addr.IsUnspecified() {
		host = fallback
	}
	return net.JoinHostPort(host, port)
}
