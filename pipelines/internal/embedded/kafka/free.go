package kafka

import (
	"context"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/flow/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const freeInterval = 2 * time.Second

// exportsFlows reports whether another site reads the datagrams. Only that site knows how far it has come.
func exportsFlows(env *stage.Env) bool {
	return slices.Contains(env.Config.Relay.Export, schemas.TopicFlows)
}

// freeDisk deletes the oldest segments of datagrams that nobody needs any more,
// while the disk is short of room. That costs only the reach of a replay.
func (b *broker) freeDisk(ctx context.Context, client *kgo.Client) error {
	s, err := b.disk.stat(b.dir)
	if err != nil || s.pressure() < trimming || exportsFlows(b.env) {
		return nil // check reports the error
	}
	spare, err := b.spareSegments(ctx, client)
	if err != nil {
		return err
	}
	var freed int64
	for _, next := range spare {
		if s.free+freed >= s.trimBelow()*5/4 {
			break
		}
		if err := b.now.DeleteRecords(schemas.TopicFlows, next.partition, next.end); err != nil {
			return err
		}
		freed += next.size
		b.disk.trimmed.Add(float64(next.size))
	}
	if freed == 0 {
		return nil
	}
	reach, err := replayReach(b.dir, b.env.Config.Kafka.Retention)
	b.env.Log.Warn("deleted datagrams that are already stored, since the disk is short of room",
		"freed", size(freed), "replay_reaches_back_to", reach.UTC())
	return err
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
		// A relay's groups note what it has written, not what it has read.
		if group == workers || len(committed[schemas.TopicFlows]) > 0 && !strings.HasPrefix(group, "weir.relay.") {
			for p := range needed {
				needed[p] = min(needed[p], committed[schemas.TopicFlows][int32(p)].At)
			}
		}
	}
	for p := range needed {
		at := checkpoint.Position{TopicID: checkpoints.Flows.ID, Partition: int32(p), Offset: needed[p]}
		if needed[p], err = checkpoints.RestoresFrom(ctx, at); err != nil {
			return nil, err
		}
	}
	return needed, nil
}

// replayReach returns the time from which the broker has all datagrams, or zero if none was ever deleted.
func replayReach(dir string, retention time.Duration) (reach time.Time, err error) {
	folders, err := fs.Glob(os.DirFS(filepath.Join(dir, partitionsFolder)), schemas.TopicFlows+"-[0-9]*")
	for _, name := range folders {
		folder := filepath.Join(dir, partitionsFolder, name)
		segments, err := listSegments(folder)
		if err != nil {
			return time.Time{}, err
		}
		if len(segments) > 0 && segments[0].Base > 0 {
			start, err := segments[0].start(folder)
			if err != nil {
				return time.Time{}, err
			}
			reach = slices.MaxFunc([]time.Time{reach, start, time.Now().Add(-retention)}, time.Time.Compare)
		}
	}
	return reach, err
}
