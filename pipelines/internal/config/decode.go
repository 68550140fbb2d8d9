package config

// Decode sets the flow decoders' limits.
type Decode struct{}

func defaultDecode() Decode { return Decode{} }

func (*Decode) validate() error { return nil }
