package config

import (
	"errors"
	"path/filepath"
	"time"
)

// Networks says where the operator's own names for prefixes come from.
type Networks struct {
	Prefixes []Network    `koanf:"prefixes" doc:"Networks given here. For one prefix they override the overlay's store, then files, then sources."`
	Files    []string     `koanf:"files" doc:"CSV or JSON files with prefix, name, role, site, tenant, asn, vrf and status. A file is read again when it changes."`
	Sources  []HTTPSource `koanf:"sources" doc:"HTTP sources of the same CSV or JSON, or NetBox's list of prefixes."`
}

// Network describes a prefix. What it leaves empty comes from the prefixes that cover it.
type Network struct {
	Prefix Subnet `koanf:"prefix" doc:"The prefix."`
	Name   string `koanf:"name" doc:"The value of src_net_name and dst_net_name."`
	Role   string `koanf:"role" doc:"The value of src_net_role and dst_net_role."`
	Site   string `koanf:"site" doc:"The value of src_net_site and dst_net_site."`
	Tenant string `koanf:"tenant" doc:"The value of src_net_tenant and dst_net_tenant."`
	ASN    ASN    `koanf:"asn" doc:"Its AS number, used as enrich.as_order says."`
	VRF    string `koanf:"vrf" doc:"The VRF that it is in: a name, a route distinguisher, or both as in blue (65000:1). Empty means none."`
}

// HTTPSource is a list that is fetched over HTTP.
type HTTPSource struct {
	URL           string        `koanf:"url" doc:"The first page. Further pages are found from the JSON's next, or from a Link header."`
	Authorization Secret        `koanf:"authorization" doc:"The Authorization header, such as Token 0123abcd for NetBox."`
	Interval      time.Duration `koanf:"interval" doc:"How often it is fetched. 0 means 10m."`
	TLS           TLS           `koanf:"tls"`
}

func (n *Networks) validate() error {
	defer func() { // afterwards, so that errors count the items as they were written
		n.Files = distinctLast(n.Files, filepath.Clean)
		n.Sources = distinctLast(n.Sources, func(s HTTPSource) string { return s.URL })
	}()
	return errors.Join(
		each("enrich.networks.prefixes", n.Prefixes, func(p *Network, key string) error {
			return require(p.Prefix.IsValid(), key, "give a prefix, such as 192.0.2.0/24")
		}),
		each("enrich.networks.sources", n.Sources, (*HTTPSource).validate),
	)
}

func (s *HTTPSource) validate(key string) error {
	return errors.Join(
		webURLWithoutUser(key+".url", s.URL, "put them in authorization, which is kept hidden"),
		require(s.Interval == 0 || s.Interval >= time.Second, key+".interval", "%v must be at least 1s", s.Interval),
		s.TLS.validate(key+".tls"),
	)
}
