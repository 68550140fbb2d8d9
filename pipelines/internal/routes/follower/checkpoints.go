package follower

import (
	"bytes"
	"context"
	"time"

	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// After a burst, such as a router's whole table, a checkpoint comes early, so
// that a restart need not parse the burst again.
const (
	burstBytes = 32 << 20
	burstPause = time.Minute
)

// saveCheckpoints saves the partitions that the consumer group assigns to this process. It
// reads the RIB that flows use, so there is no second copy. It is harmless if two processes
// briefly save the same partition.
func (f *Follower) saveCheckpoints(ctx context.Context) {
	f.log.KeepTrying(ctx, "join the group that writes checkpoints", func() error {
		return f.log.Consume(ctx, "checkpoints", func(a group.Assignment) {
			if int(a.Partition) < len(f.parts) {
				f.keepSaving(a.Finishing, f.parts[a.Partition])
			}
		})
	})
}

func (f *Follower) keepSaving(ctx context.Context, p *partitionState) {
	interval := f.config.RIB.CheckpointInterval
	last := checkpoint.Manifest{Written: time.Now().Add(min(burstPause-interval, 0))}
	f.log.KeepTrying(ctx, "list the checkpoints of routes", func() error {
		all, err := checkpoint.List(ctx, f.log)
		if own := all.Of(p.partition); len(own) > 0 {
			last = own[0]
		}
		return err
	})
	var bytesBefore int64
	for retry.Sleep(ctx, min(interval/4, housekeepingInterval)) {
		age, read := time.Since(last.Written), p.bytes.Load()
		burst := age >= burstPause && read-bytesBefore > max(burstBytes, 2*last.Bytes)
		if p.applied.Load() <= 0 && last.ID == 0 || age < interval && !burst {
			continue
		}
		f.log.KeepTrying(ctx, "write a checkpoint of routes", func() (err error) {
			last, err = f.Save(ctx, p.partition)
			return err
		})
		bytesBefore = read
		if err := checkpoint.Trim(ctx, f.log); err != nil && ctx.Err() == nil {
			f.telemetry.Log.Warn("cannot delete old checkpoints of routes", "error", err)
		}
	}
}

// Save writes one checkpoint. A router's updates wait while its state is copied
// to memory, never for Kafka. Lookups do not wait at all.
func (f *Follower) Save(ctx context.Context, partition int32) (checkpoint.Manifest, error) {
	p := f.parts[partition]
	w := checkpoint.NewWriter(f.log, p.partition, p.applied.Load())
	var state bytes.Buffer
	for _, r := range f.tracker.All() {
		var err error
		state.Reset()
		r.Locked(func(r *tracker.Router) {
			if f.feed(r).partition == p.partition {
				r.Publish()
				err = r.Save(&state)
			}
		})
		if err == nil && state.Len() > 0 {
			w.Routers++
			err = w.Add(ctx, r.RouterID, state.Bytes())
		}
		if err != nil {
			return checkpoint.Manifest{}, err
		}
	}
	w.Time = schemas.Timestamp(p.horizon.Load())
	if err := w.Close(ctx, p.reached.Load()); err != nil {
		return checkpoint.Manifest{}, err
	}
	f.metrics.checkpoints.Inc()
	f.telemetry.Log.Debug("saved routes", "partition", p.partition, "routers", w.Routers, "bytes", w.Bytes)
	return w.Manifest, nil
}
