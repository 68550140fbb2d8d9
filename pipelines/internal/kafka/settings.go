package kafka

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

// The topic settings that Weir manages.
const (
	RetentionKey = "retention.ms"
	segmentKey   = "segment.ms"
	minInSyncKey = "min.insync.replicas"
)

// Forever is the retention of a topic that has no time limit.
const Forever = time.Duration(math.MaxInt64)

// topicState is a topic's settings as the cluster has them.
type topicState struct {
	name     string
	replicas int // of the partition that has the fewest
	settings map[string]kadm.Config
}

// Retention returns how long a topic keeps its records, which may be Forever.
// That need not be what the config says.
func Retention(ctx context.Context, client *kgo.Client, topic string) (time.Duration, error) {
	s, err := readState(ctx, client, topic)
	if err != nil {
		return 0, err
	}
	return s.duration(RetentionKey), nil
}

func readState(ctx context.Context, client *kgo.Client, topic string) (s topicState, err error) {
	// The broker that answers may not have heard of a new topic yet.
	err = retry.UpTo(ctx, 5, kerr.IsRetriable, func() error {
		found, err := lookUp(ctx, client, topic)
		if err != nil {
			return err
		}
		s = topicState{name: topic, replicas: math.MaxInt}
		for _, p := range found.Partitions {
			s.replicas = min(s.replicas, len(p.Replicas))
		}
		s.settings, err = readSettings(ctx, client, topic)
		return err
	})
	return s, err
}

func readSettings(ctx context.Context, client *kgo.Client, topic string) (map[string]kadm.Config, error) {
	settings := map[string]kadm.Config{}
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	if err == nil {
		_, err = described.On(topic, func(r *kadm.ResourceConfig) error {
			for _, c := range r.Configs {
				settings[c.Key] = c
			}
			return r.Err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("reading the settings of topic %s: %w", topic, Denied(err, "DescribeConfigs", topic))
	}
	return settings, nil
}

// number returns a setting, or 0 if the broker does not tell it.
func (s topicState) number(key string) int64 {
	c := s.settings[key]
	n, _ := strconv.ParseInt(c.MaybeValue(), 10, 64)
	return n
}

// duration takes a time that the broker does not tell for Forever, which is never lengthened.
func (s topicState) duration(key string) time.Duration {
	if ms := s.number(key); ms > 0 && ms < Forever.Milliseconds() {
		return time.Duration(ms) * time.Millisecond
	}
	return Forever
}

// owns reports whether a setting is the topic's own, and not the broker's default.
func (s topicState) owns(key string) bool {
	return s.settings[key].Source == kmsg.ConfigSourceDynamicTopicConfig
}

// segmentFor keeps a record from outstaying its retention by more than a sixth.
// Kafka deletes whole segments, and by default starts a new one only weekly.
func segmentFor(retention time.Duration) time.Duration {
	return min(max(retention/6, time.Minute), 24*time.Hour).Truncate(time.Second)
}

// tuning returns the settings to change for a topic that is to have this
// retention. It leaves alone what an operator has set on the topic.
func (s topicState) tuning(retention time.Duration) map[string]*string {
	changes := map[string]*string{}
	have, want := s.duration(segmentKey), segmentFor(retention)
	if s.owns(segmentKey) && have == segmentFor(s.duration(RetentionKey)) && have != want ||
		!s.owns(segmentKey) && have > want && retention != Forever {
		changes[segmentKey] = milliseconds(want)
	}
	// With two replicas, asking for both would stop all writes at each broker's restart.
	if s.replicas >= 3 && s.number(minInSyncKey) < 2 && !s.owns(minInSyncKey) {
		changes[minInSyncKey] = new("2")
	}
	return changes
}

func alter(ctx context.Context, client *kgo.Client, topic string, changes map[string]*string) error {
	if len(changes) == 0 {
		return nil
	}
	var request []kadm.AlterConfig
	for key, value := range changes {
		request = append(request, kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: value})
	}
	responses, err := kadm.NewClient(client).AlterTopicConfigs(ctx, request, topic)
	if err == nil {
		_, err = responses.On(topic, func(r *kadm.AlterConfigsResponse) error { return explained(r.Err, r.ErrMessage) })
	}
	return Denied(err, "AlterConfigs", topic)
}

// MaxMessageBytes returns the largest batch that a topic takes, or 0 if Kafka will not tell.
func MaxMessageBytes(ctx context.Context, client *kgo.Client, topic string) int {
	settings, _ := readSettings(ctx, client, topic)
	return int(topicState{settings: settings}.number("max.message.bytes"))
}
