// Package kafka is the embedded broker: franz-go's kfake on the data folder.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/pipelines/internal/embedded/folderlock"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

const (
	trimInterval = time.Minute
	century      = 100 * 365 * 24 * time.Hour
)

// Start runs a one-node broker on the data folder. A
// produce is on disk before it is acknowledged.
func Start(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	dir, err := env.DataFolder("kafka")
	if err != nil {
		return nil, err
	}
	address := env.Config.Kafka.EmbeddedListen
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, stage.ListenError("kafka.embedded_listen", address, err)
	}
	lock, err := folderlock.Own(ctx, dir, "")
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return lingeringListener{listener}, nil }),
		kfake.DataDir(dir),
		kfake.SyncWrites(),
		kfake.GroupMinSessionTimeout(time.Second),
		kfake.GroupMaxSessionTimeout(30*time.Minute),
		// The broker's own retention can empty a partition, which then restarts
		// at offset 0. So its cleaner never runs, and trim does that job.
		kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": strconv.FormatInt(century.Milliseconds(), 10)}),
	)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the embedded Kafka in %s: %w", dir, err), lock.Close())
	}
	return stage.RunFunc(func(ctx context.Context) error {
		defer lock.Close()
		defer cluster.Close()
		return keepTrimming(ctx, env)
	}), nil
}

func keepTrimming(ctx context.Context, env *stage.Env) error {
	client, err := env.Kafka.NewLazyClient()
	if err != nil {
		return err
	}
	defer client.Close()
	for retry.Sleep(ctx, trimInterval) {
		if err := trim(ctx, client, time.Now()); err != nil && ctx.Err() == nil {
			env.Log.Warn("could not apply retention in the embedded Kafka", "error", err)
		}
	}
	return nil
}

// trim deletes the records that are older than their topic's own retention.ms,
// but always keeps a partition's last one.
func trim(ctx context.Context, client *kgo.Client, now time.Time) error {
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	configs, err := admin.DescribeTopicConfigs(ctx, topics.Names()...)
	if err != nil {
		return err
	}
	cuts := kadm.Offsets{}
	for _, topic := range configs {
		retention := retentionOf(topic.Configs)
		if retention <= 0 {
			continue
		}
		spans, err := kafka.SpansSince(ctx, client, topic.Name, now.Add(-retention))
		if err != nil {
			return err
		}
		for p, span := range spans {
			if cut := min(span.Start, span.End-1); cut > 0 {
				cuts.AddOffset(topic.Name, int32(p), cut, -1)
			}
		}
	}
	deleted, err := admin.DeleteRecords(ctx, cuts)
	return errors.Join(err, deleted.Error())
}

func retentionOf(configs []kadm.Config) time.Duration {
	for _, c := range configs {
		if c.Key == kafka.RetentionKey && c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			ms, _ := strconv.ParseInt(c.MaybeValue(), 10, 64) // the broker has checked it
			return time.Duration(min(ms, century.Milliseconds())) * time.Millisecond
		}
	}
	return 0
}
