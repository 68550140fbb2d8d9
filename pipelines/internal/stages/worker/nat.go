package worker

import (
	"context"
	"time"

	"github.com/weirflow/weir/internal/nat"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// natSink stores NAT events. A row that is stored twice replaces itself, so it
// needs no declared range, and all its work is in Flush.
type natSink struct {
	*partition
	events []nat.Event
}

// storeNAT makes the processor's NAT events part of each batch.
func (c *consumer) storeNAT() exactlyonce.Sink {
	s := &natSink{partition: c.partition}
	c.processor.OnNAT = func(events []schemas.NATEvent) {
		c.rows += len(events)
		s.events = nat.Append(s.events, events...)
	}
	return s
}

func (s *natSink) Flush(ctx context.Context) (pending bool, err error) {
	if len(s.events) == 0 {
		return false, nil
	}
	if !s.env.Live.Current().StoresNAT() {
		s.env.Dropped("store", "nat_truncate",
			"NAT events name whole addresses, which enrich.truncate hides. Set clickhouse.retention.nat_events to store them all the same.").Add(uint64(len(s.events)))
		return false, nil
	}
	return false, s.retry(func() error {
		if err := s.store.SaveNAT(ctx, s.events); err != nil {
			s.metrics.failures.Inc()
			return insertError{err}
		}
		return nil
	})
}

func (*natSink) Store(context.Context, exactlyonce.Attempt) error { return nil }

func (s *natSink) Reset() { s.events = nil }

// carryCheck is how soon a worker sees that open port blocks are due to be carried.
const carryCheck = 10 * time.Minute

// carryNAT keeps the allocations of open port blocks from expiring, until ctx ends.
func (w *worker) carryNAT(ctx context.Context) error {
	var done time.Time
	for running := true; running; running = retry.Sleep(ctx, carryCheck) {
		now := time.Now()
		due := nat.CarryTime(w.store.Oldest(schemas.TableNATEvents, now), now)
		if !due.After(done) {
			continue
		}
		if err := w.store.CarryNAT(ctx, due); err == nil {
			done = due
		} else if ctx.Err() == nil {
			w.env.Log.Warn("cannot copy the open NAT port blocks that are about to expire; trying again later", "error", err)
		}
	}
	return ctx.Err()
}
