package worker

import (
	"context"

	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/flow/gaps"
	"github.com/weirflow/weir/schemas"
)

// takeOver finds where the partition goes on, and brings the decoder there.
func (c *consumer) takeOver(ctx context.Context) (exactlyonce.Start, error) {
	start, err := c.takeover.Locate(ctx)
	if err != nil {
		return start, err
	}
	c.position.TopicID, c.position.Partition, c.position.Offset = [16]byte(start.Log), c.number, start.Offset
	if old := start.Previous; old != nil {
		err = c.checkpoints.Inherit(ctx, c.processors.New(func([]schemas.Flow) {}), c.position, old.Log, old.Shift)
	}
	if err == nil {
		_, err = c.checkpoints.Restore(ctx, c.processor, c.position)
	}
	if err != nil {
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

// logStart tells of anything unusual that lay in the way.
func (p *partition) logStart(start exactlyonce.Start) {
	log := p.env.Log.With("partition", p.number, "offset", start.Offset)
	if start.NewTopicID {
		log.Warn("the topic has a new id; its records show where to go on")
	}
	if len(start.Cuts) > 0 {
		log.Warn("the group's offset is missing, or behind ClickHouse; checking what is stored before going on", "until", start.Cuts[len(start.Cuts)-1])
	}
	if start.Expired > 0 {
		p.metrics.expired.Add(start.Expired)
		log.Error("FLOWS LOST: retention removed datagrams before any worker read them; going on",
			"datagrams", start.Expired, "from", start.Offset-int64(start.Expired))
	}
	if start.Truncated > 0 {
		p.metrics.truncated.Add(start.Truncated)
		log.Error("Kafka has lost the end of the partition; going on from what it holds", "datagrams", start.Truncated)
	}
}
