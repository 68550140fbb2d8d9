package statelog

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
)

// Oldest is the Next of a Tail that starts at the first record that the partition has.
const Oldest = -2

// Tail consumes one partition without end. It connects at the first Poll, and
// again after a failure.
type Tail struct {
	Kafka     kafka.Cluster
	Topic     string
	Partition int32
	Next      int64 // the offset after the last record returned
	Options   []kgo.Opt

	consumer *kgo.Client
}

// Poll waits for the next records. If the partition no longer has the one at
// Next, the error is kerr.OffsetOutOfRange.
func (t *Tail) Poll(ctx context.Context) (records []*kgo.Record, err error) {
	if t.consumer == nil {
		if t.consumer, err = t.Kafka.NewLazyClient(append([]kgo.Opt{kafka.From(t.Topic, t.Partition, t.Next)}, t.Options...)...); err != nil {
			return nil, err
		}
	}
	fetches := t.consumer.PollFetches(ctx)
	if err = kafka.FetchErr(fetches); err != nil && ctx.Err() == nil {
		t.Close()
	}
	if records = fetches.Records(); len(records) == 0 {
		return nil, err
	}
	t.Next = records[len(records)-1].Offset + 1
	return records, nil
}

// Rewind moves Next to the start of what the partition holds, if it lies outside
// of that, and reports whether it did.
func (t *Tail) Rewind(held kafka.Span) bool {
	if held.Start <= t.Next && t.Next <= held.End {
		return false
	}
	t.Close()
	t.Next = held.Start
	return true
}

// Close disconnects.
func (t *Tail) Close() {
	if t.consumer != nil {
		t.consumer.Close()
		t.consumer = nil
	}
}
