package config

import (
	"errors"
	"regexp"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// Relay sets which topics cross the mesh.
type Relay struct {
	Export []string `koanf:"export" doc:"Kafka topics that this site offers. Only its own records leave, never those that it imported."`
	Import []string `koanf:"import" doc:"Kafka topics that this site takes from every site that offers them."`
	Stores []string `koanf:"stores" doc:"Stores that this relay is the master of, such as networks. Each needs one master in the mesh. If no relay names networks, the core takes it."`
}

// UsesKafka reports whether the relay does more than forward.
func (r *Relay) UsesKafka() bool { return len(r.Export)+len(r.Import)+len(r.Stores) > 0 }

var relayedNamePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (r *Relay) validate() error {
	return errors.Join(
		relayedNames("relay.export", &r.Export),
		relayedNames("relay.import", &r.Import),
		relayedNames("relay.stores", &r.Stores),
	)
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
