// Package registry wires the registry to the stages: it keeps the registry's
// log in Kafka, runs the server, and joins each process to it.
package registry

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
)

// standsAlone reports whether this process runs both its broker and its registry.
// No other can have its role then, so it needs no host name, which a container
// changes at each start.
func standsAlone(env *stage.Env) bool {
	return env.Runs.Broker && len(env.Config.Registry.Addresses) == 0
}

// Dial returns a client of the configured registry, or else of the one that
// `weir up` runs with this config.
func Dial(c *config.Registry) (*registry.Client, error) {
	addresses := c.Addresses
	if len(addresses) == 0 {
		if c.Listen == "" {
			return nil, errors.New("there is no registry: set registry.addresses")
		}
		addresses = []string{cmp.Or(c.Advertise, c.Listen)}
	}
	conf, err := c.TLS.Client()
	if err != nil {
		return nil, fmt.Errorf("registry.tls.%w", err)
	}
	return registry.NewClient(registry.ClientOptions{Addresses: addresses, TLS: conf, Token: string(c.Token)})
}

// Explain adds what to do about an error from the registry.
func Explain(err error) error {
	switch {
	case errors.Is(err, registry.ErrNameInUse):
		return fmt.Errorf("%w; give each its own, as with --set registry.name=worker-2", err)
	case errors.Is(err, registry.ErrUnauthenticated):
		return fmt.Errorf("%w; check registry.token", err)
	case errors.Is(err, registry.ErrUnavailable):
		return fmt.Errorf("%w; check that `weir up` or `weir registry` runs and reaches Kafka, and check registry.addresses and registry.tls", err)
	case errors.Is(err, registry.ErrNoFreeID):
		return fmt.Errorf("%w; raise registry.max_nodes", err)
	}
	return err
}
