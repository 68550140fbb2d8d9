package worker

import (
	"context"

	"github.com/weirflow/weir/pipelines/internal/kafka/group"
)

// locate finds where to start, and tells of any flows that Kafka no longer has.
func (p *partition) locate(topic [16]byte) (group.Start, error) {
	highest := func(context.Context, [16]byte, int32) (int64, error) { return -1, nil }
	if p.store != nil {
		highest = p.store.HighestOffset
	}
	start, err := p.assignment.Locate(p.admin, topic, highest)
	if err != nil {
		return start, err
	}
	log := p.env.Log.With("partition", p.number, "offset", start.Offset)
	if start.Recovered {
		log.Warn("the group has no offset of Weir's; resuming after the last stored flow")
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
	return start, nil
}
