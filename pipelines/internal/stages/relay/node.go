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

	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// ErrNoMesh says that the settings name no way into a mesh.
var ErrNoMesh = errors.New("the overlay is not set up: set overlay.listen or overlay.peers")

// nodeConfig turns the settings into those of this site's relay.
func nodeConfig(c *config.Config) (overlay.Config, error) {
	o := &c.Overlay
	node := overlay.Config{
		ID: o.ID, Listen: o.Listen, Peers: o.Peers, Leaf: !o.Forward, Compress: o.Compress,
		LinkTimeout: o.LinkTimeout, LinkQueue: int(o.LinkQueue), Window: int(o.Window),
	}
	if o.TLS.Enabled() {
		authority, errCA := bounded.ReadFile(o.TLS.CAFile, bounded.Credential)
		certificate, errCert := bounded.ReadFile(o.TLS.CertFile, bounded.Credential)
		key, errKey := bounded.ReadFile(o.TLS.KeyFile, bounded.Credential)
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

// hostPort makes a listening address dialable, by putting a host in place of a wildcard.
func hostPort(listen, fallback string) string {
	host, port, _ := net.SplitHostPort(listen) // the config has checked it
	if addr, _ := netip.ParseAddr(host); host == "" || addr.IsUnspecified() {
		host = fallback
	}
	return net.JoinHostPort(host, port)
}
