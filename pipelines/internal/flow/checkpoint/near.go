package checkpoint

import (
	"context"

	"github.com/weirflow/weir/pipelines/internal/flow/processor"
)

// RestoreNear is like Restore, but decodes forward over at most so many records. It
// suits a reader that must start soon, however long the workers have stood still.
// What it skips over, routers send again.
func (l *Log) RestoreNear(ctx context.Context, p *processor.Processor, at Position, records int64) error {
	from, err := l.load(ctx, p, at)
	if err == nil {
		_, err = l.decodeForward(ctx, p, max(from, at.Offset-records), at)
	}
	return err
}
