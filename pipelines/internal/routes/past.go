package routes

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// pastPatience is how long a Past waits for records that it knows are there.
const pastPatience = 30 * time.Second

// Past is a RIB as of an earlier time, which can be moved forward. Its methods
// are for one goroutine; its RIB may be read by many.
type Past struct {
	log     *bmpLog
	tracker *Tracker
	parts   []*pastPartition
	last    map[sessionID]schemas.Timestamp // when each session's last record was received
	late    bool                            // the oldest checkpoint left is newer than the time asked for
}

type sessionID struct {
	router schemas.RouterID
	id     uint64
}

type pastPartition struct {
	in      *reader
	pending []*kgo.Record
	// Relays and imports put records out of order by any amount. So a first
	// pass notes, for each minute, the offset after its last record.
	ends map[schemas.Timestamp]int64
}

func minuteOf(t schemas.Timestamp) schemas.Timestamp { return t - t%schemas.Timestamp(time.Minute) }

// OpenPast loads the checkpoints that precede a time. Call Advance before the
// first lookup, and Close at the end.
func OpenPast(ctx context.Context, env *stage.Env, from schemas.Timestamp) (*Past, error) {
	log, err := openLog(ctx, env)
	if err != nil {
		return nil, err
	}
	p := &Past{log: log, last: map[sessionID]schemas.Timestamp{}, tracker: newTracker(&env.Config.RIB, newRIB(&env.Config.RIB), nil, Hooks{})}
	if err := p.open(ctx, from); err != nil {
		p.Close()
		return nil, fmt.Errorf("loading the routes of %s: %w", from.Time().Format(time.RFC3339), err)
	}
	return p, nil
}

func (p *Past) open(ctx context.Context, from schemas.Timestamp) error {
	spans, err := p.log.spans(ctx)
	if err != nil {
		return err
	}
	for partition, span := range spans {
		start, _, err := p.log.resume(ctx, p.tracker, int32(partition), func(m manifest) bool { return m.Time <= from })
		if err != nil {
			return err
		}
		p.late = p.late || start.Time > from
		part := &pastPartition{in: p.log.reader(int32(partition), start.From), ends: map[schemas.Timestamp]int64{}}
		p.parts = append(p.parts, part)
		var record schemas.BMPRecord
		span.Start = start.From
		err = p.log.env.Kafka.Scan(ctx, schemas.TopicBMP, int32(partition), span, func(raw *kgo.Record) error {
			if p.tracker.parse(raw, &record) {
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
	p.tracker.each(func(r *router) { exact = exact && !r.Incomplete })
	return exact
}

// Advance applies the log, so that lookups up to a time are right.
func (p *Past) Advance(ctx context.Context, until schemas.Timestamp) error {
	for _, part := range p.parts {
		if err := p.advance(ctx, part, until); err != nil {
			return fmt.Errorf("reading partition %d of %s: %w", part.in.partition, schemas.TopicBMP, err)
		}
	}
	p.tracker.each(func(r *router) {
		if until > r.silentEnd() && r.Mark >= p.last[sessionID{r.id, r.ID}] {
			r.expire()
		}
		r.publish()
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
			if p.tracker.parse(part.pending[0], &record) {
				p.tracker.Apply(&record)
			}
		}
		if len(part.pending) > 0 || part.in.next >= end {
			return nil
		}
		wait, cancel := context.WithTimeout(ctx, pastPatience)
		records, err := part.in.poll(wait)
		cancel()
		if err != nil {
			return err
		}
		part.pending = records
	}
}

// Release frees the history before a time.
func (p *Past) Release(before schemas.Timestamp) {
	p.tracker.each(func(r *router) { r.release(min(before, r.Mark), 0) })
}

// Close ends the connections to Kafka.
func (p *Past) Close() {
	for _, part := range p.parts {
		part.in.close()
	}
	p.log.client.Close()
}
