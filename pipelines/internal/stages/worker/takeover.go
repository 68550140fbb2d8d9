package worker

import (
	"context"
	"math"

	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/flow/gaps"
	"github.com/weirflow/weir/schemas"
)

// takeOver finds where the partition continues, and brings the decoder there.
func (c *consumer) takeOver(ctx context.Context) (exactlyonce.Start, error) {
	start, err := c.takeover.Locate(ctx)
	if err != nil {
		return start, err
	}
	c.position.TopicID, c.position.Partition, c.position.Offset = [16]byte(start.Log), c.number, start.Offset
	if err := c.restore(ctx, start); err != nil {
		return start, err
	}
	// The commit proves that the partition is still ours, and keeps the next owner from counting a loss again.
	start.Held = c.processor.OldestHeld()
	if err := c.assignment.Write(ctx, start.Commit); err != nil {
		return start, err
	}
	c.warmup.gaps = gaps.Parse(start.Notes)
	c.logStart(start)
	return start, nil
}

// restore rebuilds the decoder's state. If part of its history is gone, it may hold
// data that the last owner could decode, which the next template would store again.
func (c *consumer) restore(ctx context.Context, start exactlyonce.Start) (err error) {
	inherited := !start.NewLog
	if old := start.Previous; old != nil {
		if inherited, err = c.checkpoints.Inherit(ctx, c.processors.New(func([]schemas.Flow) {}), c.position, old.Log, old.Shift); err != nil {
			return err
		}
	}
	exact, err := c.checkpoints.Restore(ctx, c.processor, c.position)
	if err != nil || exact && inherited {
		return err
	}
	c.stale = &staleData{before: math.MaxInt64, at: start.Offset}
	if n := len(start.Cuts); n > 0 {
		c.stale.at, c.stale.later = start.Cuts[n-1], true
	} else if start.Held != 0 {
		c.stale.before = start.Held
	}
	c.discardStale(ctx)
	return nil
}

// staleData is the held data that must go once the stored records are read.
type staleData struct {
	before schemas.Timestamp
	at     int64
	later  bool // at is after the restored position, so another checkpoint may fit there
}

func (c *consumer) discardStale(ctx context.Context) {
	if c.stale == nil || c.position.Offset < c.stale.at {
		return
	}
	if c.stale.later {
		if exact, err := c.checkpoints.Restore(ctx, c.processor, c.position); exact && err == nil {
			c.stale = nil
			return
		}
	}
	sets := c.processor.DiscardHeld(c.stale.before)
	if c.stale = nil; sets > 0 {
		c.metrics.discarded.Add(uint64(sets))
		c.env.Log.Warn("Kafka lacks the templates of some datagrams that were read before; assuming that their flows are stored", "partition", c.number, "sets", sets)
		c.checkpoint(ctx, 0)
	}
}

// logStart logs and counts anything unusual that the takeover found.
func (p *partition) logStart(start exactlyonce.Start) {
	log := p.env.Log.With("partition", p.number, "offset", start.Offset)
	if start.NewTopicID {
		log.Warn("the topic has a new id; the position was found by matching its records")
	}
	if len(start.Cuts) > 0 {
		log.Warn("the group's offset is missing, or behind ClickHouse; checking what is stored before continuing", "until", start.Cuts[len(start.Cuts)-1])
	}
	if start.Expired > 0 {
		p.metrics.expired.Add(start.Expired)
		log.Error("FLOWS LOST: retention removed datagrams before any worker read them; continuing with the oldest that remains",
			"datagrams", start.Expired, "from", start.Offset-int64(start.Expired))
	}
	if start.Truncated > 0 {
		p.metrics.truncated.Add(start.Truncated)
		log.Error("Kafka has lost the end of the partition; continuing after the last record that it still has", "datagrams", start.Truncated)
	}
}
