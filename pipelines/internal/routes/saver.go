package routes

import (
	"bytes"
	"context"
	"time"

	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// After a burst, such as a router's whole table, a checkpoint comes early, so
// that a restart need not parse the burst again.
const (
	burstBytes = 32 << 20
	burstPause = time.Minute
)

// saveCheckpoints saves the partitions that fall to this process. It saves from
// the RIB that serves the flows, so there is no second copy. Two processes that
// both save a partition for a moment do no harm.
func (f *Follower) saveCheckpoints(ctx context.Context) {
	keepTrying(ctx, f.env, "join the group that writes checkpoints", func() error {
		return sharePartitions(ctx, f.env, "checkpoints", func(turn group.Assignment) {
			if int(turn.Partition) < len(f.parts) {
				f.keepSaving(turn.Finishing, f.parts[turn.Partition])
			}
		})
	})
}

func (f *Follower) keepSaving(ctx context.Context, p *followed) {
	interval := f.env.Config.RIB.CheckpointInterval
	last := manifest{Written: time.Now().Add(min(burstPause-interval, 0))}
	keepTrying(ctx, f.env, "list the checkpoints of routes", func() error {
		all, err := f.log.catalog(ctx)
		if own := all.of(p.partition); len(own) > 0 {
			last = own[0]
		}
		return err
	})
	var bytesBefore int64
	for retry.Sleep(ctx, min(interval/4, houseInterval)) {
		age, read := time.Since(last.Written), p.bytes.Load()
		burst := age >= burstPause && read-bytesBefore > max(burstBytes, 2*last.Bytes)
		if p.applied.Load() <= 0 || age < interval && !burst {
			continue
		}
		keepTrying(ctx, f.env, "write a checkpoint of routes", func() (err error) {
			last, err = f.save(ctx, p)
			return err
		})
		bytesBefore = read
		if err := f.log.trim(ctx); err != nil && ctx.Err() == nil {
			f.env.Log.Warn("cannot delete old checkpoints of routes", "error", err)
		}
	}
}

// save writes one checkpoint. A router's updates wait while its state is copied
// to memory, never for Kafka. Lookups do not wait at all.
func (f *Follower) save(ctx context.Context, p *followed) (manifest, error) {
	w := f.log.newCheckpoint(p.partition, p.applied.Load())
	var state bytes.Buffer
	for _, r := range f.tracker.all() {
		var err error
		state.Reset()
		r.locked(func(r *router) {
			if r.feed.partition == p.partition {
				r.publish()
				err = r.save(&state)
			}
		})
		if err == nil && state.Len() > 0 {
			w.Routers++
			err = w.add(ctx, r.id, state.Bytes())
		}
		if err != nil {
			return manifest{}, err
		}
	}
	w.Time = schemas.Timestamp(p.horizon.Load())
	if err := w.close(ctx, p.reached.Load()); err != nil {
		return manifest{}, err
	}
	f.metrics.checkpoints.Inc()
	f.env.Log.Debug("saved routes", "partition", p.partition, "routers", w.Routers, "bytes", w.Bytes)
	return w.manifest, nil
}
