package capture

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	// After each step of datagrams, an import notes its place and waits for the workers.
	defaultStepBytes = 48 << 20
	stepsAhead       = 2
	// Workers commit every few seconds, so after this long none is running.
	stallTime = 30 * time.Second
)

// pacer keeps an import a few steps ahead of the workers. Live flows share its
// partitions, and would otherwise queue behind all of it.
type pacer struct {
	client *kgo.Client
	group  string
	log    *slog.Logger

	ends      [][]int64 // of the partitions, after each step that the workers may not have
	committed int64     // the sum of their offsets, when last asked
	stalled   bool      // at that sum
}

// await takes the partitions' ends after a step.
func (p *pacer) await(ctx context.Context, ends []int64) error {
	if p.ends = append(p.ends, ends); len(p.ends) <= stepsAhead {
		return nil
	}
	due := p.ends[0]
	p.ends = p.ends[1:]
	for moved := time.Now(); ; {
		offsets, err := kafka.Committed(ctx, p.client, p.group)
		if err != nil {
			return err
		}
		var sum int64
		var behind bool
		for partition, end := range due {
			// A site without workers has no offsets. Its relay has a pace of its own.
			if o, ok := offsets.Lookup(schemas.TopicFlows, int32(partition)); ok && o.At >= 0 {
				sum, behind = sum+min(o.At, end), behind || o.At < end
			} else if len(offsets) > 0 {
				behind = behind || end > 0
			}
		}
		if sum != p.committed || !behind {
			p.committed, p.stalled, moved = sum, false, time.Now()
		}
		if !behind || p.stalled {
			return nil
		}
		if p.stalled = time.Since(moved) > stallTime; p.stalled {
			p.log.Warn("no worker is storing the import, so it goes on into Kafka alone; see weir status before kafka.retention has passed")
		} else if !retry.Sleep(ctx, 200*time.Millisecond) {
			return ctx.Err()
		}
	}
}
