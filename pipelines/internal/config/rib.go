package config

// RIB sets which routes are kept, and for how long.
type RIB struct{}

func defaultRIB() RIB { return RIB{} }

func (*RIB) validate() error { return nil }
