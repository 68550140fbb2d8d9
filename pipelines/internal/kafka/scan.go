package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/schemas"
)

// ErrStop ends a Scan early, without an error.
var ErrStop = errors.New("stop scanning")

// scanPatience is how long a Scan waits for records that it knows are there.
const scanPatience = 30 * time.Second

// From makes a client consume one partition, from an offset.
func From(topic string, partition int32, offset int64) kgo.Opt {
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NoResetOffset().At(offset)}})
}

// Scan calls visit with each record in a span of one partition, in order. If
// the span's start has been trimmed, the error is kerr.OffsetOutOfRange.
func (k Cluster) Scan(ctx context.Context, topic string, partition int32, span Span, visit func(*kgo.Record) error) error {
	if span.Start >= span.End {
		return nil
	}
	client, err := k.NewLazyClient(From(topic, partition, span.Start),
		kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(4<<20), kgo.DisableFetchSessions())
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		wait, cancel := context.WithTimeout(ctx, scanPatience)
		fetches := client.PollFetches(wait)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading partition %d of %s: %w", partition, topic, err)
		}
		for record := range fetches.RecordsAll() {
			if record.Offset < span.End && !record.Attrs.IsControl() {
				if err := visit(record); errors.Is(err, ErrStop) {
					return nil
				} else if err != nil {
					return err
				}
			}
			if record.Offset >= span.End-1 {
				return nil
			}
		}
	}
}

// OldestUnread returns the earliest receive time of the flows that are still to
// be stored: those of each partition's first unacknowledged datagram, and those
// held for their template. It returns 0 if there are none.
func (k Cluster) OldestUnread(ctx context.Context, client *kgo.Client, group string, holdTime time.Duration) (schemas.Timestamp, error) {
	committed, err := Committed(ctx, client, group)
	if err != nil {
		return 0, err
	}
	spans, err := Spans(ctx, client, schemas.TopicFlows)
	if err != nil {
		return 0, err
	}
	var oldest schemas.Timestamp
	note := func(t schemas.Timestamp) {
		if t != 0 && (oldest == 0 || t < oldest) {
			oldest = t
		}
	}
	for p, span := range spans {
		c, _ := committed.Lookup(schemas.TopicFlows, int32(p))
		mark := parseMark(c.Offset)
		span.Start = max(span.Start, mark.Offset)
		next := schemas.At(time.Now())
		err := k.Scan(ctx, schemas.TopicFlows, int32(p), span, func(record *kgo.Record) error {
			var d schemas.Datagram
			if d.ParseRecord(record.Value) != nil {
				return nil // the worker counts it
			}
			next = d.Time
			note(next)
			return ErrStop
		})
		if err != nil {
			return 0, err
		}
		if mark.Held != 0 { // the next datagram expires what has waited longer
			note(max(mark.Held, next.Add(-holdTime)))
		}
	}
	return oldest, nil
}
