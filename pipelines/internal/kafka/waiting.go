package kafka

import (
	"context"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Waiting counts the records of weir.flows from before a time that a group has yet to commit.
func (k Cluster) Waiting(ctx context.Context, group string, before time.Time) (records int64, err error) {
	client, err := k.NewClient(ctx)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	committed, err := Committed(ctx, client, group)
	if err != nil {
		return 0, err
	}
	kept, err := Spans(ctx, client, schemas.TopicFlows)
	if err != nil {
		return 0, err
	}
	later, err := SpansSince(ctx, client, schemas.TopicFlows, before)
	for p := range min(len(kept), len(later)) {
		offset, _ := committed.Lookup(schemas.TopicFlows, int32(p))
		records += max(0, later[p].Start-max(kept[p].Start, offset.At))
	}
	return records, err
}
