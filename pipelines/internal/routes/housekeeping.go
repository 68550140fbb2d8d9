package routes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	houseInterval = 5 * time.Second
	// recentRounds of houseInterval is how long a change stays in the history
	// whatever its time, for flows that have not reached Kafka yet.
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

// turn returns the earliest recent time, or 0, and starts a new round.
func (r *recentTimes) turn() (earliest schemas.Timestamp) {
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

// errReshaped stops the process. Its places in the log are void, and starting
// again is the one way to find new ones.
var errReshaped = errors.New("was created anew or given more partitions; start this process again")

func (f *Follower) keepHouse(ctx context.Context) error {
	limit := retry.Occasionally()
	for retry.Sleep(ctx, houseInterval) {
		if err := f.tidy(ctx); errors.Is(err, errReshaped) {
			return err
		} else if err != nil && ctx.Err() == nil {
			limit.Do(func() { f.env.Log.Warn("cannot tell which route history is still needed", "error", err) })
		}
	}
	return nil
}

// tidy ends silent sessions and frees history. Without an answer from Kafka it
// does neither, since silence then says nothing about a collector.
func (f *Follower) tidy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if topic, err := kafka.Describe(ctx, f.log.client, schemas.TopicBMP); err != nil {
		return err
	} else if topic != f.log.topic {
		return fmt.Errorf("topic %s %w", schemas.TopicBMP, errReshaped)
	}
	oldest, err := group.OldestUnread(ctx, f.env.Kafka, f.log.client, f.env.Config.Worker.Group, f.env.Config.Decode.HoldTime)
	if err != nil {
		return err
	}
	ends, err := f.log.ends(ctx, schemas.TopicBMP)
	if err != nil {
		return err
	}
	stats := f.RIB().Stats()
	size := stats.Bytes
	for _, r := range stats.Routers {
		size += r.Bytes
	}
	cramped := size > int64(f.env.Config.RIB.MemoryLimit)
	f.cramped.Store(cramped)

	now := schemas.At(time.Now())
	f.tracker.each(func(r *router) {
		p := f.parts[r.feed.partition]
		if r.feed.heard.Load() == 0 {
			return // still being restored
		}
		// A busy partition is seldom read to its very end, so the last round's end counts.
		caughtUp := p.applied.Load() >= p.lastEnd && p.lastEnd > 0
		if caughtUp && r.feed.quiet() > f.env.Config.RIB.SessionTimeout {
			r.expire()
		}
		before := earlier(earlier(oldest, r.feed.recent.turn()), now.Add(-recentRounds*houseInterval))
		if cramped {
			before = max(before, now.Add(-houseInterval))
		}
		if !caughtUp {
			before = min(before, r.Mark) // its next session may be in the unread log
		}
		if r.Phase != phaseUp {
			p.horizon.raise(min(before, r.silentEnd().Add(f.env.Config.RIB.Grace)))
		}
		r.release(before, now.Add(-f.env.Config.Kafka.Retention))
	})
	for _, p := range f.parts {
		p.lastEnd = ends[p.partition]
		p.lag.Store(max(0, p.lastEnd-p.applied.Load()))
	}
	return nil
}
