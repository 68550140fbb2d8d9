// Package bmplog reads weir.bmp, the log of every router's BMP messages.
package bmplog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// Log is a connection to weir.bmp.
type Log struct {
	Kafka  kafka.Cluster
	Config *config.Config
	Logger *slog.Logger
	Client *kgo.Client // for producing and admin requests; it consumes nothing
	Topic  kafka.TopicInfo
}

// Open connects to Kafka, and creates the topics of routes if they are missing.
func Open(ctx context.Context, cluster kafka.Cluster, c *config.Config, logger *slog.Logger) (*Log, error) {
	client, err := cluster.NewClient(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return nil, err
	}
	l := &Log{Kafka: cluster, Config: c, Logger: logger, Client: client}
	if err := l.ensureTopics(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return l, nil
}

func (l *Log) ensureTopics(ctx context.Context) error {
	if err := l.Kafka.EnsureCoreTopics(ctx, l.Client, l.Config); err != nil {
		return err
	}
	if _, err := l.Kafka.EnsureTopic(ctx, l.Client, resendTopic); err != nil {
		return err
	}
	checkpoints, err := l.Kafka.EnsureTopic(ctx, l.Client, kafka.Topic{Name: schemas.TopicRIB, Partitions: 2})
	if err != nil {
		return err
	}
	if checkpoints.Partitions < 2 {
		return fmt.Errorf("topic %s has 1 partition and needs 2; add a partition to it", schemas.TopicRIB)
	}
	l.Topic, err = kafka.Describe(ctx, l.Client, schemas.TopicBMP)
	return err
}

// Ends returns the end offset of each partition of a topic.
func (l *Log) Ends(ctx context.Context, topic string) ([]int64, error) {
	listed, err := kadm.NewClient(l.Client).ListEndOffsets(ctx, topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("listing the offsets of %s: %w", topic, err)
	}
	ends := make([]int64, len(listed[topic]))
	for p := range ends {
		ends[p] = listed[topic][int32(p)].Offset
	}
	return ends, nil
}

// FlowRetention returns how long Kafka keeps flows, which may be longer than the config says.
// If Kafka does not answer, it returns the config's value.
func (l *Log) FlowRetention(ctx context.Context) time.Duration {
	kept, err := kafka.Retention(ctx, l.Client, schemas.TopicFlows)
	if err != nil {
		return l.Config.Kafka.Retention
	}
	return kept
}

// Reader consumes one partition of the log. If retention overtakes it, it goes
// on from the new start, and the sessions' sequence numbers show what is lost.
type Reader struct {
	statelog.Tail
	log *Log
}

// Reader returns a Reader that starts at an offset. Its polls are small, so that the
// heartbeats of quiet routers are not delayed while another router sends its whole table.
func (l *Log) Reader(partition int32, offset int64) *Reader {
	return &Reader{log: l, Tail: statelog.Tail{
		Kafka: l.Kafka, Topic: schemas.TopicBMP, Partition: partition, Next: offset,
		Options: []kgo.Opt{kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(1 << 20)},
	}}
}

// Poll waits for the next records. Control records are among them.
func (r *Reader) Poll(ctx context.Context) ([]*kgo.Record, error) {
	records, err := r.Tail.Poll(ctx)
	if !errors.Is(err, kerr.OffsetOutOfRange) {
		return records, err
	}
	span, err := kafka.PartitionSpan(ctx, r.log.Client, schemas.TopicBMP, r.Partition)
	if wanted := r.Next; err == nil && r.Rewind(span) {
		r.log.Logger.Warn("weir.bmp no longer holds the next record; going on from its start",
			"partition", r.Partition, "offset", wanted, "start", span.Start)
	}
	return nil, err
}

// Parse reads a record of the log, and reports whether there is one to apply.
// A control record is none, and no error.
func Parse(record *kgo.Record, into *schemas.BMPRecord) (bool, error) {
	if record.Attrs.IsControl() {
		return false, nil
	}
	err := into.ParseRecord(record.Value)
	return err == nil, err
}

// KeepTrying calls try until it succeeds, and returns false if ctx ends first.
func (l *Log) KeepTrying(ctx context.Context, what string, try func() error) bool {
	return retry.Logging(l.Logger, what).Do(ctx, try) == nil
}

// Consume joins the consumer group of a job, and runs work for each partition
// that is assigned to this process, until ctx ends.
func (l *Log) Consume(ctx context.Context, job string, work func(group.Assignment)) error {
	return group.Run(ctx, l.Kafka, l.Logger, group.Group{
		Name: l.Config.Worker.Group + "." + job, Topic: schemas.TopicBMP, Session: l.Config.Worker.SessionTimeout, Level: slog.LevelDebug,
		Work: func(_ context.Context, a group.Assignment) { work(a) },
	})
}
