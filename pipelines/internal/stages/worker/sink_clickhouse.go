package worker

import (
	"context"
	"time"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/schemas"
)

// clickhouseSink stores each flow exactly once.
type clickhouseSink struct {
	*worker
	batch *rowBatch
}

type rowBatch struct {
	*batch.Flows
	peak int // the most flows that it has held, and keeps memory for
}

func (s *clickhouseSink) Append(_ context.Context, flows []schemas.Flow, _ bool) {
	s.batch.Append(flows)
}

func (s *clickhouseSink) Flush(context.Context) (bool, error) { return s.batch.Len() > 0, nil }

func (s *clickhouseSink) Store(ctx context.Context, a exactlyonce.Attempt) error {
	if a.Uncertain {
		s.metrics.reconciled.Inc()
	}
	began := time.Now()
	if err := s.store.Write(ctx, s.batch.Flows, a); err != nil {
		s.metrics.failures.Inc()
		return insertError{err}
	}
	s.metrics.insertTime.Observe(time.Since(began).Seconds())
	s.metrics.stored.Add(float64(s.batch.Len()))
	return nil
}

// Reset keeps the batch's memory, unless that grew under a larger share of worker.max_rows.
func (s *clickhouseSink) Reset() {
	b := s.batch
	b.peak = max(b.peak, b.Len())
	if b.Reset(); b.peak > s.batchRows()*3/2 {
		*b = rowBatch{Flows: s.store.NewBatch()}
	}
}

// insertError tells ClickHouse's failures from Kafka's.
type insertError struct{ error }

func (e insertError) Unwrap() error { return e.error }
