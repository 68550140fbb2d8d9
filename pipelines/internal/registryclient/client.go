// Package registryclient connects stages and commands to the registry, and interprets its answers.
package registryclient

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/registry"
)

// Dial returns a client of the configured registry, or else of the one that
// `weir up` runs with this config.
func Dial(c *config.Registry) (*registry.Client, error) { return dial(c, "") }

func dial(c *config.Registry, adminToken string) (*registry.Client, error) {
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
	return registry.NewClient(registry.ClientOptions{Addresses: addresses, TLS: conf, Token: string(c.Token), AdminToken: adminToken})
}

// Explain adds what to do about an error from the registry.
func Explain(err error) error {
	switch {
	case errors.Is(err, registry.ErrNameInUse):
		return fmt.Errorf("%w; give each its own, as with --set registry.name=worker-2", err)
	case errors.Is(err, registry.ErrUnauthenticated):
		return fmt.Errorf("%w; check registry.token", err)
	case errors.Is(err, registry.ErrNotAdmin):
		return fmt.Errorf("%w; set the same registry.admin_token here and at the registries, "+
			"or, if they have none, run this on the registry's host as its user, with its data_dir", err)
	case errors.Is(err, registry.ErrUnavailable):
		return fmt.Errorf("%w; check that `weir up` or `weir registry` runs and reaches Kafka, and check registry.addresses and registry.tls", err)
	case errors.Is(err, registry.ErrNoFreeID):
		return fmt.Errorf("%w; raise registry.max_nodes", err)
	}
	return err
}
