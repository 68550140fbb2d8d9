package relay

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// ErrNoMesh says that the settings name no way into a mesh.
var ErrNoMesh = errors.New("the overlay is not set up: set overlay.listen or overlay.peers")

// nodeConfig returns the overlay's config for this site's relay, and the TLS files that it has read.
func nodeConfig(c *config.Config) (node overlay.Config, files tlsFiles, err error) {
	o := &c.Overlay
	node = overlay.Config{
		ID: o.ID, Site: c.Site, Listen: o.Listen, Peers: o.Peers, Leaf: !o.Forward, Compress: o.Compress,
		LinkTimeout: o.LinkTimeout, LinkQueue: int(o.LinkQueue), Window: int(o.Window),
	}
	if o.TLS.Enabled() {
		if files, err = readTLSFiles(o.TLS); err == nil {
			node.Credentials, err = files.credentials()
		}
		if err != nil {
			return node, files, fmt.Errorf("overlay.tls: %w", err)
		}
		node.ID, node.Site = cmp.Or(node.ID, node.Credentials.Name()), node.Credentials.Sites()[0]
	}
	node.ID = cmp.Or(node.ID, defaultID(c))
	own := node.Site
	node.AllowWriter = func(site string) bool { return site == own || slices.Contains(c.Relay.StoreWriters, site) }
	node.AllowMaster = func(site string) bool { return mayBeMaster(c, own, site) }
	return node, files, nil
}

// mayBeMaster reports whether the site own accepts a store's master at the given site. A
// master decides what its store holds, whatever relay.store_writers says. Without TLS any node
// can claim any site, so every site is accepted.
func mayBeMaster(c *config.Config, own, site string) bool {
	masters := c.Relay.StoreMasters
	if len(masters) == 0 {
		masters = c.Relay.Upstreams(own)
	}
	return site == own || slices.Contains(masters, site) || !c.Overlay.TLS.Enabled()
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9.-]`)

// defaultID is the site's name. Relays whose site has none, such as those that
// only forward, still need distinct ids.
func defaultID(c *config.Config) string {
	if c.Site != config.Default().Site {
		return c.Site
	}
	host, _ := os.Hostname() // without one, the checksum of the settings tells relays apart
	settings := crc32.ChecksumIEEE(fmt.Append(nil, c.Overlay.Listen, c.Overlay.Peers, c.Kafka.Seeds()))
	return fmt.Sprintf("%s-%s-%08x", c.Site, notInID.ReplaceAllString(host, ""), settings)
}

// hostPort makes a listening address dialable, by putting a host in place of a wildcard.
func hostPort(listen, fallback string) string {
	host, port, _ := net.SplitHostPort(listen) // the config has checked it
	if addr, _ := netip.ParseAddr(host); host == "" || addr.IsUnspecified() {
		host = fallback
	}
	return net.JoinHostPort(host, port)
}
