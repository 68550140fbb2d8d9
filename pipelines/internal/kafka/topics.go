package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	bmpPartitions = 4
	createTimeout = 30 * time.Second
)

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

// coreTopics lists the topics of the main pipeline, for a retention of flows.
// Routes and decoder state outlive the flows, so that any flow still in Kafka
// can be replayed.
func coreTopics(c *config.Config, flows time.Duration) []Topic {
	longer := func(by time.Duration) time.Duration { return min(flows, Forever-by) + by }
	topics := []Topic{
		{schemas.TopicFlows, c.Kafka.Partitions, flows},
		{schemas.TopicBMP, bmpPartitions, longer(2 * c.RIB.CheckpointInterval)},
		{schemas.TopicState, c.Kafka.Partitions, longer(24 * time.Hour)},
		{schemas.TopicStatus, 1, time.Hour},
	}
	if name := c.Worker.OutputTopic; name != "" {
		topics = append(topics, Topic{name, c.Kafka.Partitions, flows})
	}
	return topics
}

// EnsureCoreTopics creates those of the main pipeline's topics that are missing.
// If weir.flows exists, they follow its retention, whatever this process's config says.
func (k Cluster) EnsureCoreTopics(ctx context.Context, client *kgo.Client, c *config.Config) error {
	for i, topic := range coreTopics(c, c.Kafka.Retention) {
		if _, err := Describe(ctx, client, topic.Name); err == nil {
			continue
		}
		if topic.Name == schemas.TopicBMP || topic.Name == schemas.TopicState {
			// A stage needs no right to read that, and `weir migrate` lengthens what is too short.
			flows, _ := Retention(ctx, client, schemas.TopicFlows)
			topic = coreTopics(c, max(flows, c.Kafka.Retention))[i]
		}
		if _, err := k.EnsureTopic(ctx, client, topic); err != nil {
			return err
		}
	}
	return nil
}

// EnsureTopic creates a topic unless it exists. Many processes may do so at once.
// It waits for the leaders of a new topic only: a partition that has lost its
// leader must not keep a process from serving the others.
func (k Cluster) EnsureTopic(ctx context.Context, client *kgo.Client, t Topic) (TopicInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, createTimeout)
	defer cancel()
	var found kmsg.MetadataResponseTopic
	var created bool
	err := retry.While(ctx, kerr.IsRetriable, func() (err error) {
		if found, err = lookUp(ctx, client, t.Name); errors.Is(err, kerr.UnknownTopicOrPartition) {
			if err := k.create(ctx, client, t); err != nil {
				return err
			}
			created = true
			found, err = lookUp(ctx, client, t.Name)
		}
		if created && slices.ContainsFunc(found.Partitions, leaderless) {
			return fmt.Errorf("topic %s: %w", t.Name, kerr.LeaderNotAvailable)
		}
		return err
	})
	return infoOf(found), err
}

func leaderless(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 }

func (k Cluster) create(ctx context.Context, client *kgo.Client, t Topic) error {
	admin, replicas := kadm.NewClient(client), cmp.Or(k.Config.Replicas, -1)
	retention := cmp.Or(t.Retention, Forever)
	needed := map[string]*string{RetentionKey: milliseconds(retention), "cleanup.policy": new("delete")}

	// A dry run tells the broker's defaults. If it fails, so will the real one.
	dry, _ := admin.ValidateCreateTopics(ctx, t.Partitions, replicas, needed, t.Name)
	planned := topicState{name: t.Name, replicas: int(max(replicas, dry[t.Name].ReplicationFactor)), settings: dry[t.Name].Configs}
	tuned := planned.tuning(retention)
	maps.Copy(tuned, needed)
	response, err := admin.CreateTopic(ctx, t.Partitions, replicas, tuned, t.Name)
	if errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig) { // hosted Kafka keeps some settings to itself
		response, err = admin.CreateTopic(ctx, t.Partitions, replicas, needed, t.Name)
	}
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return fmt.Errorf("creating topic %s: %w", t.Name, Denied(explained(err, response.ErrMessage), "Create", t.Name))
}

// explained adds the broker's own words to an error code.
func explained(err error, message string) error {
	if err == nil || message == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, message)
}

func milliseconds(d time.Duration) *string {
	if d == Forever {
		return new("-1")
	}
	return new(strconv.FormatInt(d.Milliseconds(), 10))
}
