package config

// Registry says where the registry is.
type Registry struct {
	Listen    string   `koanf:"listen" doc:"Where the registry listens."`
	Addresses []string `koanf:"addresses" doc:"The registry and its standbys, as host:port."`
}

func defaultRegistry() Registry { return Registry{Listen: "127.0.0.1:7070"} }

func (*Registry) validate() error { return nil }
