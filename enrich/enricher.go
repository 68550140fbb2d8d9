// Package enrich gives flows their names, classes and places.
package enrich

import "github.com/weirflow/weir/schemas"

// Catalog holds what is known.
type Catalog struct{}

// NewCatalog returns a Catalog that knows nothing.
func NewCatalog() *Catalog { return &Catalog{} }

// Enricher applies a Catalog to flows, on one goroutine.
type Enricher struct{}

// NewEnricher returns an Enricher for one goroutine.
func (*Catalog) NewEnricher() *Enricher { return &Enricher{} }

// Before describes the flows' exporters and interfaces.
func (*Enricher) Before([]schemas.Flow) {}

// After describes the addresses of the flows that Before was last given.
func (*Enricher) After([]schemas.Flow) {}
