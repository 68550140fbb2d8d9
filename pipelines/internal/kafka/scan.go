package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrStop ends a Scan early, without an error.
var ErrStop = errors.New("stop scanning")

// scanTimeout is how long a Scan waits for records that it knows are there.
const scanTimeout = 30 * time.Second

// From makes a client consume one partition, from an offset.
func From(topic string, partition int32, offset int64) kgo.Opt {
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NoResetOffset().At(offset)}})
}

// Scan calls visit with each record in a span of one partition, in order. If
// the span's start has been trimmed, the error is kerr.OffsetOutOfRange. Options
// override those of its client.
func (k Cluster) Scan(ctx context.Context, topic string, partition int32, span Span, visit func(*kgo.Record) error, options ...kgo.Opt) error {
	if span.Start >= span.End {
		return nil
	}
	client, err := k.NewLazyClient(append([]kgo.Opt{
		From(topic, partition, span.Start), kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(4 << 20), kgo.DisableFetchSessions(),
	}, options...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		wait, cancel := context.WithTimeout(ctx, scanTimeout)
		fetches := client.PollFetches(wait)
		cancel()
		if err := FetchErr(fetches); err != nil {
			return fmt.Errorf("reading partition %d of %s: %w", partition, topic, err)
		}
		for record := range fetches.RecordsAll() {
			offset := record.Offset // visit may recycle the record
			if offset < span.End && !record.Attrs.IsControl() {
				if err := visit(record); errors.Is(err, ErrStop) {
					return nil
				} else if err != nil {
					return err
				}
			}
			if offset >= span.End-1 {
				return nil
			}
		}
	}
}
