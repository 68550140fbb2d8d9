package follower

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/routes/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// pollTimeout is how long a Past waits for records that it knows are there.
const pollTimeout = 30 * time.Second

// Past is a RIB as of an earlier time, which can be moved forward. Its methods
// are for one goroutine; its RIB may be read by many.
type Past struct {
	log     *bmplog.Log
	tracker *tracker.Tracker
	parts   []*pastPartition
	last    map[sessionID]schemas.Timestamp // when each session's last record was received
	late    bool                            // the oldest checkpoint left is newer than the time asked for
}

type sessionID struct {
	router schemas.RouterID
	id     uint64
}

type pastPartition struct {
	in      *bmplog.Reader
	pending []*kgo.Record
	// Relays and imports put records out of order by any amount. So a first
	// pass notes, for each minute, the offset after its last record.
	ends map[schemas.Timestamp]int64
}

func minuteOf(t schemas.Timestamp) schemas.Timestamp { return t - t%schemas.Timestamp(time.Minute) }

// OpenPast loads the checkpoints that precede a time. Call Advance before the
// first lookup, and Close at the end.
func OpenPast(ctx context.Context, cluster kafka.Cluster, c *config.Config, logger *slog.Logger, from schemas.Timestamp) (*Past, error) {
	log, err := bmplog.Open(ctx, cluster, c, logger)
	if err != nil {
		return nil, err
	}
	p := &Past{log: log, last: map[sessionID]schemas.Timestamp{}, tracker: tracker.New(&c.RIB, tracker.NewRIB(&c.RIB), nil, nil)}
	if err := p.open(ctx, from); err != nil {
		p.Close()
		return nil, fmt.Errorf("loading the routes of %s: %w", from.Time().Format(time.RFC3339), err)
	}
	return p, nil
}

func (p *Past) open(ctx context.Context, from schemas.Timestamp) error {
	spans, err := kafka.Spans(ctx, p.log.Client, schemas.TopicBMP)
	if err != nil {
		return err
	}
	for partition, span := range spans {
		start, _, err := checkpoint.Restore(ctx, p.log, p.tracker, int32(partition), func(m checkpoint.Manifest) bool { return m.Time <= from })
		if err != nil {
			return err
		}
		p.late = p.late || start.Time > from
		part := &pastPartition{in: p.log.Reader(int32(partition), start.From), ends: map[schemas.Timestamp]int64{}}
		p.parts = append(p.parts, part)
		var record schemas.BMPRecord
		span.Start = start.From
		err = p.log.Kafka.Scan(ctx, schemas.TopicBMP, int32(partition), span, func(raw *kgo.Record) error {
			if ok, _ := bmplog.Parse(raw, &record); ok {
				part.ends[minuteOf(record.Time)] = raw.Offset + 1
				p.last[sessionID{record.Router, record.Session}] = record.Time
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// RIB returns the routes.
func (p *Past) RIB() *rib.RIB { return p.tracker.RIB() }

// Exact reports whether Kafka held all that the routes so far depend on.
func (p *Past) Exact() bool {
	exact := !p.late
	p.tracker.Each(func(r *tracker.Router) { exact = exact && !r.Incomplete })
	return exact
}

// Advance applies the log, so that lookups up to a time are right.
func (p *Past) Advance(ctx context.Context, until schemas.Timestamp) error {
	for _, part := range p.parts {
		if err := p.advance(ctx, part, until); err != nil {
			return fmt.Errorf("reading partition %d of %s: %w", part.in.Partition, schemas.TopicBMP, err)
		}
	}
	p.tracker.Each(func(r *tracker.Router) {
		if until > r.SilentEnd() && r.Watermark >= p.last[sessionID{r.RouterID, r.ID}] {
			r.Expire()
		}
		r.Publish()
	})
	return nil
}

func (p *Past) advance(ctx context.Context, part *pastPartition, until schemas.Timestamp) error {
	var end int64
	for minute, offset := range part.ends {
		if minute <= until {
			end = max(end, offset)
			delete(part.ends, minute)
		}
	}
	var record schemas.BMPRecord
	for {
		for ; len(part.pending) > 0 && part.pending[0].Offset < end; part.pending = part.pending[1:] {
			if ok, _ := bmplog.Parse(part.pending[0], &record); ok {
				p.tracker.Apply(&record)
			}
		}
		if len(part.pending) > 0 || part.in.Next >= end {
			return nil
		}
		wait, cancel := context.WithTimeout(ctx, pollTimeout)
		records, err := part.in.Poll(wait)
		cancel()
		if err != nil {
			return err
		}
		part.pending = records
	}
}

// Release frees the history before a time.
func (p *Past) Release(before schemas.Timestamp) {
	p.tracker.Each(func(r *tracker.Router) { r.Release(min(before, r.Watermark), 0) })
}

// Close ends the connections to Kafka.
func (p *Past) Close() {
	for _, part := range p.parts {
		part.in.Close()
	}
	p.log.Client.Close()
}
