package routes

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// bmpLog is weir.bmp with its checkpoints.
type bmpLog struct {
	env    *stage.Env
	client *kgo.Client // produces and asks, and consumes nothing
	topic  kafka.TopicInfo
	id     string
}

func openLog(ctx context.Context, env *stage.Env) (*bmpLog, error) {
	client, err := env.Kafka.NewClient(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return nil, err
	}
	l := &bmpLog{env: env, client: client}
	if err := l.ensureTopics(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return l, nil
}

func (l *bmpLog) ensureTopics(ctx context.Context) error {
	if err := l.env.Kafka.EnsureCoreTopics(ctx, l.client, l.env.Config); err != nil {
		return err
	}
	checkpoints, err := l.env.Kafka.EnsureTopic(ctx, l.client, kafka.Topic{Name: schemas.TopicRIB, Partitions: 2})
	if err != nil {
		return err
	}
	if checkpoints.Partitions <= chunkPartition {
		return fmt.Errorf("topic %s has 1 partition and needs 2", schemas.TopicRIB)
	}
	l.topic, err = kafka.Describe(ctx, l.client, schemas.TopicBMP)
	l.id = hex.EncodeToString(l.topic.ID[:])
	return err
}

func (l *bmpLog) spans(ctx context.Context) ([]kafka.Span, error) {
	return kafka.Spans(ctx, l.client, schemas.TopicBMP)
}

// ends returns the end offset of each partition of a topic.
func (l *bmpLog) ends(ctx context.Context, topic string) ([]int64, error) {
	listed, err := kadm.NewClient(l.client).ListEndOffsets(ctx, topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("listing the offsets of %s: %w", topic, err)
	}
	ends := make([]int64, len(listed[topic]))
	for p := range ends {
		ends[p] = listed[topic][int32(p)].Offset
	}
	return ends, nil
}

// fetchOptions suit a log that is mostly quiet, with bursts of whole tables.
// Small polls keep the marks of quiet routers moving during a burst.
func fetchOptions(more ...kgo.Opt) []kgo.Opt {
	return append(more, kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(1<<20), kgo.FetchMaxWait(time.Second))
}

// reader consumes one partition of the log. If retention overtakes it, it goes
// on from the new start, and the sessions' sequence numbers show what is lost.
type reader struct {
	log       *bmpLog
	partition int32
	next      int64
	client    *kgo.Client
}

func (l *bmpLog) reader(partition int32, offset int64) *reader {
	return &reader{log: l, partition: partition, next: offset}
}

// poll waits for the next records. Control records are among them.
func (r *reader) poll(ctx context.Context) ([]*kgo.Record, error) {
	if r.client == nil {
		var err error
		r.client, err = r.log.env.Kafka.NewLazyClient(fetchOptions(kafka.From(schemas.TopicBMP, r.partition, r.next))...)
		if err != nil {
			return nil, err
		}
	}
	fetches := r.client.PollFetches(ctx)
	if records := fetches.Records(); len(records) > 0 {
		r.next = records[len(records)-1].Offset + 1
		return records, nil
	}
	err := fetches.Err()
	if err != nil && ctx.Err() == nil {
		r.close()
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return nil, r.reset(ctx)
	}
	return nil, err
}

func (r *reader) reset(ctx context.Context) error {
	span, err := kafka.PartitionSpan(ctx, r.log.client, schemas.TopicBMP, r.partition)
	if err == nil && (r.next < span.Start || r.next > span.End) {
		r.log.env.Log.Warn("weir.bmp no longer holds the next record; going on from its start",
			"partition", r.partition, "offset", r.next, "start", span.Start)
		r.next = span.Start
	}
	return err
}

func (r *reader) close() {
	if r.client != nil {
		r.client.Close()
		r.client = nil
	}
}

// parse reads a record of the log, and reports whether there is one to apply.
func (t *Tracker) parse(record *kgo.Record, into *schemas.BMPRecord) bool {
	if record.Attrs.IsControl() {
		return false
	}
	err := into.ParseRecord(record.Value)
	if err != nil {
		t.faults.note(unreadableRecord, imported, err)
	}
	return err == nil
}

// keepTrying calls try until it succeeds, and returns false if ctx ends first.
func keepTrying(ctx context.Context, env *stage.Env, what string, try func() error) bool {
	return newRetrier(env, what).Do(ctx, try) == nil
}

func newRetrier(env *stage.Env, what string) *retry.Retrier {
	return &retry.Retrier{Warn: func(err error) { env.Log.Warn("cannot "+what+"; trying again", "error", err) }}
}

// sharePartitions runs work for each partition of weir.bmp that falls to this process, until ctx ends.
func sharePartitions(ctx context.Context, env *stage.Env, job string, work func(group.Assignment)) error {
	return group.Run(ctx, env.Kafka, env.Log, group.Group{
		Name: groupName(env, job), Topic: schemas.TopicBMP, Session: env.Config.Worker.SessionTimeout, Level: slog.LevelDebug,
		Work: func(_ context.Context, turn group.Assignment) { work(turn) },
	})
}

func groupName(env *stage.Env, job string) string { return env.Config.Worker.Group + "." + job }
