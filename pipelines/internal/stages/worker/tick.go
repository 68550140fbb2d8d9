package worker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// tickInterval spaces the ticks of one partition, which matters where Kafka refuses them.
const tickInterval = 10 * time.Second

// tick ends the overdue waits for a sampling rate in a quiet partition. Which rows
// a range of offsets yields must follow from the log alone, so it writes the time there.
func (c *consumer) tick(ctx context.Context) {
	now := time.Now()
	if now.Sub(c.tickedAt) < tickInterval || !c.processor.Overdue(schemas.At(now)) {
		return
	}
	c.tickedAt = now
	ctx, cancel := context.WithTimeout(ctx, tickInterval)
	defer cancel()
	client, err := c.env.Kafka.NewLazyClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.AllowIdempotentProduceCancellation())
	if err == nil {
		defer client.Close()
		record := &kgo.Record{Topic: schemas.TopicFlows, Partition: c.number, Value: schemas.Tick(schemas.At(now)).AppendRecord(nil)}
		err = kafka.Produce(ctx, client, record)
	}
	if err != nil {
		c.env.Log.Warn("cannot write a tick to "+schemas.TopicFlows+", so flows without a sampling rate keep waiting", "partition", c.number, "error", err)
	}
}
