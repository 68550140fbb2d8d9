package statusreport

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

// PingTimeout is how long a server may take to answer before it counts as down.
const PingTimeout = 5 * time.Second

// Unreachable reports whether an error is that of a connection, and not a server's answer.
func Unreachable(err error) bool {
	if _, file := errors.AsType[*fs.PathError](err); file || errors.Is(err, config.ErrNoSecret) {
		return false // a file's errno would pass for a net.Error
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// ClickHouseDown words a failure to reach ClickHouse.
func ClickHouseDown(c *config.Config, err error) *status.DownError {
	return status.Down("ClickHouse", c.ClickHouse.Servers(), err,
		"Traffic and routes are unknown until it is back. Start it, or check clickhouse.addresses.")
}

func kafkaDown(c *config.Config, err error) status.Problem {
	const advice = "Exporters, sessions and lag are unknown, and new flows are not stored, until it is back. Start it, or check kafka.brokers."
	if Unreachable(err) {
		return status.Down("Kafka", c.Kafka.Seeds(), err, advice).Problem
	}
	return status.Problem{Subject: "Kafka", What: err.Error(), Advice: advice}
}

// PingKafka returns a problem if Kafka cannot be reached.
func PingKafka(ctx context.Context, cluster kafka.Cluster, c *config.Config) []status.Problem {
	ctx, cancel := context.WithTimeout(ctx, PingTimeout)
	defer cancel()
	client, err := cluster.NewClient(ctx)
	if err != nil {
		return []status.Problem{kafkaDown(c, err)}
	}
	client.Close()
	return nil
}
