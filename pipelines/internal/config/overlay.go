package config

// Overlay sets this node's place in the mesh.
type Overlay struct{}

func defaultOverlay() Overlay { return Overlay{} }

func (*Overlay) validate() error { return nil }
