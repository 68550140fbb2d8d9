package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Describe looks a topic up, past the client's cache of metadata. Its partitions need not have leaders.
func Describe(ctx context.Context, client *kgo.Client, topic string) (TopicInfo, error) {
	found, err := lookUp(ctx, client, topic)
	return infoOf(found), err
}

func infoOf(t kmsg.MetadataResponseTopic) TopicInfo {
	return TopicInfo{ID: t.TopicID, Partitions: int32(len(t.Partitions))}
}

func lookUp(ctx context.Context, client *kgo.Client, topic string) (found kmsg.MetadataResponseTopic, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return found, fmt.Errorf("topic %s: %w", topic, err)
	}
	if len(response.Topics) != 1 {
		return found, fmt.Errorf("topic %s: the broker described %d topics", topic, len(response.Topics))
	}
	if err := kerr.ErrorForCode(response.Topics[0].ErrorCode); err != nil {
		return found, fmt.Errorf("topic %s: %w", topic, Denied(err, "Describe", topic))
	}
	return response.Topics[0], nil
}

// listTopics describes all the topics that this user may see.
func listTopics(ctx context.Context, client *kgo.Client) (*kmsg.MetadataResponse, error) {
	return kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
}

// Span is the offsets [Start, End) of one partition.
type Span struct{ Start, End int64 }

// Spans returns what each partition of a topic holds, indexed by partition.
func Spans(ctx context.Context, client *kgo.Client, topic string) ([]Span, error) {
	starts, err := kadm.NewClient(client).ListStartOffsets(ctx, topic)
	return spansFrom(ctx, client, topic, starts, err)
}

// SpansSince is like Spans, for the records produced at or after a time.
func SpansSince(ctx context.Context, client *kgo.Client, topic string, since time.Time) ([]Span, error) {
	starts, err := kadm.NewClient(client).ListOffsetsAfterMilli(ctx, since.UnixMilli(), topic)
	return spansFrom(ctx, client, topic, starts, err)
}

func spansFrom(ctx context.Context, client *kgo.Client, topic string, starts kadm.ListedOffsets, err error) ([]Span, error) {
	var ends kadm.ListedOffsets
	if err == nil {
		ends, err = kadm.NewClient(client).ListEndOffsets(ctx, topic)
	}
	if err = errors.Join(err, starts.Error(), ends.Error()); err != nil {
		return nil, fmt.Errorf("listing the offsets of %s: %w", topic, Denied(err, "Describe", topic))
	}
	spans := make([]Span, len(starts[topic]))
	for p := range spans {
		spans[p] = Span{starts[topic][int32(p)].Offset, ends[topic][int32(p)].Offset}
	}
	return spans, nil
}

// PartitionSpan is like Spans, for one partition.
func PartitionSpan(ctx context.Context, client *kgo.Client, topic string, partition int32) (Span, error) {
	spans, err := Spans(ctx, client, topic)
	if err != nil {
		return Span{}, err
	}
	if int(partition) >= len(spans) {
		return Span{}, fmt.Errorf("%s has no partition %d: %w", topic, partition, kerr.UnknownTopicOrPartition)
	}
	return spans[partition], nil
}
