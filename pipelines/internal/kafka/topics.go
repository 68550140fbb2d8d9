package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const bmpPartitions = 4

// RetentionKey is the topic setting that holds Topic.Retention.
const RetentionKey = "retention.ms"

// Topic says how to create a topic.
type Topic struct {
	Name       string
	Partitions int32
	Retention  time.Duration // 0 keeps records until their writer trims them
}

// TopicInfo is a topic as the cluster has it.
type TopicInfo struct {
	ID         [16]byte // differs each time that the name is created
	Partitions int32
}

func (t Topic) retention() *string {
	if t.Retention == 0 {
		return new("-1")
	}
	return new(strconv.FormatInt(t.Retention.Milliseconds(), 10))
}

// coreTopics lists the topics of the main pipeline. Routes and decoder state
// outlive the flows, so that any flow still in Kafka can be replayed.
func coreTopics(c *config.Config) []Topic {
	k := &c.Kafka
	topics := []Topic{
		{schemas.TopicFlows, k.Partitions, k.Retention},
		{schemas.TopicBMP, bmpPartitions, k.Retention + 2*c.RIB.CheckpointInterval},
		{schemas.TopicState, k.Partitions, k.Retention + 24*time.Hour},
		{schemas.TopicStatus, 1, time.Hour},
	}
	if name := c.Worker.OutputTopic; name != "" {
		topics = append(topics, Topic{name, k.Partitions, k.Retention})
	}
	return topics
}

// EnsureCoreTopics creates those of the main pipeline's topics that are missing.
func (k Cluster) EnsureCoreTopics(ctx context.Context, client *kgo.Client, c *config.Config) error {
	for _, topic := range coreTopics(c) {
		if _, err := k.EnsureTopic(ctx, client, topic); err != nil {
			return err
		}
	}
	return nil
}

// Migrate creates the main pipeline's topics, and brings their retention in
// line with the config. A lone stage only creates, so that stages with different
// configs don't undo each other.
func (k Cluster) Migrate(ctx context.Context, c *config.Config) error {
	client, err := k.NewClient(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := k.EnsureCoreTopics(ctx, client, c); err != nil {
		return err
	}
	for _, topic := range coreTopics(c) {
		change := []kadm.AlterConfig{{Op: kadm.SetConfig, Name: RetentionKey, Value: topic.retention()}}
		responses, err := kadm.NewClient(client).AlterTopicConfigs(ctx, change, topic.Name)
		for _, response := range responses {
			err = errors.Join(err, response.Err)
		}
		if err != nil {
			return fmt.Errorf("setting the retention of topic %s: %w", topic.Name, err)
		}
	}
	return nil
}

// EnsureTopic creates a topic unless it exists, and waits until each partition
// has a leader. Many processes may do so at once.
func (k Cluster) EnsureTopic(ctx context.Context, client *kgo.Client, t Topic) (info TopicInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	replicas := k.Config.Replicas
	if replicas == 0 {
		replicas = -1
	}
	settings := map[string]*string{RetentionKey: t.retention(), "cleanup.policy": new("delete")}
	err = retry.While(ctx, kerr.IsRetriable, func() error {
		if info, err = Describe(ctx, client, t.Name); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return err
		}
		_, err = kadm.NewClient(client).CreateTopic(ctx, t.Partitions, replicas, settings, t.Name)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("creating topic %s: %w", t.Name, err)
		}
		info, err = Describe(ctx, client, t.Name)
		return err
	})
	return info, err
}
