package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/flow/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

const (
	// checkpointInterval bounds how much a new owner has to decode forward.
	checkpointInterval = 30 * time.Second
	idleTick           = time.Second
	// fetchBytes is small because each partition holds two fetches, unpacked.
	fetchBytes = 1 << 20
)

// consumer reads a partition from its committed mark on.
type consumer struct {
	*partition
	reader      *kgo.Client
	checkpoints *checkpoint.Log
	processor   *processor.Processor
	output      *output // nil if there is no output topic

	// The batch holds the flows of the records [from, next).
	batch      *batch.Flows // nil with worker.output_only
	rows       int          // how many those are
	peak       int          // the most that the batch has held, and keeps memory for
	from, next int64
	due        time.Time // when it is stored, if it does not fill first
	inherited  int64     // the end of the range that the last owner declared

	held schemas.Timestamp // of the oldest data that waited for its template at from

	saved   int64 // the offset of the last checkpoint
	savedAt time.Time
}

// consume stores the partition's flows until the partition is finishing.
func (p *partition) consume(ctx context.Context) error {
	checkpoints, err := checkpoint.Open(p.finishing, p.env.Kafka, p.env.Log)
	if err != nil {
		return err
	}
	defer checkpoints.Close()
	start, err := p.locate(checkpoints.Flows.ID)
	if err != nil {
		return err
	}
	c := &consumer{
		partition: p, checkpoints: checkpoints, batch: p.newBatch(),
		from: start.Offset, next: start.Offset, inherited: start.Until, saved: -1,
	}
	c.processor = p.processors.New(func(flows []schemas.Flow) { c.append(ctx, flows) })
	if _, err := checkpoints.Restore(p.finishing, c.processor, c.position()); err != nil {
		return err
	}
	c.held = c.processor.OldestHeld()
	c.reader, err = p.env.Kafka.NewLazyClient(kafka.From(schemas.TopicFlows, p.number, start.Offset),
		kgo.FetchMaxPartitionBytes(fetchBytes), kgo.AllowIdempotentProduceCancellation(), kgo.RecordDeliveryTimeout(outputTimeout))
	if err != nil {
		return err
	}
	defer c.reader.Close()
	if topic := p.env.Config.Worker.OutputTopic; topic != "" {
		c.output = newOutput(c.reader, topic, p.columns, p.metrics.output)
	}
	p.acknowledged.Store(start.Offset)
	return c.run(ctx)
}

func (c *consumer) run(ctx context.Context) error {
	for c.finishing.Err() == nil {
		if err := c.poll(ctx); err != nil {
			return err
		}
		if c.next > c.from && !c.repeating() && !time.Now().Before(c.due) {
			if err := c.commit(ctx); err != nil {
				return err
			}
		}
		if c.next == c.from {
			c.moved(c.next)
			c.publishExporters()
			c.shrinkBatch()
			c.checkpoint(ctx, checkpointInterval)
		}
	}
	if c.repeating() {
		return nil // the range stays declared, for the next owner
	}
	if err := c.commit(ctx); err != nil {
		return err
	}
	c.checkpoint(ctx, 0)
	return nil
}

// repeating reports whether the batch is the range that the last owner declared.
// It must end exactly there, whatever its size and age.
func (c *consumer) repeating() bool { return c.from < c.inherited }

// poll takes the records that come before the batch is due.
func (c *consumer) poll(ctx context.Context) error {
	deadline := time.Now().Add(idleTick)
	if c.next > c.from && !c.repeating() {
		deadline = c.due
	}
	wait, cancel := context.WithDeadline(c.finishing, deadline)
	fetches := c.reader.PollFetches(wait)
	cancel()
	if err := fetches.Err(); err != nil && !errors.Is(err, wait.Err()) {
		return fmt.Errorf("fetching at offset %d: %w", c.next, err)
	}
	limit := c.batchRows()
	for record := range fetches.RecordsAll() {
		if c.next == c.from {
			c.due = time.Now().Add(c.batchInterval())
		}
		c.processor.Record(ctx, record)
		c.next = record.Offset + 1
		full := c.rows+c.processor.Pending() >= limit
		if c.repeating() {
			full = c.next >= c.inherited
		}
		if !full {
			continue
		}
		if err := c.commit(ctx); err != nil || c.finishing.Err() != nil {
			return err
		}
		c.checkpoint(ctx, checkpointInterval)
	}
	c.processor.Flush(ctx)
	return nil
}

func (c *consumer) append(ctx context.Context, flows []schemas.Flow) {
	if c.rows += len(flows); c.batch != nil {
		c.batch.Append(flows)
	}
	// A range is declared only after its output, so a repeat needs none, unless that is all there is.
	if c.output != nil && (!c.repeating() || c.batch == nil) {
		c.output.send(ctx, flows)
	}
}

func (c *consumer) position() checkpoint.Position {
	return checkpoint.Position{TopicID: c.checkpoints.Flows.ID, Partition: c.number, Offset: c.next}
}

func (c *consumer) publishExporters() { c.exporters.Store(new(c.processor.Exporters())) }

// checkpoint saves the decoder's state if it has changed and the last one is
// old enough. The batch must be empty. A failure only costs the next owner time.
func (c *consumer) checkpoint(ctx context.Context, age time.Duration) {
	if c.saved == c.next || time.Since(c.savedAt) < age {
		return
	}
	c.savedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := c.checkpoints.Save(ctx, c.processor, c.position()); err != nil {
		c.env.Log.Warn("no checkpoint this time", "partition", c.number, "error", err)
		return
	}
	c.saved = c.next
}
