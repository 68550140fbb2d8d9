package config

import (
	"errors"
	"regexp"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// Relay sets which topics cross the mesh.
type Relay struct {
	Export   []string `koanf:"export" doc:"Kafka topics that this site offers. Only its own records leave, never those that it imported."`
	ExportTo []string `koanf:"export_to" doc:"The sites that may import them. With TLS, a site is known by its certificate."`
	Import   []string `koanf:"import" doc:"Kafka topics that this site takes from every site that offers them."`
	Stores   []string `koanf:"stores" doc:"Stores that this relay is the master of, such as networks. Each needs one master in the mesh. If no relay names networks, the core takes it."`

	StoreWriters []string `koanf:"store_writers" doc:"The sites that may write to this relay's stores, besides its own."`
	StoreMasters []string `koanf:"store_masters" doc:"With TLS, the sites whose stores this one follows, besides its own. Empty means those of export_to, but a core follows none of its edges."`
}

// CoreSite is the core's usual name.
const CoreSite = "core"

func defaultRelay() Relay { return Relay{ExportTo: []string{CoreSite}} }

// IsCore reports whether the site own is one to which edges send their flows.
func (r *Relay) IsCore(own string) bool {
	return own == CoreSite || slices.Contains(r.Import, schemas.TopicFlows)
}

// Upstreams returns the sites that the site own trusts by default. Being sent a topic,
// as an edge is sent weir.resend, gives a site no power, unless an edge's flows go there.
func (r *Relay) Upstreams(own string) []string {
	sendsFlows := !r.IsCore(own) && (len(r.Export) == 0 || slices.Contains(r.Export, schemas.TopicFlows))
	return slices.DeleteFunc(slices.Clone(r.ExportTo), func(site string) bool { return !sendsFlows && site != CoreSite })
}

// UsesKafka reports whether the relay does more than forward.
func (r *Relay) UsesKafka() bool { return len(r.Export)+len(r.Import)+len(r.Stores) > 0 }

var relayedNamePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (r *Relay) validate() error {
	return errors.Join(
		relayedNames("relay.export", &r.Export),
		relayedNames("relay.import", &r.Import),
		relayedNames("relay.stores", &r.Stores),
		siteNames("relay.export_to", r.ExportTo),
		siteNames("relay.store_writers", r.StoreWriters),
		siteNames("relay.store_masters", r.StoreMasters),
	)
}

func siteNames(key string, sites []string) (err error) {
	for _, site := range sites {
		err = errors.Join(err, require(sitePattern.MatchString(site), key, "%q must be the whole name of one site", site))
	}
	return err
}

// relayedNames checks a list of topics or stores, and removes repeats.
func relayedNames(key string, names *[]string) (err error) {
	slices.Sort(*names)
	*names = slices.Compact(*names)
	for _, name := range *names {
		err = errors.Join(err,
			require(relayedNamePattern.MatchString(name), key, "%q must be a whole name, of letters, digits, dots, dashes or underscores", name),
			require(!schemas.IsSiteTopic(name), key,
				"%s is one site's own state and cannot be relayed; relay weir.flows and weir.bmp", name))
	}
	return err
}

// IsStoreName reports whether a store of this name can be kept in Kafka.
func IsStoreName(name string) bool {
	return name != "" && relayedNamePattern.MatchString(schemas.TopicClonePrefix+name)
}
