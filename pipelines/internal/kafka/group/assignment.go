package group

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
)

// Assignment is one owner's time with a partition.
type Assignment struct {
	Offsets
	// Finishing ends when the partition is to be handed over.
	Finishing context.Context
}

// Start is where a partition's new owner begins, and what lay in the way.
type Start struct {
	Commit
	Recovered bool   // the group had no commit, so the stored rows gave the offset
	Expired   uint64 // records that retention removed before anyone read them
	Truncated uint64 // acknowledged records that Kafka has lost from the end
}

// HighestStored returns the highest offset of a partition that has a stored row, or -1.
type HighestStored func(ctx context.Context, topic [16]byte, partition int32) (int64, error)

// Locate finds where to start, and whether the last owner left a declared range.
// It commits the answer, which proves that the partition is still ours.
func (a Assignment) Locate(admin *kgo.Client, topic [16]byte, stored HighestStored) (Start, error) {
	ctx := a.Finishing
	m, err := a.Read(ctx)
	if err != nil {
		return Start{}, err
	}
	if m.Version != 0 && !bytes.Equal(m.Topic, topic[:]) {
		m = Commit{} // it belongs to an earlier topic of this name
	}
	var start Start
	if m.Version == 0 {
		highest, err := stored(ctx, topic, a.Partition)
		if err != nil {
			return Start{}, err
		}
		m.Offset, start.Recovered = max(m.Offset, highest+1), highest >= 0
	}
	held, err := kafka.PartitionSpan(ctx, admin, a.Topic, a.Partition)
	if err != nil {
		return Start{}, err
	}
	start.Commit = Commit{Topic: topic[:], Offset: min(max(m.Offset, held.Start), held.End), Held: m.Held}
	start.Until = min(max(m.Until, start.Offset), held.End)
	start.Expired, start.Truncated = uint64(max(0, held.Start-m.Offset)), uint64(max(0, m.Offset-held.End))
	return start, a.Write(ctx, start.Commit)
}
