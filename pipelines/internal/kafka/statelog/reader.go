// Package statelog has the mechanics of keeping state in a Kafka topic: cutting
// large values into records, following a partition, and folding it into keys and
// values. What the records hold is up to each caller.
package statelog

import (
	"context"
	"errors"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

// Topic is a topic of one partition, which its writers trim.
type Topic struct {
	Kafka  kafka.Cluster
	Client *kgo.Client // produces and asks, and consumes nothing
	Log    *slog.Logger
	Name   string
}

// Create makes the topic, unless it exists.
func (t Topic) Create(ctx context.Context) error {
	_, err := t.Kafka.EnsureTopic(ctx, t.Client, kafka.Topic{Name: t.Name, Partitions: 1})
	return err
}

// Span returns what the topic holds.
func (t Topic) Span(ctx context.Context) (kafka.Span, error) {
	return kafka.PartitionSpan(ctx, t.Client, t.Name, 0)
}

// Reader reads all that a topic holds, then each new record. One goroutine uses it at a time.
type Reader struct {
	Topic
	Take     func(*kgo.Record)
	Restart  func() // if set, it is called when records were trimmed unread
	CaughtUp func() // if set, it is called after each run of records

	tail Tail
}

// CatchUp reads what the topic holds now. A topic that does not exist is empty.
func (r *Reader) CatchUp(ctx context.Context) error {
	if _, err := kafka.Describe(ctx, r.Client, r.Name); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	trimmed := func(err error) bool { return errors.Is(err, kerr.OffsetOutOfRange) } // by a writer, meanwhile
	err := retry.While(ctx, trimmed, func() error { return r.scan(ctx) })
	if err == nil {
		call(r.CaughtUp)
	}
	return err
}

func (r *Reader) scan(ctx context.Context) error {
	span, err := r.Span(ctx)
	if err != nil {
		return err
	}
	if r.tail.Rewind(span) {
		call(r.Restart)
	}
	return r.Kafka.Scan(ctx, r.Name, 0, kafka.Span{Start: r.tail.Next, End: span.End}, func(record *kgo.Record) error {
		r.tail.Next = record.Offset + 1
		r.Take(record)
		return nil
	})
}

// Follow reads the topic until ctx ends.
func (r *Reader) Follow(ctx context.Context) {
	r.tail.Kafka, r.tail.Topic = r.Kafka, r.Name
	_ = retry.Logging(r.Log, "read "+r.Name).Do(ctx, func() error { return r.follow(ctx) }) // it ends only with ctx
}

func (r *Reader) follow(ctx context.Context) error {
	defer r.tail.Close()
	if err := r.Create(ctx); err != nil {
		return err
	}
	if err := r.CatchUp(ctx); err != nil {
		return err
	}
	for {
		records, err := r.tail.Poll(ctx)
		if err != nil {
			return err
		}
		for _, record := range records {
			r.Take(record)
		}
		call(r.CaughtUp)
	}
}

func call(hook func()) {
	if hook != nil {
		hook()
	}
}
