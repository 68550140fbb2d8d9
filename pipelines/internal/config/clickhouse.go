package config

// ClickHouse says where ClickHouse is.
type ClickHouse struct {
	Addresses      []string `koanf:"addresses" doc:"Servers, as host:port of the native protocol. Empty means the embedded engine."`
	EmbeddedListen string   `koanf:"embedded_listen" doc:"Where the embedded engine listens."`
	Database       string   `koanf:"database" doc:"The database that holds the tables."`
}

func defaultClickHouse() ClickHouse {
	return ClickHouse{EmbeddedListen: "127.0.0.1:9000", Database: "weir"}
}

func (*ClickHouse) validate() error { return nil }
