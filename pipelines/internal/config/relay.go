package config

// Relay sets which topics cross the mesh.
type Relay struct{}

func defaultRelay() Relay { return Relay{} }

func (*Relay) validate() error { return nil }
