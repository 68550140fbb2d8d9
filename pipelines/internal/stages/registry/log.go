package registry

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// Log is a registry.Log in Kafka. It only stores: the registry's readers fence
// old leaders, by the terms in the records.
type Log struct {
	env    *stage.Env
	client *kgo.Client

	mu      sync.Mutex
	topicID [16]byte
}

// NewLog returns a log that connects at its first use.
func NewLog(env *stage.Env) (*Log, error) {
	client, err := env.Kafka.NewLazyClient(
		kgo.DefaultProduceTopic(schemas.TopicRegistry),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), // the registry groups its own commits
		kgo.RecordDeliveryTimeout(10*time.Second),
		kgo.MaxBufferedRecords(1024),
	)
	return &Log{env: env, client: client}, err
}

// Close ends the connections.
func (l *Log) Close() { l.client.Close() }

// Append implements registry.Log. A record is durable once every in-sync replica has it.
func (l *Log) Append(ctx context.Context, record []byte, done func(error)) {
	l.client.TryProduce(ctx, &kgo.Record{Value: record}, func(_ *kgo.Record, err error) { done(kafka.Denied(err, "Write", schemas.TopicRegistry)) })
}

// End implements registry.Log. It creates the topic if there is none.
func (l *Log) End(ctx context.Context) (int64, error) {
	info, err := l.env.Kafka.EnsureTopic(ctx, l.client, kafka.Topic{Name: schemas.TopicRegistry, Partitions: 1})
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if info.ID != l.topicID { // the client would keep writing to a deleted topic's id
		l.client.PurgeTopicsFromProducing(schemas.TopicRegistry)
		l.topicID = info.ID
	}
	span, err := kafka.PartitionSpan(ctx, l.client, schemas.TopicRegistry, 0)
	if err == nil && span.Start > 0 && span.Start == span.End {
		err = fmt.Errorf("every record of %s has been deleted; delete the topic to start afresh", schemas.TopicRegistry)
	}
	return span.End, err
}

// Follow implements registry.Log.
func (l *Log) Follow(ctx context.Context, each func(position int64, record []byte) error) error {
	tail := statelog.Tail{
		Kafka: l.env.Kafka, Topic: schemas.TopicRegistry, Next: statelog.Oldest,
		Options: []kgo.Opt{kgo.FetchMaxWait(time.Second), kgo.DisableFetchSessions()},
	}
	defer tail.Close()
	for next := tail.Next; ; {
		records, err := tail.Poll(ctx)
		if err != nil {
			return fmt.Errorf("reading %s: %w", schemas.TopicRegistry, err)
		}
		for _, record := range records {
			if next >= 0 && record.Offset != next {
				return fmt.Errorf("reading %s: offset %d came in place of %d", schemas.TopicRegistry, record.Offset, next)
			}
			next = record.Offset + 1
			if err := each(record.Offset, record.Value); err != nil {
				return err
			}
		}
	}
}

// Trim implements registry.Log.
func (l *Log) Trim(ctx context.Context, before int64) error {
	return kafka.DeleteBefore(ctx, l.client, schemas.TopicRegistry, 0, before)
}
