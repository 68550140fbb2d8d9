package follower

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

const (
	housekeepingInterval = 5 * time.Second
	// A replaced route is kept for at least this many rounds of housekeeping, whatever its time,
	// for flows that have not reached Kafka yet.
	recentRounds = 12
)

// recentTimes holds the earliest time among the records of each recent round.
type recentTimes struct {
	earliest [recentRounds]schemas.Timestamp
	round    int
}

func (r *recentTimes) add(t schemas.Timestamp) {
	r.earliest[r.round] = earlier(r.earliest[r.round], t)
}

// rotate returns the earliest recent time, or 0, and starts a new round.
func (r *recentTimes) rotate() (earliest schemas.Timestamp) {
	for _, t := range r.earliest {
		earliest = earlier(earliest, t)
	}
	r.round = (r.round + 1) % recentRounds
	r.earliest[r.round] = 0
	return earliest
}

// earlier is min, where 0 stands for no time.
func earlier(a, b schemas.Timestamp) schemas.Timestamp {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// errTopicChanged stops the process, because its offsets in the log are no longer valid and only a
// restart finds new ones.
var errTopicChanged = errors.New("was recreated or given more partitions; start this process again")

func (f *Follower) runHousekeeping(ctx context.Context) error {
	limit := retry.Occasionally()
	for retry.Sleep(ctx, housekeepingInterval) {
		if err := f.housekeep(ctx); errors.Is(err, errTopicChanged) {
			return err
		} else if err != nil && ctx.Err() == nil {
			limit.Do(func() { f.telemetry.Log.Warn("cannot tell which route history is still needed", "error", err) })
		}
	}
	return nil
}

// housekeep ends silent sessions, frees old routes, and asks incomplete routers to resend. If Kafka
// does not answer it does none of that, since a session's silence then says nothing about its
// collector.
func (f *Follower) housekeep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if topic, err := kafka.Describe(ctx, f.log.Client, schemas.TopicBMP); err != nil {
		return err
	} else if topic != f.log.Topic {
		return fmt.Errorf("topic %s %w", schemas.TopicBMP, errTopicChanged)
	}
	oldest, err := group.OldestUnread(ctx, f.log.Client, f.config.Worker.Group, f.config.Decode.HoldTime)
	if err != nil {
		return err
	}
	ends, err := f.log.Ends(ctx, schemas.TopicBMP)
	if err != nil {
		return err
	}
	stats := f.RIB().Stats()
	size := stats.Bytes
	for _, r := range stats.Routers {
		size += r.Bytes
	}
	overMemoryLimit := size > int64(f.config.RIB.MemoryLimit)
	f.overMemoryLimit.Store(overMemoryLimit)

	now := schemas.At(time.Now())
	abandon := now.Add(-f.log.FlowRetention(ctx))
	incomplete := map[schemas.RouterID]uint64{} // to the session
	f.tracker.Each(func(r *tracker.Router) {
		p := f.parts[f.feed(r).partition]
		if f.feed(r).heard.Load() == 0 {
			return // still being restored
		}
		// A busy partition is seldom read to its very end, so the last round's end counts.
		caughtUp := p.applied.Load() >= p.lastEnd && p.lastEnd > 0
		if caughtUp && f.feed(r).quiet() > f.config.RIB.SessionTimeout {
			r.Expire()
		}
		before := earlier(earlier(oldest, f.feed(r).recent.rotate()), now.Add(-recentRounds*housekeepingInterval))
		if overMemoryLimit {
			before = max(before, now.Add(-housekeepingInterval))
		}
		if !caughtUp {
			before = min(before, r.Watermark) // its next session may be in the unread log
		}
		if r.Phase != tracker.PhaseUp {
			p.horizon.raise(min(before, r.SilentEnd().Add(f.config.RIB.Grace)))
		}
		if caughtUp && f.feed(r).resend.due(r, now) {
			incomplete[r.RouterID] = r.ID
		}
		r.Release(before, abandon)
	})
	for key := range f.feeds.Range {
		if r, _ := key.(*tracker.Router); f.tracker.Find(r.RouterID) != r {
			f.feeds.Delete(r)
		}
	}
	for _, p := range f.parts {
		p.lastEnd = ends[p.partition]
		p.lag.Store(max(0, p.lastEnd-p.applied.Load()))
	}
	f.requestResends(ctx, incomplete)
	return nil
}
