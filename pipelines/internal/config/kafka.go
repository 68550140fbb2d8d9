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
	Partitions     int32         `koanf:"partitions" doc:"Partitions of weir.flows when Weir creates it. At most this many workers can share the load."`
	Replicas       int16         `koanf:"replicas" doc:"Replicas of each topic that Weir creates. 0 takes the broker's default."`
	Retention      time.Duration `koanf:"retention" doc:"How long weir.flows keeps datagrams, and so how far back a replay can reach. Unset, it leaves existing topics as they are. Only weir migrate --delete-older-data shortens it."`
	Compression    string        `koanf:"compression" doc:"How Weir compresses what it writes, in every topic: none, gzip, lz4, snappy or zstd. snappy takes the least CPU, and zstd the least disk."`
}

// SASL holds Kafka credentials.
type SASL struct {
	Mechanism string `koanf:"mechanism" doc:"plain, scram-sha-256, scram-sha-512 or oauthbearer. Empty turns SASL off."`
	Username  string `koanf:"username" doc:"The SASL user. With token_url, the OAuth client's id."`
	Password  Secret `koanf:"password" doc:"That user's password, or the OAuth client's secret."`

	TokenURL    string            `koanf:"token_url" doc:"For oauthbearer: the endpoint that gives tokens for client credentials."`
	TokenCAFile string            `koanf:"token_ca_file" doc:"PEM certificates to trust for token_url, in place of the system's."`
	Scopes      []string          `koanf:"scopes" doc:"The scopes to ask of token_url."`
	TokenFile   string            `koanf:"token_file" doc:"For oauthbearer, in place of token_url: a file with a token, which is read for each new connection."`
	Extensions  map[string]string `koanf:"extensions" doc:"For oauthbearer: SASL extensions, such as Confluent Cloud's logicalCluster and identityPoolId."`
}

func (s *SASL) validate() error {
	if err := optionalOneOf("kafka.sasl.mechanism", &s.Mechanism, "plain", "scram-sha-256", "scram-sha-512", "oauthbearer"); err != nil {
		return err
	}
	if s.Mechanism != "oauthbearer" {
		// A later layer can add to a map but not empty it, so extensions may be left when it turns SASL off.
		hasExtensions := len(s.Extensions) > 0 && s.Mechanism != ""
		return errors.Join(
			require((s.Mechanism == "") == (s.Username == ""), "kafka.sasl", "set both mechanism and username, or neither"),
			require(s.TokenURL+s.TokenFile+s.TokenCAFile == "" && len(s.Scopes) == 0 && !hasExtensions, "kafka.sasl",
				"token_url, token_ca_file, token_file, scopes and extensions need the mechanism oauthbearer"),
		)
	}
	if (s.TokenURL == "") == (s.TokenFile == "") {
		return require(false, "kafka.sasl", "oauthbearer needs either token_url or token_file")
	}
	if s.TokenFile != "" {
		return nil
	}
	return errors.Join(
		webURLWithoutUser("kafka.sasl.token_url", s.TokenURL, "put them in username and password"),
		require(s.Username != "", "kafka.sasl", "token_url needs the client's id as username, and its secret as password"),
	)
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
		k.SASL.validate(),
		require(!k.Embedded() || (k.TLS == TLS{} && k.SASL.Mechanism == "" && k.SASL.Password == ""), "kafka.brokers",
			"must be set to use kafka.tls or kafka.sasl; the embedded broker has no TLS, and Weir finds its secret by itself"),
		positive("kafka.partitions", k.Partitions),
		require(k.Replicas >= 0, "kafka.replicas", "must not be negative"),
		positive("kafka.retention", k.Retention),
		oneOf("kafka.compression", &k.Compression, "none", "gzip", "lz4", "snappy", "zstd"),
	)
}
