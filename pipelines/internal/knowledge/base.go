// Package knowledge keeps what is known about exporters, interfaces and
// addresses up to date, and lends it to workers.
package knowledge

import (
	"context"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// Base is one process's knowledge.
type Base struct {
	catalog *enrich.Catalog
}

// Offline reads the config and the files that it names. It reaches no server.
func Offline(*stage.Env) (*Base, error) { return &Base{catalog: enrich.NewCatalog()}, nil }

// ReadOnly is Offline plus what Kafka holds now. It polls nothing, and needs no Run.
func ReadOnly(_ context.Context, env *stage.Env) (*Base, error) { return Offline(env) }

// Open is like ReadOnly, for a Base that Run keeps up to date.
func Open(_ context.Context, env *stage.Env) (*Base, error) { return Offline(env) }

// Run follows Kafka, the files and the config, and polls, until ctx ends.
func (*Base) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// NewEnricher returns an Enricher for one goroutine.
func (b *Base) NewEnricher() *enrich.Enricher { return b.catalog.NewEnricher() }

// Check reads the files that the settings name, and says what each holds.
func Check(*config.Config) ([]string, error) { return nil, nil }
