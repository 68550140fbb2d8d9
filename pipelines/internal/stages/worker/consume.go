package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/flow/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	// checkpointInterval bounds how much a new owner has to decode forward.
	checkpointInterval = 30 * time.Second
	// fetchBytes is small because each partition holds two fetches, unpacked.
	fetchBytes = 1 << 20
)

// consumer is the loop's input: it reads a partition, and gives the sinks its flows.
type consumer struct {
	*partition
	reader      *kgo.Client
	checkpoints *checkpoint.Log
	processor   *processor.Processor
	sinks       []sink
	warmup      *warmup
	counterLog  *counterLog // nil with worker.output_only

	position    checkpoint.Position // of the next record
	rows, limit int                 // the batch's flows and NAT events, and how many fill it
	beforeRun   int                 // those of them that came before the present run of records
	repeat      bool                // of the batch's records
	tickedAt    time.Time
	trickle     trickle

	saved   int64 // the offset of the last checkpoint
	savedAt time.Time
	stale   *staleData // until it is discarded, the state is not fit to save
}

// consume stores the partition's flows until the partition is finishing.
func (p *partition) consume(ctx context.Context) error {
	checkpoints, err := checkpoint.Open(p.finishing, p.env.Kafka, p.env.Log)
	if err != nil {
		return err
	}
	defer checkpoints.Close()
	c := &consumer{partition: p, checkpoints: checkpoints, warmup: newWarmup(p), saved: -1}
	c.processor = p.processors.New(func(flows []schemas.Flow) {
		c.rows += spread.Weight(flows)
		for _, sink := range c.sinks {
			sink.Append(ctx, flows, c.repeat)
		}
	})
	c.processor.AwaitMetadata, c.processor.FindRoutes = c.warmup.await, p.routes.NewReader(c.warmup).Enrich
	if err := c.openCounters(ctx); err != nil {
		return err
	}
	start, err := c.takeOver(p.finishing)
	if err != nil {
		return err
	}
	c.reader, err = p.env.Kafka.NewLazyClient(kafka.From(schemas.TopicFlows, p.number, start.Offset),
		kgo.FetchMaxPartitionBytes(fetchBytes), kgo.AllowIdempotentProduceCancellation(), kgo.RecordDeliveryTimeout(outputTimeout))
	if err != nil {
		return err
	}
	defer c.reader.Close()
	loop := exactlyonce.Loop{Partition: p.number, Offsets: p.assignment, Input: c, Retry: p.retry}
	c.sinks = p.newSinks(c.reader)
	for _, sink := range c.sinks {
		loop.Sinks = append(loop.Sinks, sink)
		if table, ok := sink.(*clickhouseSink); ok {
			loop.Background = func(commit func(exactlyonce.Sink) error) func() error { return c.insertInBackground(table, commit) }
		}
	}
	if p.store != nil {
		loop.Sinks = append(loop.Sinks, c.storeNAT())
	}
	p.acknowledged.Store(start.Offset)
	if err = loop.Run(ctx, p.finishing, start); err == nil && c.position.Offset == p.acknowledged.Load() {
		c.checkpoint(ctx, 0)
	}
	return err
}

func (c *consumer) Poll(ctx, wait context.Context) ([]*kgo.Record, error) {
	c.processor.Flush(ctx) // so that the output topic need not wait for the batch
	if due, _ := wait.Deadline(); c.rows > 0 && c.env.Config.Worker.OutputTopic == "" {
		if pause := c.trickle.pause(time.Until(due)); pause > 0 {
			retry.Sleep(wait, pause)
		}
	}
	fetches := c.reader.PollFetches(wait)
	records, more := fetches.Records(), false
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		more = len(p.Records) > 0 && p.Records[len(p.Records)-1].Offset+1 < p.HighWatermark
	})
	c.trickle.polled(len(records), more)
	c.limit, c.warmup.fetched = c.batchRows(), records
	if err := kafka.FetchErr(fetches); err != nil {
		return records, fmt.Errorf("fetching at offset %d: %w", c.position.Offset, err)
	}
	return records, nil
}

func (c *consumer) Add(ctx context.Context, record *kgo.Record, repeat bool) (full bool) {
	c.position.Offset, c.repeat = record.Offset+1, repeat
	c.processor.Record(ctx, record)
	rows := c.rows + c.processor.Pending()
	if c.position.Offset%clickhouse.RunRecords != 0 {
		return rows >= c.limit
	}
	// A batch that has no room for another run like the last ends here, so that its
	// rows interleave with no other batch's when ClickHouse merges them.
	run := rows - c.beforeRun
	c.beforeRun = rows
	return rows >= c.limit || rows+run >= c.limit && rows >= c.limit/2
}

func (c *consumer) Linger() time.Duration { return c.batchInterval() }

func (c *consumer) Seal(ctx context.Context) (schemas.Timestamp, json.RawMessage) {
	c.processor.Flush(ctx)
	c.publishExporters()
	c.beforeRun = 0
	return c.processor.OldestHeld(), c.warmup.notes()
}

func (c *consumer) Committed(ctx context.Context, offset int64) {
	idle := offset == c.acknowledged.Load() // nothing has come
	if c.rows = 0; idle {
		c.publishExporters()
		c.tick(ctx)
	}
	c.moved(offset)
	c.discardStale(ctx)
	c.warmup.publish(ctx)
	c.checkpoint(ctx, checkpointInterval)
	c.counterLog.storeDue(ctx, idle)
}

// insertInBackground inserts a full batch on a goroutine of its own, and gives the sink a
// spare to go on with. It declines if something is due that needs all rows stored.
func (c *consumer) insertInBackground(table *clickhouseSink, commit func(exactlyonce.Sink) error) (wait func() error) {
	if c.stale != nil || time.Since(c.savedAt) >= checkpointInterval {
		return nil
	}
	spare := c.borrowSpare()
	if spare == nil {
		return nil
	}
	full, end := &clickhouseSink{c.worker, table.batch}, c.position.Offset
	table.batch, c.rows = spare, 0
	var inserting errgroup.Group
	inserting.Go(func() error {
		err := commit(full)
		if err == nil {
			c.moved(end)
		}
		full.Reset()
		c.returnSpare(full.batch)
		return err
	})
	return inserting.Wait
}

func (c *consumer) publishExporters() { c.exporters.Store(new(c.processor.Exporters())) }

// checkpoint saves the decoder's state if it has changed and the last one is
// old enough. The batch must be empty. A failure only costs the next owner time.
func (c *consumer) checkpoint(ctx context.Context, age time.Duration) {
	if c.stale != nil || c.saved == c.position.Offset || time.Since(c.savedAt) < age {
		return
	}
	c.savedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := c.counterLog.flush(ctx)
	if err == nil {
		err = c.checkpoints.Save(ctx, c.processor, c.position)
	}
	if err != nil {
		c.env.Log.Warn("cannot save a checkpoint of decoder state; trying again later", "partition", c.number, "error", err)
		return
	}
	c.saved = c.position.Offset
}
