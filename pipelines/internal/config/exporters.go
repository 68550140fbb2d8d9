package config

import (
	"errors"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
)

// Scope picks the exporters that an entry of a list applies to.
type Scope struct {
	Subnet Subnet `koanf:"subnet" doc:"The exporters' address or prefix. Empty means all."`
	Site   string `koanf:"site" doc:"The exporters' site. Empty means all."`
}

// Covers reports whether the entry applies to an exporter.
func (s Scope) Covers(site string, addr netip.Addr) bool {
	return (s.Site == "" || s.Site == site) && (!s.Subnet.IsValid() || s.Subnet.Contains(addr))
}

// rank is higher for a scope that is more specific.
func (s Scope) rank() int {
	rank := 2 * s.Subnet.Bits()
	if s.Site != "" {
		rank++
	}
	return rank
}

type scoped interface {
	Covers(site string, addr netip.Addr) bool
	rank() int
}

// Covering returns the entries that apply to an exporter, the most specific first.
func Covering[T scoped](entries []T, site string, addr netip.Addr) []T {
	var found []T
	for _, entry := range entries {
		if entry.Covers(site, addr) {
			found = append(found, entry)
		}
	}
	slices.SortStableFunc(found, func(a, b T) int { return b.rank() - a.rank() })
	return found
}

// Exporter describes exporters, and says how their flows are read.
type Exporter struct {
	Scope         `koanf:",squash"`
	Name          string      `koanf:"name" doc:"The value of exporter_name."`
	Group         string      `koanf:"group" doc:"The value of exporter_group."`
	Role          string      `koanf:"role" doc:"The value of exporter_role."`
	Region        string      `koanf:"region" doc:"The value of exporter_region."`
	Tenant        string      `koanf:"tenant" doc:"The value of exporter_tenant."`
	Identity      string      `koanf:"identity" doc:"For senders behind NAT or a replicator: agent takes the sFlow agent address or the IPFIX exporter address as the exporter, and an address is taken as given. For this key, subnet means the datagrams' source."`
	Decapsulate   []string    `koanf:"decapsulate" doc:"Tunnels whose inner packet is stored in place of the outer: vxlan, gre, ipip and srv6."`
	ReplyCounters bool        `koanf:"reply_counters" doc:"Fields 23 and 24 count the reply direction, as on Meraki MX and nProbe, and give a reverse row."`
	Interfaces    []Interface `koanf:"interfaces" doc:"The exporters' interfaces."`
}

// Interface describes one of an exporter's interfaces.
type Interface struct {
	Index        uint32 `koanf:"index" doc:"The ifIndex that flows carry."`
	Name         string `koanf:"name" doc:"The interface's name."`
	Description  string `koanf:"description" doc:"Its description."`
	Speed        Speed  `koanf:"speed" doc:"Its speed: Mbit/s, or a number with a unit, such as 100G."`
	Boundary     string `koanf:"boundary" doc:"external for a link to another network, or internal for a link between two of your exporters."`
	Connectivity string `koanf:"connectivity" doc:"The kind of link, such as transit, pni or ix."`
	Provider     string `koanf:"provider" doc:"Who is at the other end."`
}

// Sampling sets the sampling rate of exporters.
type Sampling struct {
	Scope   `koanf:",squash"`
	Force   uint32 `koanf:"force" doc:"The rate to store, whatever the exporter says."`
	Default uint32 `koanf:"default" doc:"The rate to store when the exporter gives none."`

	RateLimit uint32 `koanf:"rate_limit" doc:"The most flows a second to store of each exporter. Above it they are sampled again, and their sampling rate is raised to match. 0 means no limit."`
}

func (e *Exporter) validate(key string) error {
	e.Identity = strings.ToLower(e.Identity)
	_, notAddress := netip.ParseAddr(e.Identity)
	seen := map[uint32]bool{}
	return errors.Join(
		require(e.Identity == "" || e.Identity == "agent" || notAddress == nil,
			key+".identity", "%q is not agent or an address", e.Identity),
		someOf(key+".decapsulate", e.Decapsulate, "vxlan", "gre", "ipip", "srv6"),
		each(key+".interfaces", e.Interfaces, func(i *Interface, key string) error {
			repeated := seen[i.Index]
			seen[i.Index] = true
			return errors.Join(
				require(i.Index > 0, key+".index", "give the interface's ifIndex"),
				require(!repeated, key+".index", "%d is used twice", i.Index),
				optionalOneOf(key+".boundary", &i.Boundary, "external", "internal"),
			)
		}),
	)
}

func (s *Sampling) validate(key string) error {
	return require(s.Force > 0 || s.Default > 0 || s.RateLimit > 0, key, "give force, default or rate_limit")
}

// Inventory says where else exporters and their interfaces are described.
type Inventory struct {
	Files   []string     `koanf:"files" doc:"CSV or JSON files of exporters and interfaces. enrich.exporters overrides them. A file is read again when it changes."`
	Sources []HTTPSource `koanf:"sources" doc:"HTTP sources of the same CSV or JSON, or NetBox's list of devices. Files override them."`
}

func (i *Inventory) validate() error {
	err := each("enrich.inventory.sources", i.Sources, (*HTTPSource).validate)
	i.Files, i.Sources = distinctLast(i.Files, filepath.Clean), distinctLast(i.Sources, func(s HTTPSource) string { return s.URL })
	return err
}
