package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

// DeleteBefore deletes the records of a partition that lie before an offset.
// It is no error if another process has already deleted those and more.
func DeleteBefore(ctx context.Context, client *kgo.Client, topic string, partition int32, offset int64) error {
	var cut kadm.Offsets
	cut.AddOffset(topic, partition, offset, -1)
	deleted, err := kadm.NewClient(client).DeleteRecords(ctx, cut)
	if err = errors.Join(err, deleted.Error()); errors.Is(err, kerr.OffsetOutOfRange) {
		// The embedded broker also says that of an offset before the partition's start.
		if span, err := PartitionSpan(ctx, client, topic, partition); err == nil && offset <= span.Start {
			return nil
		}
	}
	return Denied(err, "Delete", topic)
}

// Committed returns a group's offsets. A group that does not exist has none.
func Committed(ctx context.Context, client *kgo.Client, group string) (kadm.OffsetResponses, error) {
	var offsets kadm.OffsetResponses
	// A new cluster makes its topic of offsets only when it is first asked.
	starting := func(err error) bool { return errors.Is(err, kerr.CoordinatorNotAvailable) }
	err := retry.UpTo(ctx, 7, starting, func() (err error) {
		offsets, err = kadm.NewClient(client).FetchOffsets(ctx, group)
		return errors.Join(err, offsets.Error())
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", group, Denied(err, "Read", group))
	}
	return offsets, nil
}

// Commit commits offsets in a group that has no members.
func Commit(ctx context.Context, client *kgo.Client, group string, offsets ...kadm.Offset) error {
	if err := kadm.NewClient(client).CommitAllOffsets(ctx, group, kadm.OffsetsList(offsets).Offsets()); err != nil {
		return fmt.Errorf("committing in group %s: %w", group, Denied(err, "Read", group))
	}
	return nil
}

// Member is a member of a consumer group.
type Member struct {
	Slot       string // its static identity, or empty
	ClientID   string // Apache Kafka goes on showing the old one after a static member restarts
	Partitions []int32
}

// Members lists a group's members, each with its sorted partitions of a topic.
func Members(ctx context.Context, client *kgo.Client, group, topic string) (members []Member, err error) {
	groups, err := kadm.NewClient(client).DescribeGroups(ctx, group)
	if err = errors.Join(err, groups[group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("describing group %s: %w", group, Denied(err, "Read", group))
	}
	for _, member := range groups[group].Members {
		m := Member{ClientID: member.ClientID}
		if member.InstanceID != nil {
			m.Slot = *member.InstanceID
		}
		if assignment, ok := member.Assigned.AsConsumer(); ok {
			for _, assigned := range assignment.Topics {
				if assigned.Topic == topic {
					m.Partitions = append(m.Partitions, assigned.Partitions...)
				}
			}
		}
		slices.Sort(m.Partitions)
		members = append(members, m)
	}
	return members, nil
}
