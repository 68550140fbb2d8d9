package kafka

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/flow/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/flow/gaps"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const freeInterval = 2 * time.Second

// exportsFlows reports whether another site reads the datagrams. Only that site knows how far it has come.
func exportsFlows(env *stage.Env) bool {
	return slices.Contains(env.Config.Relay.Export, schemas.TopicFlows)
}

// freeDisk makes room while the disk is short of it, and notes how far a replay then reaches.
func (b *broker) freeDisk(ctx context.Context, client *kgo.Client) (err error) {
	s, unknown := b.disk.stat(b.dir)
	if unknown != nil || s.pressure() == roomy {
		return nil // check reports the error
	}
	var freed int64
	if s.pressure() >= trimming && !exportsFlows(b.env) {
		freed, err = b.deleteSpare(ctx, client, s.trimBelow()*5/4-s.free)
	}
	reach, unknown := b.replayReach(ctx, client)
	if !reach.IsZero() {
		b.disk.reach.Store(&reach)
	}
	if freed > 0 {
		b.env.Log.Warn("deleted datagrams that are already stored, since the disk is short of room",
			"freed", size(freed), "replay_reaches_back_to", reach.UTC())
	}
	return errors.Join(err, unknown)
}

// deleteSpare deletes the oldest segments of datagrams that nobody needs any
// more, until it has freed enough. That costs only the reach of a replay.
func (b *broker) deleteSpare(ctx context.Context, client *kgo.Client, enough int64) (freed int64, err error) {
	spare, err := b.spareSegments(ctx, client)
	if err != nil {
		return 0, err
	}
	for _, next := range spare {
		if freed >= enough {
			break
		}
		if err := b.running.DeleteRecords(schemas.TopicFlows, next.partition, next.end); err != nil {
			return freed, err
		}
		freed += next.size
		b.disk.trimmed.Add(float64(next.size))
	}
	return freed, nil
}

type spareSegment struct {
	partition int32
	end, size int64
	endTime   time.Time
}

// spareSegments lists the segments of the flow topic that can go, oldest first.
// A partition's last one never can.
func (b *broker) spareSegments(ctx context.Context, client *kgo.Client) (spare []spareSegment, err error) {
	needed, err := b.oldestNeeded(ctx, client)
	if err != nil {
		return nil, err
	}
	for p, limit := range needed {
		dir := partitionFolder(b.dir, schemas.TopicFlows, int32(p))
		segments, err := listSegments(dir)
		if err != nil {
			return nil, err
		}
		var endTime time.Time
		for i := 1; i < len(segments) && segments[i].Base <= limit && segments[i].Size > 0; i++ {
			start, err := segments[i].start(dir)
			if err != nil {
				return nil, err
			}
			if start.After(endTime) { // a partition is cut in order, whatever its records' times
				endTime = start
			}
			spare = append(spare, spareSegment{int32(p), segments[i].Base, segments[i-1].Size, endTime})
		}
	}
	slices.SortStableFunc(spare, func(a, b spareSegment) int { return a.endTime.Compare(b.endTime) })
	return spare, nil
}

// oldestNeeded returns, by partition, the first offset that a worker may yet read:
// that of the checkpoint from which it would restore the slowest group's position.
func (b *broker) oldestNeeded(ctx context.Context, client *kgo.Client) ([]int64, error) {
	groups, err := kadm.NewClient(client).ListGroups(ctx)
	if err != nil {
		return nil, err
	}
	checkpoints, err := checkpoint.Open(ctx, b.env.Kafka, b.env.Log)
	if err != nil {
		return nil, err
	}
	defer checkpoints.Close()
	workers := b.env.Config.Worker.Group
	needed := slices.Repeat([]int64{math.MaxInt64}, int(checkpoints.Flows.Partitions))
	for _, group := range append(groups.Groups(), workers) {
		committed, err := kafka.Committed(ctx, client, group)
		if err != nil {
			return nil, err
		}
		if group == workers || len(committed[schemas.TopicFlows]) > 0 && isReader(group) {
			for p := range needed {
				needed[p] = min(needed[p], committed[schemas.TopicFlows][int32(p)].At)
			}
		}
	}
	for p := range needed {
		commit, err := group.Offsets{Client: client, Group: workers, Topic: schemas.TopicFlows, Partition: int32(p)}.Read(ctx)
		if err != nil {
			return nil, err
		}
		at := checkpoint.Position{TopicID: commit.LogID(checkpoints.Flows.ID), Partition: int32(p), Offset: needed[p]}
		if needed[p], err = checkpoints.RestoresFrom(ctx, at); err != nil {
			return nil, err
		}
	}
	return needed, nil
}

// isReader reports whether a group's offsets say how far it has read. A relay's groups
// note what it has written, and those of `weir resume` and `weir replay` only hold a
// message for the workers.
func isReader(group string) bool {
	return !strings.HasPrefix(group, "weir.relay.") && !strings.HasSuffix(group, exactlyonce.ResumeSuffix) && !strings.HasSuffix(group, gaps.ReplaySuffix)
}

// replayReach returns the time from which the broker has all datagrams, or zero if none was ever deleted.
func (b *broker) replayReach(ctx context.Context, client *kgo.Client) (reach time.Time, err error) {
	retention, err := kafka.Retention(ctx, client, schemas.TopicFlows)
	if err != nil {
		return time.Time{}, err
	}
	for _, p := range b.running.PartitionInfos(schemas.TopicFlows) {
		if p.LogStartOffset == 0 {
			continue
		}
		dir := partitionFolder(b.dir, schemas.TopicFlows, p.Partition)
		segments, err := listSegments(dir)
		if err != nil || len(segments) == 0 {
			return time.Time{}, err
		}
		start, err := segments[0].start(dir)
		if err != nil {
			return time.Time{}, err
		}
		// Retention cuts inside a segment.
		reach = slices.MaxFunc([]time.Time{reach, start, time.Now().Add(-min(retention, century))}, time.Time.Compare)
	}
	return reach, nil
}
