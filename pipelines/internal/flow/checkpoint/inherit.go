package checkpoint

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// Inherit saves the first checkpoint of a new log id. It builds the state in a new
// Processor from the checkpoints of the previous id, whose record at offset n now
// lies at n+shift. It reports whether that state is exact, as Restore does.
func (l *Log) Inherit(ctx context.Context, p *processor.Processor, at Position, previous [16]byte, shift int64) (exact bool, err error) {
	from, err := l.load(ctx, p, Position{previous, at.Partition, at.Offset - shift})
	if err != nil {
		return false, err
	}
	held, err := kafka.PartitionSpan(ctx, l.client, schemas.TopicFlows, at.Partition)
	if err != nil {
		return false, err
	}
	err = l.cluster.Scan(ctx, schemas.TopicFlows, at.Partition, kafka.Span{Start: max(from+shift, held.Start), End: at.Offset}, func(r *kgo.Record) error {
		p.Skip(r)
		return nil
	})
	if err != nil {
		return false, err
	}
	return from > 0 && from+shift >= held.Start, l.Save(ctx, p, at)
}
