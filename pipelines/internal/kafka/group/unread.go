package group

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

// OldestUnread returns the earliest receive time of the flows that are still to
// be stored: those of each partition's first unacknowledged datagram, and those
// held for their template. It returns 0 if there are none.
func OldestUnread(ctx context.Context, client *kgo.Client, group string, holdTime time.Duration) (schemas.Timestamp, error) {
	committed, err := kafka.Committed(ctx, client, group)
	if err != nil {
		return 0, err
	}
	spans, err := kafka.Spans(ctx, client, schemas.TopicFlows)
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
		commit := parseCommit(c.Offset)
		span.Start = max(span.Start, commit.Offset)
		next := schemas.At(time.Now())
		err := kafka.Peek(ctx, client, schemas.TopicFlows, int32(p), span, func(record *kgo.Record) error {
			var d schemas.Datagram
			if d.ParseRecord(record.Value) != nil {
				return nil // the worker counts it
			}
			next = d.Time
			note(next)
			return kafka.ErrStop
		})
		if err != nil {
			return 0, err
		}
		if commit.Held != 0 { // the next datagram expires what has waited longer
			note(max(commit.Held, next.Add(-holdTime)))
		}
	}
	return oldest, nil
}
