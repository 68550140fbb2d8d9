package worker

import (
	"context"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
)

// insertTimeout covers a declaration and its insert together. So a worker that
// is paused between the two cannot insert later than this, while ClickHouse
// still remembers the token of the owner that replaced it.
const insertTimeout = 2 * time.Minute

// commit stores the batch and acknowledges its records. While ClickHouse or
// Kafka is away it waits, holding only this batch.
func (c *consumer) commit(ctx context.Context) error {
	if c.next == c.from {
		return nil
	}
	c.processor.Flush(ctx)
	if c.output != nil {
		if err := c.output.flush(ctx); err != nil {
			return err
		}
	}
	c.publishExporters()
	if c.batch != nil && c.rows > 0 {
		if err := c.insert(ctx); err != nil {
			return err
		}
	}
	c.held = c.processor.OldestHeld()
	if err := c.retry(func() error { return c.marks.Write(ctx, c.mark(c.next, c.next)) }); err != nil {
		return err
	}
	c.emptyBatch()
	c.from = c.next
	c.moved(c.next)
	return nil
}

func (c *consumer) mark(offset, until int64) group.Commit {
	return group.Commit{Topic: c.checkpoints.Flows.ID[:], Offset: offset, Until: until, Held: c.held}
}

func (c *consumer) insert(ctx context.Context) error {
	span := clickhouse.Range{TopicID: c.checkpoints.Flows.ID, Partition: c.number, From: c.from, To: c.next}
	declare := func(ctx context.Context) error { return c.marks.Write(ctx, c.mark(span.From, span.To)) }
	uncertain := c.repeating()
	return c.retry(func() error {
		ctx, cancel := context.WithTimeout(ctx, insertTimeout)
		defer cancel()
		if err := declare(ctx); err != nil {
			return err
		}
		began := time.Now()
		var err error
		if uncertain {
			c.metrics.settled.Inc()
			err = c.store.Reconcile(ctx, c.batch, span, declare)
		} else {
			err = c.store.Insert(ctx, c.batch, span)
		}
		if err != nil {
			uncertain = true
			c.metrics.failures.Inc()
			return insertError{err}
		}
		c.metrics.insertTime.Observe(time.Since(began).Seconds())
		c.metrics.stored.Add(float64(c.batch.Len()))
		return nil
	})
}

// insertError tells ClickHouse's failures from Kafka's.
type insertError struct{ error }

func (e insertError) Unwrap() error { return e.error }
