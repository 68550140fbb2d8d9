package config

import (
	"errors"
	"time"
)

// Kafka says where Kafka is, and how Weir's topics are made.
type Kafka struct {
	Brokers        []string      `koanf:"brokers" doc:"Brokers, as host:port. Empty means the embedded broker."`
	EmbeddedListen string        `koanf:"embedded_listen" doc:"Where the embedded broker listens."`
	TLS            TLS           `koanf:"tls"`
	SASL           SASL          `koanf:"sasl"`
	Partitions     int32         `koanf:"partitions" doc:"Partitions of weir.flows when Weir creates it. It is the most workers that can share the load."`
	Replicas       int16         `koanf:"replicas" doc:"Replicas of each topic that Weir creates. 0 takes the broker's default."`
	Retention      time.Duration `koanf:"retention" doc:"How long weir.flows keeps datagrams, and so how far back a replay can reach."`
	Compression    string        `koanf:"compression" doc:"none, lz4, snappy or zstd. snappy takes the least CPU, and zstd the least disk."`
}

// SASL holds Kafka credentials.
type SASL struct {
	Mechanism string `koanf:"mechanism" doc:"plain, scram-sha-256 or scram-sha-512. Empty turns SASL off."`
	Username  string `koanf:"username" doc:"The SASL user."`
	Password  Secret `koanf:"password" doc:"That user's password."`
}

func defaultKafka() Kafka {
	return Kafka{EmbeddedListen: "127.0.0.1:9092", Partitions: 4, Retention: 24 * time.Hour, Compression: "snappy"}
}

// Embedded reports whether `weir up` runs the broker itself.
func (k *Kafka) Embedded() bool { return len(k.Brokers) == 0 }

// Seeds returns the brokers to dial first.
func (k *Kafka) Seeds() []string {
	if k.Embedded() {
		return []string{k.EmbeddedListen}
	}
	return k.Brokers
}

func (k *Kafka) validate() error {
	return errors.Join(
		addresses("kafka.brokers", k.Brokers...),
		addresses("kafka.embedded_listen", k.EmbeddedListen),
		k.TLS.validate("kafka.tls"),
		oneOf("kafka.sasl.mechanism", &k.SASL.Mechanism, "", "plain", "scram-sha-256", "scram-sha-512"),
		require((k.SASL.Mechanism == "") == (k.SASL.Username == ""), "kafka.sasl", "mechanism and username go together"),
		require(!k.Embedded() || (k.TLS == TLS{} && k.SASL == SASL{}), "kafka.brokers",
			"must be set to use kafka.tls or kafka.sasl; the embedded broker has neither"),
		positive("kafka.partitions", k.Partitions),
		require(k.Replicas >= 0, "kafka.replicas", "must not be negative"),
		positive("kafka.retention", k.Retention),
		oneOf("kafka.compression", &k.Compression, "none", "lz4", "snappy", "zstd"),
	)
}
