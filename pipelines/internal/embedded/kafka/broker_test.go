package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func embeddedEnv(t *testing.T) *stage.Env {
	conf := config.Default()
	conf.DataDir, conf.Kafka.EmbeddedListen = t.TempDir(), weirtest.FreeAddress(t)
	return stage.NewEnv("test", config.NewLive(config.Source{}, conf), io.Discard)
}

// newClient returns a client that writes each record at once, uncompressed, to the partition that it names.
func newClient(ctx context.Context, env *stage.Env) *kgo.Client {
	return must(env.Kafka.NewClient(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression())))
}

// withBroker runs the embedded broker on env's folder for the time of f.
func withBroker(t *testing.T, env *stage.Env, f func(*kgo.Client)) {
	withBrokerOn(t, env, func(string) (space, error) { return space{free: 1 << 40, size: 1 << 40}, nil }, f)
}

// withBrokerOn is like withBroker, on a disk whose room the test decides.
func withBrokerOn(t *testing.T, env *stage.Env, stat func(string) (space, error), f func(*kgo.Client)) {
	env.Telemetry = telemetry.New(slog.New(slog.NewTextHandler(t.Output(), nil)))
	broker := must(start(t.Context(), env, stat))
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- broker.Run(ctx) }()
	defer func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	}()
	client := newClient(ctx, env)
	defer client.Close()
	f(client)
}

// untilKilled is like withBroker, but leaves the folder as a kill at the end of f would.
func untilKilled(t *testing.T, env *stage.Env, f func(*kgo.Client)) {
	left := t.TempDir()
	withBroker(t, env, func(client *kgo.Client) {
		f(client)
		must(0, os.CopyFS(left, os.DirFS(env.Config.DataDir)))
	})
	env.Config.DataDir = left
}

func createTopic(t *testing.T, client *kgo.Client, name string, partitions int32) {
	must(kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, nil, name))
}

// numbered is the record that belongs at an offset of a partition of the flow topic.
func numbered(partition int32, offset, size int) *kgo.Record {
	return &kgo.Record{Topic: schemas.TopicFlows, Partition: partition, Key: fmt.Append(nil, offset), Value: make([]byte, size)}
}

// produce writes the records [from, to) of partition 0, each in a batch of its own.
func produce(t *testing.T, client *kgo.Client, from, to, size int) {
	for i := from; i < to; i++ {
		must(client.ProduceSync(t.Context(), numbered(0, i, size)).First())
	}
}

// wantRecords checks that partition 0 holds the records [from, to), each once and in its place.
func wantRecords(t *testing.T, env *stage.Env, client *kgo.Client, from, to int64) {
	t.Helper()
	span := must(kafka.PartitionSpan(t.Context(), client, schemas.TopicFlows, 0))
	if span != (kafka.Span{Start: from, End: to}) {
		t.Fatalf("the partition holds %v, want [%d, %d)", span, from, to)
	}
	must(0, env.Kafka.Scan(t.Context(), schemas.TopicFlows, 0, span, func(r *kgo.Record) error {
		if r.Offset != from || string(r.Key) != fmt.Sprint(from) {
			t.Fatalf("record %s is at offset %d, in place of record %d", r.Key, r.Offset, from)
		}
		from++
		return nil
	}))
}

func commit(ctx context.Context, client *kgo.Client, group string, partition int32, offset int64) error {
	var offsets kadm.Offsets
	offsets.AddOffset(schemas.TopicFlows, partition, offset, -1)
	return kadm.NewClient(client).CommitAllOffsets(ctx, group, offsets)
}

func wantCommitted(t *testing.T, client *kgo.Client, want int64) {
	t.Helper()
	if got := must(kafka.Committed(t.Context(), client, "group"))[schemas.TopicFlows][0].At; got != want {
		t.Errorf("the committed offset is %d, want %d", got, want)
	}
}

func TestRetentionNeverEmptiesAPartition(t *testing.T) {
	env, ctx := embeddedEnv(t), t.Context()
	wantSpan := func(client *kgo.Client, topic string, want kafka.Span) {
		t.Helper()
		if got := must(kafka.PartitionSpan(ctx, client, topic, 0)); got != want {
			t.Errorf("%s holds %v, want %v", topic, got, want)
		}
	}
	withBroker(t, env, func(client *kgo.Client) {
		now := time.Now()
		for _, topic := range []kafka.Topic{{Name: "hourly", Partitions: 1, Retention: time.Hour}, {Name: "kept", Partitions: 1}} {
			must(env.Kafka.EnsureTopic(ctx, client, topic))
			for _, age := range []time.Duration{3 * time.Hour, 2 * time.Hour, time.Minute, 0} {
				must(client.ProduceSync(ctx, &kgo.Record{Topic: topic.Name, Timestamp: now.Add(-age)}).First())
			}
		}
		must(0, trim(ctx, client, now))
		wantSpan(client, "hourly", kafka.Span{Start: 2, End: 4})
		must(0, trim(ctx, client, now.AddDate(1, 0, 0)))
		wantSpan(client, "hourly", kafka.Span{Start: 3, End: 4})
		wantSpan(client, "kept", kafka.Span{Start: 0, End: 4})
		err := env.Kafka.Scan(ctx, "hourly", 0, kafka.Span{Start: 0, End: 4}, func(*kgo.Record) error { return nil })
		if !errors.Is(err, kerr.OffsetOutOfRange) {
			t.Errorf("scanning trimmed records: %v", err)
		}
	})
	withBroker(t, env, func(client *kgo.Client) { wantSpan(client, "hourly", kafka.Span{Start: 3, End: 4}) })
}
