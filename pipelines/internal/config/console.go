package config

// Console sets the web console.
type Console struct{}

func defaultConsole() Console { return Console{} }

func (*Console) validate() error { return nil }
