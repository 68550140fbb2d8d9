package kafka

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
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

// withBroker runs the embedded broker on env's folder for the time of f.
func withBroker(t *testing.T, env *stage.Env, f func(*kgo.Client)) {
	broker := must(Start(t.Context(), env))
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- broker.Run(ctx) }()
	client := must(env.Kafka.NewClient(ctx))
	f(client)
	client.Close()
	stop()
	if err := <-done; err != nil {
		t.Error(err)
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
