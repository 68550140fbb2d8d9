// Package kafka connects Weir to Kafka: clients, topics and range reads.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirflow/weir/internal/enginesecret"
	"github.com/weirflow/weir/pipelines/internal/config"
)

const connectTimeout = 10 * time.Second

// Cluster is how one process reaches Kafka.
type Cluster struct {
	Config   *config.Kafka
	ClientID string
	Secret   func(address string) (string, error) // the embedded broker's
}

// NewClient connects to the configured brokers, and fails with one clear line
// if none answers. The client reads only committed records, and a consumer
// whose offset is gone gets kerr.OffsetOutOfRange, never a silent reset.
func (k Cluster) NewClient(ctx context.Context, opts ...kgo.Opt) (*kgo.Client, error) {
	client, err := k.NewLazyClient(opts...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, unreachable(k.Config, err)
	}
	return client, nil
}

// NewLazyClient is like NewClient, but connects at its first use.
func (k Cluster) NewLazyClient(opts ...kgo.Opt) (*kgo.Client, error) {
	c := k.Config
	tls, err := c.TLS.Client()
	if err != nil {
		return nil, fmt.Errorf("kafka.tls.%w", err)
	}
	all := []kgo.Opt{
		kgo.SeedBrokers(c.Seeds()...),
		kgo.ClientID(k.ClientID),
		kgo.DialTLSConfig(tls),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.ProducerBatchCompression(codecs[c.Compression]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
	}
	if c.Embedded() { // it is read for each connection, since the broker may start after its clients
		all = append(all, kgo.SASL(scram.Sha256(func(context.Context) (scram.Auth, error) {
			secret, err := k.Secret(c.EmbeddedListen)
			return scram.Auth{User: enginesecret.User, Pass: secret}, err
		})))
	} else if c.SASL.Mechanism != "" {
		m, err := mechanism(&c.SASL)
		if err != nil {
			return nil, err
		}
		all = append(all, kgo.SASL(m))
	}
	return kgo.NewClient(append(all, opts...)...)
}

func unreachable(c *config.Kafka, err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, config.ErrNoSecret) {
		return err
	}
	if _, dialing := errors.AsType[*net.OpError](err); c.Embedded() && !dialing && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the Kafka at %s refused the secret in data_dir: give the data_dir of the `weir up` that runs it, or set kafka.brokers (%w)", c.EmbeddedListen, err)
	} else if c.Embedded() {
		return fmt.Errorf("no Kafka at %s: start `weir up`, or set kafka.brokers (%w)", c.EmbeddedListen, err)
	}
	return fmt.Errorf("cannot reach Kafka at %s: check kafka.brokers, kafka.tls and kafka.sasl (%w)",
		strings.Join(c.Brokers, ", "), err)
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(),
	"snappy": kgo.SnappyCompression(), "zstd": kgo.ZstdCompression(),
}
