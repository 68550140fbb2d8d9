package kafka

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/pipelines/internal/kafka"
)

const (
	trimInterval = time.Minute
	century      = 100 * 365 * 24 * time.Hour
)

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
