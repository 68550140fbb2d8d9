package worker

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// refusedPause is the wait between tries of a batch that ClickHouse refuses for
// good. Trying at all lets the partition go on once someone removes the cause.
const refusedPause = 10 * time.Second

// partition is the goroutine that owns one partition of the flow topic.
type partition struct {
	*worker
	number    int32
	marks     kafka.Marks
	finish    context.CancelFunc // take no more records, and store those taken
	abort     context.CancelFunc // stop at once
	finishing context.Context
	done      chan struct{}
	logLimit  *rate.Sometimes

	// What other goroutines read, for metrics and status.
	acknowledged atomic.Int64 // -1 until it is known
	trouble      atomic.Pointer[trouble]
	exporters    atomic.Pointer[[]status.Exporter]
}

// trouble is why a partition is not moving.
type trouble struct {
	since time.Time
	err   error
}

func startPartition(ctx context.Context, w *worker, m kafka.Marks) *partition {
	p := &partition{worker: w, number: m.Partition, marks: m, done: make(chan struct{}), logLimit: stage.Occasionally()}
	p.acknowledged.Store(-1)
	ctx, p.abort = context.WithCancel(ctx)
	p.finishing, p.finish = context.WithCancel(ctx)
	go func() {
		defer close(p.done)
		defer p.abort()
		// After a failure to read, all starts again from the committed mark.
		_ = p.retry(func() error { return p.consume(ctx) })
	}()
	return p
}

// retry calls try until it succeeds, or fails while the partition is finishing.
func (p *partition) retry(try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || p.finishing.Err() != nil {
			return err
		}
		p.stall(err)
		pause := stage.Backoff(failures)
		if clickhouse.Permanent(err) {
			pause = refusedPause
		}
		if !stage.Sleep(p.finishing, pause) {
			return err
		}
	}
}

func (p *partition) stall(err error) {
	since := time.Now()
	if earlier := p.trouble.Load(); earlier != nil {
		since = earlier.since
	}
	p.trouble.Store(&trouble{since, err})
	p.logLimit.Do(func() { p.env.Log.Warn("the partition waits and will try again", "partition", p.number, "error", err) })
}

func (p *partition) moved(acknowledged int64) {
	p.acknowledged.Store(acknowledged)
	if earlier := p.trouble.Swap(nil); earlier != nil && time.Since(earlier.since) > troubleAfter {
		p.env.Log.Info("the partition moves again", "partition", p.number, "after", time.Since(earlier.since).Round(time.Second))
	}
}
