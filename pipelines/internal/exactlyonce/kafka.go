package exactlyonce

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
)

// ResumeSuffix turns a group's name into that of the group in which `weir resume` commits.
const ResumeSuffix = ".resume"

// KafkaLog is the Log of the partition that Offsets names.
type KafkaLog struct {
	Cluster kafka.Cluster
	Offsets group.Offsets
}

// NewTakeover returns the Takeover of an assigned partition.
func NewTakeover(cluster kafka.Cluster, admin *kgo.Client, a group.Assignment, ledger Ledger) *Takeover {
	log := KafkaLog{cluster, group.Offsets{Client: admin, Group: a.Group, Topic: a.Topic, Partition: a.Partition}}
	return &Takeover{Topic: a.Topic, Partition: a.Partition, Offsets: a, Log: log, Ledger: ledger}
}

// Describe implements Log.
func (l KafkaLog) Describe(ctx context.Context) ([16]byte, kafka.Span, error) {
	info, err := kafka.Describe(ctx, l.Offsets.Client, l.Offsets.Topic)
	if err != nil {
		return info.ID, kafka.Span{}, err
	}
	held, err := kafka.PartitionSpan(ctx, l.Offsets.Client, l.Offsets.Topic, l.Offsets.Partition)
	return info.ID, held, err
}

// Read implements Log.
func (l KafkaLog) Read(ctx context.Context, span kafka.Span) (records []*kgo.Record, err error) {
	err = l.Cluster.Scan(ctx, l.Offsets.Topic, l.Offsets.Partition, span, func(r *kgo.Record) error {
		records = append(records, r)
		return nil
	})
	return records, err
}

// Seek implements Log.
func (l KafkaLog) Seek(ctx context.Context, t time.Time) (int64, error) {
	spans, err := kafka.SpansSince(ctx, l.Offsets.Client, l.Offsets.Topic, time.UnixMilli(max(0, t.UnixMilli())))
	if err != nil || int(l.Offsets.Partition) >= len(spans) {
		return 0, err
	}
	return spans[l.Offsets.Partition].Start, nil
}

// resumeOffsets are in a separate group with no members, because Kafka refuses
// commits from outside a group that is running.
func (l KafkaLog) resumeOffsets() group.Offsets {
	o := l.Offsets
	o.Group += ResumeSuffix
	return o
}

// Resumed implements Log.
func (l KafkaLog) Resumed(ctx context.Context) (group.Commit, error) {
	return l.resumeOffsets().Read(ctx)
}

// Resume lets the partition, if it is stopped, go on at the first record that was
// received at or after a time. It returns the records that will then be stored.
func (l KafkaLog) Resume(ctx context.Context, from time.Time) (kafka.Span, error) {
	topic, span, err := l.Describe(ctx)
	if err != nil {
		return span, err
	}
	seek, err := l.Seek(ctx, from.Add(-time.Minute)) // the clocks of collectors and brokers differ
	if err != nil {
		return span, err
	}
	span.Start = span.End
	err = l.Cluster.Scan(ctx, l.Offsets.Topic, l.Offsets.Partition, kafka.Span{Start: seek, End: span.End}, func(r *kgo.Record) error {
		if f, ok := fingerprint(r); !ok || f.Time.Time().Before(from) {
			return nil
		}
		span.Start = r.Offset
		return kafka.ErrStop
	})
	if err != nil {
		return span, err
	}
	return span, l.resumeOffsets().WriteUnfenced(ctx, group.Commit{Topic: topic[:], Log: topic[:], Offset: span.Start, Until: span.Start})
}
