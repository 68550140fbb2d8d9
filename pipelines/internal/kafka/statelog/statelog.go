// Package statelog reads a state topic of one partition, whose writers trim it: first
// all that it holds, then each new record.
package statelog

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// Reader reads one topic, on one goroutine at a time.
type Reader struct {
	Env    *stage.Env
	Client *kgo.Client
	Topic  string

	Take     func(*kgo.Record)
	Restart  func() // if set, it is called when records were trimmed unread
	CaughtUp func() // if set, it is called after each run of records

	next int64
}

// Create makes the topic, unless it exists.
func (r *Reader) Create(ctx context.Context) error {
	_, err := r.Env.Kafka.EnsureTopic(ctx, r.Client, kafka.Topic{Name: r.Topic, Partitions: 1})
	return err
}

// CatchUp reads what the topic holds now. A topic that does not exist is empty.
func (r *Reader) CatchUp(ctx context.Context) error {
	if _, err := kafka.Describe(ctx, r.Client, r.Topic); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	for {
		err := r.scan(ctx)
		if err == nil {
			r.caughtUp()
		}
		// A writer may trim the topic meanwhile.
		if !errors.Is(err, kerr.OffsetOutOfRange) || !retry.Sleep(ctx, retry.Backoff(0)) {
			return err
		}
	}
}

func (r *Reader) scan(ctx context.Context) error {
	span, err := kafka.PartitionSpan(ctx, r.Client, r.Topic, 0)
	if err != nil {
		return err
	}
	if r.next < span.Start || r.next > span.End {
		if r.next = span.Start; r.Restart != nil {
			r.Restart()
		}
	}
	span.Start = r.next
	return r.Env.Kafka.Scan(ctx, r.Topic, 0, span, func(record *kgo.Record) error {
		r.take(record)
		return nil
	})
}

// Follow reads the topic until ctx ends.
func (r *Reader) Follow(ctx context.Context) {
	retrier := retry.Retrier{Warn: func(err error) { r.Env.Log.Warn("cannot read "+r.Topic+"; trying again", "error", err) }}
	_ = retrier.Do(ctx, func() error { return r.follow(ctx) }) // it ends only with ctx
}

func (r *Reader) follow(ctx context.Context) error {
	if err := r.Create(ctx); err != nil {
		return err
	}
	if err := r.CatchUp(ctx); err != nil {
		return err
	}
	client, err := r.Env.Kafka.NewLazyClient(kafka.From(r.Topic, 0, r.next))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(r.take)
		if err := fetches.Err(); err != nil {
			return err
		}
		r.caughtUp()
	}
}

func (r *Reader) take(record *kgo.Record) {
	r.next = record.Offset + 1
	r.Take(record)
}

func (r *Reader) caughtUp() {
	if r.CaughtUp != nil {
		r.CaughtUp()
	}
}
