package relay

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
)

// catchUpPoll bounds a wait for records, so that a partition that falls behind
// meanwhile is soon added.
const catchUpPoll = 250 * time.Millisecond

// catchUp feeds a subscriber the partitions in which it is behind the live reader.
// It holds a Kafka client only while there are any.
func (e *exporter) catchUp(ctx context.Context, sub *subscriber) error {
	for {
		reading := map[int32]bool{}
		var offsets map[int32]kgo.Offset
		err := e.await(ctx, func() bool {
			offsets = e.behind(sub, reading)
			return len(offsets) > 0
		})
		if err != nil {
			return err
		}
		client, err := e.reader(offsets)
		if err != nil {
			return err
		}
		for err == nil && len(reading) > 0 {
			err = e.catchUpOnce(ctx, sub, client, reading)
		}
		client.Close()
		if err != nil {
			return err
		}
	}
}

// behind adds to reading the partitions that have fallen behind, and returns their cursors.
func (e *exporter) behind(sub *subscriber, reading map[int32]bool) map[int32]kgo.Offset {
	offsets := map[int32]kgo.Offset{}
	for i, live := range e.live {
		if p := int32(i); sub.cursor[p] < live && !reading[p] {
			offsets[p], reading[p] = exactOffset(sub.cursor[p]), true
		}
	}
	return offsets
}

func (e *exporter) catchUpOnce(ctx context.Context, sub *subscriber, client *kgo.Client, reading map[int32]bool) error {
	wait, cancel := context.WithTimeout(ctx, catchUpPoll)
	fetches := client.PollFetches(wait)
	cancel()
	for _, fetched := range partitionsOf(fetches) {
		done, err := e.feed(ctx, sub, fetched)
		if err != nil {
			return err
		}
		if done {
			client.RemoveConsumePartitions(map[string][]int32{e.topic: {fetched.Partition}})
			delete(reading, fetched.Partition)
		}
	}
	e.mu.Lock()
	offsets := e.behind(sub, reading)
	e.mu.Unlock()
	if len(offsets) > 0 {
		client.AddConsumePartitions(map[string]map[int32]kgo.Offset{e.topic: offsets})
	}
	return ctx.Err()
}

// feed sends the records of one fetched partition. It is done when the subscriber has caught
// up with the live reader, or when its cursor has jumped and the fetch must start again.
func (e *exporter) feed(ctx context.Context, sub *subscriber, fetched kgo.FetchPartition) (done bool, err error) {
	p := fetched.Partition
	switch err := fetched.Err; {
	case errors.Is(err, kerr.OffsetOutOfRange):
		return true, e.skipTrimmed(ctx, sub, p)
	case err != nil && !errors.Is(err, context.DeadlineExceeded):
		return false, kafka.Denied(err, "Read", e.topic)
	}
	for records := fetched.Records; len(records) > 0 && !done && err == nil; {
		if err := e.await(ctx, func() bool { return sub.room() >= minRoom }); err != nil {
			return false, err
		}
		var c chunk
		e.mu.Lock()
		c, records = cutChunk(records, e.live[p])
		done, err = c.next == e.live[p], e.send(p, c, sub)
		e.mu.Unlock()
	}
	return done, err
}

// skipTrimmed moves a cursor past records that Kafka no longer has, and counts them.
func (e *exporter) skipTrimmed(ctx context.Context, sub *subscriber, p int32) error {
	span, err := kafka.PartitionSpan(ctx, e.client, e.topic, p)
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	lost := span.Start - sub.cursor[p]
	if lost <= 0 {
		return kerr.OffsetOutOfRange // the log has shrunk; start the export again
	}
	e.metrics.trimmed.Add(uint64(lost))
	e.env.Log.Warn("Kafka deleted records before they were sent to a site", "topic", e.topic, "partition", p, "node", sub.ID(), "records", lost)
	sub.cursor[p] = span.Start
	return nil
}
