package worker

import (
	"bytes"
	"context"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// locate finds where to start, and whether the last owner left a declared
// range. It commits the answer, which proves that the partition is still ours.
func (p *partition) locate(ctx context.Context, topic [16]byte) (kafka.Mark, error) {
	m, err := p.marks.Read(ctx)
	if err != nil {
		return m, err
	}
	if m.Version != 0 && !bytes.Equal(m.Topic, topic[:]) {
		m = kafka.Mark{} // it belongs to an earlier topic of this name
	}
	if m.Version == 0 {
		// Only ClickHouse knows what is stored.
		highest, err := p.store.HighestOffset(ctx, topic, p.number)
		if err != nil {
			return m, err
		}
		if highest >= 0 {
			m.Offset = max(m.Offset, highest+1)
			p.env.Log.Warn("the group has no offset of Weir's; resuming after the last stored flow",
				"partition", p.number, "offset", m.Offset)
		}
	}
	held, err := kafka.PartitionSpan(ctx, p.admin, schemas.TopicFlows, p.number)
	if err != nil {
		return m, err
	}
	start := kafka.Mark{Topic: topic[:], Offset: min(max(m.Offset, held.Start), held.End), Held: m.Held}
	start.Until = min(max(m.Until, start.Offset), held.End)
	if err := p.marks.Write(ctx, start); err != nil {
		return m, err
	}
	switch {
	case m.Offset < held.Start:
		p.metrics.expired.Add(uint64(held.Start - m.Offset))
		p.env.Log.Error("FLOWS LOST: retention removed datagrams before any worker read them; going on",
			"partition", p.number, "datagrams", held.Start-m.Offset, "from", m.Offset, "to", held.Start)
	case m.Offset > held.End:
		p.metrics.truncated.Add(uint64(m.Offset - held.End))
		p.env.Log.Error("Kafka has lost the end of the partition; going on from what it holds",
			"partition", p.number, "acknowledged", m.Offset, "end", held.End)
	}
	return start, nil
}
