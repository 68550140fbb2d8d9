package config

import (
	"errors"
	"net"
	"net/netip"
	"time"
)

// Overlay sets this node's place in the mesh.
type Overlay struct {
	Listen      string        `koanf:"listen" doc:"Where other nodes link to this one. Empty means that it only dials."`
	Peers       []string      `koanf:"peers" doc:"Nodes to keep a link to, as host:port. One end of a link is enough."`
	Discover    bool          `koanf:"discover" doc:"Also link to every relay that the registry knows, if there is a registry."`
	Advertise   string        `koanf:"advertise" doc:"The host:port that this relay gives the registry. Empty takes it from listen."`
	ID          string        `koanf:"id" doc:"This node's name in the mesh. Empty means the certificate's name, or else the site."`
	TLS         MeshTLS       `koanf:"tls"`
	Insecure    bool          `koanf:"insecure" doc:"Listen beyond loopback without TLS. Anyone who can reach the port can then read and write the relayed topics."`
	Forward     bool          `koanf:"forward" doc:"Pass on other nodes' traffic. If false, no path goes through this node."`
	Compress    bool          `koanf:"compress" doc:"Compress what this node sends, with zstd."`
	LinkTimeout time.Duration `koanf:"link_timeout" doc:"How long a link may be silent before it counts as lost."`
	LinkQueue   Size          `koanf:"link_queue" doc:"The most data that waits in memory for one link."`
	Window      Size          `koanf:"window" doc:"The most unacknowledged data for one topic and site. Set it to at least twice the topic's rate times the round-trip time."`
}

// MeshTLS names the files that `weir overlay certs` makes.
type MeshTLS struct {
	CAFile   string `koanf:"ca_file" doc:"The mesh's certificate authorities and their revocation lists, as PEM. With cert_file and key_file, it turns on mutual TLS. A running relay reloads all three files when they change."`
	CertFile string `koanf:"cert_file" doc:"This node's certificate, which names its site."`
	KeyFile  string `koanf:"key_file" doc:"That certificate's key."`
}

// Enabled reports whether links use mutual TLS.
func (t MeshTLS) Enabled() bool { return t != MeshTLS{} }

func defaultOverlay() Overlay {
	return Overlay{Discover: true, Forward: true, LinkTimeout: 1500 * time.Millisecond, LinkQueue: 256 << 20, Window: 64 << 20}
}

func (o *Overlay) validate() error {
	host, _, err := net.SplitHostPort(o.Listen)
	addr, _ := netip.ParseAddr(host)
	private := err != nil || host == "localhost" || addr.IsLoopback()
	return errors.Join(
		optionalAddress("overlay.listen", o.Listen),
		optionalAddress("overlay.advertise", o.Advertise),
		addresses("overlay.peers", o.Peers...),
		require(o.ID == "" || sitePattern.MatchString(o.ID), "overlay.id",
			"%q must be 1 to 63 letters, digits, dots, dashes or underscores", o.ID),
		require(!o.TLS.Enabled() || o.TLS.CAFile != "" && o.TLS.CertFile != "" && o.TLS.KeyFile != "",
			"overlay.tls", "set all of ca_file, cert_file and key_file; `weir overlay certs` makes them"),
		require(private || o.TLS.Enabled() || o.Insecure, "overlay.listen",
			"%s is beyond loopback; set overlay.tls (see `weir overlay certs`), or overlay.insecure: true", o.Listen),
		require(o.LinkTimeout >= 500*time.Millisecond, "overlay.link_timeout", "%v must be at least 500ms", o.LinkTimeout),
		require(o.LinkQueue >= 1<<20, "overlay.link_queue", "%v must be at least 1 MiB", o.LinkQueue),
		require(o.Window >= 1<<20 && o.Window <= 1<<30, "overlay.window", "%v must be from 1 MiB to 1 GiB", o.Window),
	)
}
