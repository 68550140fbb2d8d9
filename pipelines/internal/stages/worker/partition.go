package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/flow/gaps"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

// refusedPause is the wait between tries of a batch that ClickHouse refuses
// permanently. Retrying lets the partition continue once someone removes the cause.
const refusedPause = 10 * time.Second

// partition is the goroutine that owns one partition of the flow topic.
type partition struct {
	*worker
	number     int32
	assignment group.Assignment
	takeover   *exactlyonce.Takeover
	finishing  context.Context // once it ends, take no more records, and store those taken

	// What other goroutines read, for metrics and status.
	retrier      retry.Retrier
	acknowledged atomic.Int64 // -1 until it is known
	repairable   atomic.Pointer[gaps.Gap]
	exporters    atomic.Pointer[[]status.Exporter]
}

// own stores a partition's flows for as long as the group leaves it to this worker.
func (w *worker) own(ctx context.Context, a group.Assignment) {
	p := &partition{worker: w, number: a.Partition, assignment: a, finishing: a.Finishing}
	p.takeover = exactlyonce.NewTakeover(w.env.Kafka, w.admin, a, w.ledger)
	p.acknowledged.Store(-1)
	p.retrier.Warn = func(err error) {
		w.env.Log.Warn("the partition cannot make progress; trying again", "partition", p.number, "error", err)
	}
	p.retrier.Pause = func(err error) time.Duration {
		if clickhouse.Permanent(err) {
			return refusedPause
		}
		return 0
	}
	w.add(p)
	defer w.remove(p)
	// After a failure to read, all starts again from the last commit.
	_ = p.retry(func() error { return p.consume(ctx) })
}

func (w *worker) add(p *partition) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.owned[p.number] = p
	w.metrics.partitions.Set(float64(len(w.owned)))
}

func (w *worker) remove(p *partition) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.owned, p.number)
	w.metrics.partitions.Set(float64(len(w.owned)))
	w.metrics.forget(p.number)
}

// retry calls try until it succeeds, or fails while the partition is finishing.
func (p *partition) retry(try func() error) error { return p.retrier.Do(p.finishing, try) }

func (p *partition) moved(acknowledged int64) {
	p.acknowledged.Store(acknowledged)
	if stalled := p.retrier.Moved(); stalled > stallThreshold {
		p.env.Log.Info("the partition is making progress again", "partition", p.number, "after", stalled.Round(time.Second))
	}
}
