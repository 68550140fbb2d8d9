package config

import (
	"errors"
	"regexp"
	"time"
)

// Registry says where the registry is, and how it and its callers trust each other.
type Registry struct {
	Listen     string        `koanf:"listen" doc:"Where the registry listens. If it is empty, weir up runs no registry."`
	Advertise  string        `koanf:"advertise" doc:"The host:port that standbys send callers to while this registry leads. Empty takes it from listen."`
	Addresses  []string      `koanf:"addresses" doc:"The registry and its standbys, as host:port. With none, weir up runs its own and the other stages run without one."`
	Name       string        `koanf:"name" doc:"This process's node name. Empty means its host and role, so set it to run two of a role on one host."`
	Epoch      time.Duration `koanf:"epoch" doc:"The length of an epoch. A lease runs to the end of the next epoch."`
	Failover   time.Duration `koanf:"failover" doc:"How long the leader may be silent before a standby takes over."`
	MaxNodes   int           `koanf:"max_nodes" doc:"The highest node id."`
	Token      Secret        `koanf:"token" doc:"A secret that the registry asks of every caller."`
	AdminToken Secret        `koanf:"admin_token" doc:"The secret that drains, bans, pushes and rollbacks need. Give it to the registries and to admins, not to other nodes. Empty admits whoever can read the secret in the registry's data_dir."`
	TLS        TLS           `koanf:"tls"`
	Insecure   bool          `koanf:"insecure" doc:"Listen beyond loopback with neither a token nor mutual TLS."`
	Core       string        `koanf:"core" doc:"The site whose registry lists this site's nodes and pushes settings to them, over the overlay. Empty takes it from relay.export_to. Give this site's own name to have no core."`
}

func defaultRegistry() Registry {
	return Registry{Listen: "127.0.0.1:7070", Epoch: 15 * time.Second, Failover: 4 * time.Second, MaxNodes: 100_000}
}

var (
	nodeNamePattern = regexp.MustCompile(`^[!-~]{0,253}$`)
	tokenPattern    = regexp.MustCompile(`^[!-~]*$`)
)

func (r *Registry) validate() error {
	return errors.Join(
		optionalAddress("registry.listen", r.Listen),
		optionalAddress("registry.advertise", r.Advertise),
		addresses("registry.addresses", r.Addresses...),
		require(nodeNamePattern.MatchString(r.Name), "registry.name", "%q must be at most 253 ASCII characters, with no spaces", r.Name),
		require(r.Epoch >= time.Second && r.Epoch <= 24*time.Hour, "registry.epoch", "%v must be from 1s to 24h", r.Epoch),
		require(r.Failover >= 500*time.Millisecond, "registry.failover", "%v must be at least 500ms", r.Failover),
		require(r.MaxNodes >= 1 && r.MaxNodes <= 1_000_000, "registry.max_nodes", "%d must be from 1 to 1000000", r.MaxNodes),
		require(tokenPattern.MatchString(string(r.Token)), "registry.token", "must be ASCII, with no spaces or line breaks"),
		require(tokenPattern.MatchString(string(r.AdminToken)), "registry.admin_token", "must be ASCII, with no spaces or line breaks"),
		require(r.AdminToken == "" || r.AdminToken != r.Token, "registry.admin_token", "must differ from registry.token, which every node has"),
		require(r.Core == "" || sitePattern.MatchString(r.Core), "registry.core", "%q must be the whole name of one site", r.Core),
		r.TLS.validate("registry.tls"),
	)
}
