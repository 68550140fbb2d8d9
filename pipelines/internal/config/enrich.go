package config

// Enrich sets where a flow's context comes from.
type Enrich struct{}

func defaultEnrich() Enrich { return Enrich{} }

func (*Enrich) validate() error { return nil }
