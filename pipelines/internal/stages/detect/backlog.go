package detect

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// readBacklog sends what it finds in spans of weir.flows, and then an empty finding.
func (d *detector) readBacklog(ctx context.Context, spans []kafka.Span, memory detection.Memory, out chan<- finding) {
	send := func(found ...finding) {
		for _, f := range found {
			select {
			case out <- f:
			case <-ctx.Done():
			}
		}
	}
	defer d.metrics.backlog.Set(0)
	p := &past{detector: d, memory: func() detection.Memory { return memory }}
	err := retry.Logging(d.env.Log, "read the backlog of flows").Do(ctx, func() error {
		held, err := kafka.Spans(ctx, d.client, schemas.TopicFlows)
		if err != nil {
			return err
		}
		starts, left := make([]int64, len(spans)), int64(0)
		for i := range min(len(spans), len(held)) {
			spans[i].Start = min(max(spans[i].Start, held[i].Start), spans[i].End)
			starts[i], left = spans[i].Start, left+spans[i].End-spans[i].Start
		}
		if left == 0 {
			return nil
		}
		d.metrics.backlog.Set(float64(left))
		decoders, err := d.restoreDecoders(ctx, starts)
		if err != nil {
			return err
		}
		return d.scanInOrder(ctx, slices.Clone(spans), func(r *kgo.Record) {
			spans[r.Partition].Start = r.Offset + 1
			d.metrics.backlog.Dec()
			if datagram, flows := decoders[r.Partition].Bare(r); len(flows) > 0 {
				p.add(oldDatagram{datagram.Time.Time(), datagram.Imported(), flows}, r.Timestamp)
				send(p.found...)
				p.found = p.found[:0]
			}
		})
	})
	if err == nil {
		send(append(p.finish(), finding{})...)
	}
}

// scanInOrder visits spans of weir.flows, the oldest record of any partition first.
func (d *detector) scanInOrder(ctx context.Context, spans []kafka.Span, visit func(*kgo.Record)) error {
	scans, scanning := errgroup.WithContext(ctx)
	queues, heads := make([]chan *kgo.Record, len(spans)), make([]*kgo.Record, len(spans))
	for i, span := range spans {
		queues[i] = make(chan *kgo.Record, 256)
		scans.Go(func() error {
			defer close(queues[i])
			return d.env.Kafka.Scan(scanning, schemas.TopicFlows, int32(i), span, func(r *kgo.Record) error {
				select {
				case queues[i] <- r:
					return nil
				case <-scanning.Done():
					return scanning.Err()
				}
			}, kgo.FetchMaxPartitionBytes(256<<10))
		})
	}
	for i := range heads {
		heads[i] = <-queues[i]
	}
	for scanning.Err() == nil {
		next := -1
		for i, r := range heads {
			if r != nil && (next < 0 || r.Timestamp.Before(heads[next].Timestamp)) {
				next = i
			}
		}
		if next < 0 {
			break
		}
		visit(heads[next])
		heads[next] = <-queues[next]
	}
	return errors.Join(scans.Wait(), ctx.Err())
}
