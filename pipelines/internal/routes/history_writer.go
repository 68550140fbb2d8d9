package routes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	historyRows = 200_000
	// heartbeat is how often a session with no changes is noted as alive.
	heartbeat = 15 * time.Second
	// insertTimeout covers a declaration and its insert together, so a process
	// that is paused between the two cannot insert much later.
	insertTimeout = 2 * time.Minute
)

// historyWriter turns one partition into rows. It keeps the workers' protocol:
// declare a range of offsets in the group, insert it under a token, acknowledge.
type historyWriter struct {
	*history
	job     *retry.Retrier
	marks   group.Offsets
	tracker *Tracker
	rows    *batch.Routes
	events  map[clickhouse.SessionEvent]schemas.Timestamp // by the event without its time

	from, next int64     // the records in hand
	declared   int64     // the end of a range that an earlier owner may have stored
	due        time.Time // when to store what is in hand; zero if nothing is
	router     *router   // whose record is being applied
}

func newHistoryWriter(h *history, job *retry.Retrier, marks group.Offsets, start group.Commit) *historyWriter {
	w := &historyWriter{
		history: h, job: job, marks: marks, rows: h.store.NewRouteBatch(), events: map[clickhouse.SessionEvent]schemas.Timestamp{},
		from: start.Offset, next: start.Offset, declared: start.Until,
	}
	w.tracker = newTracker(&h.env.Config.RIB, nil, nil, Hooks{Update: w.update})
	return w
}

func (w *historyWriter) run(ctx context.Context, in *reader) error {
	for {
		records, err := w.poll(ctx, in)
		if err != nil {
			return err
		}
		for _, record := range records {
			w.take(record)
			if w.from < w.declared && w.next >= w.declared || w.from >= w.declared && w.rows.Len() >= historyRows {
				if err := w.commit(ctx); err != nil {
					return err
				}
			}
		}
		if w.from >= w.declared && !w.due.IsZero() && !time.Now().Before(w.due) {
			if err := w.commit(ctx); err != nil {
				return err
			}
		}
	}
}

func (w *historyWriter) poll(ctx context.Context, in *reader) ([]*kgo.Record, error) {
	wait := ctx
	if !w.due.IsZero() && w.from >= w.declared {
		var cancel context.CancelFunc
		wait, cancel = context.WithDeadline(ctx, w.due)
		defer cancel()
	}
	before := in.next
	records, err := in.poll(wait)
	if len(records) == 0 && in.next > before {
		w.expired.Add(uint64(max(0, in.next-w.next)))
	}
	if errors.Is(err, context.DeadlineExceeded) && wait.Err() != nil {
		err = ctx.Err()
	}
	return records, err
}

// take applies a record. One before the committed offset only brings the
// sessions up to date.
func (w *historyWriter) take(raw *kgo.Record) {
	wanted := raw.Offset >= w.from
	if wanted {
		w.next = raw.Offset + 1
		w.storeWithin(heartbeat)
	}
	var record schemas.BMPRecord
	if !w.tracker.parse(raw, &record) {
		return
	}
	// The routes of an old MRT file serve today's flows, so their rows must
	// last until they are carried.
	if keep := w.env.Config.ClickHouse.Retention.Routes; keep > 0 && record.Router == imported {
		record.Time = max(record.Time, schemas.At(raw.Timestamp.Add(min(carryInterval-keep, 0))))
	}
	w.tracker.with(record.Router, func(r *router) {
		if w.router = nil; wanted {
			w.router = r
		}
		r.apply(&record)
		if !wanted || r.id == imported || r.Phase == "" {
			return
		}
		event := clickhouse.SessionEvent{Event: clickhouse.SessionAlive}
		if r.Phase == phaseClosed {
			event.Event = clickhouse.SessionClosed
		}
		w.note(event, r.Mark)
		if r.TookOver {
			w.note(clickhouse.SessionEvent{Event: clickhouse.SessionTookOver}, r.Opened)
		}
	})
	if wanted && record.Kind != schemas.BMPAlive {
		w.storeWithin(w.env.Live.Current().Worker.BatchInterval)
	}
}

func (w *historyWriter) storeWithin(d time.Duration) {
	if due := time.Now().Add(d); w.due.IsZero() || due.Before(w.due) {
		w.due = due
	}
}

func (w *historyWriter) update(id schemas.RouterID, u *schemas.RouteUpdate) {
	switch {
	case w.router == nil:
	case u.Action != schemas.EndOfRIB:
		w.rows.Append(id, u, w.marks.Partition, w.next-1)
	case id != imported:
		w.note(clickhouse.SessionEvent{Event: clickhouse.SessionEndOfRIB, Peer: u.Peer, RIB: u.RIB, Family: u.Family}, u.Time)
	}
}

func (w *historyWriter) note(e clickhouse.SessionEvent, t schemas.Timestamp) {
	e.Router, e.Opened, e.Name = w.router.id, w.router.Opened, w.router.Name
	w.events[e] = t
}

// commit stores and acknowledges the records in hand. It waits for as long as
// ClickHouse or Kafka is away.
func (w *historyWriter) commit(ctx context.Context) error {
	var events []clickhouse.SessionEvent
	for e, t := range w.events {
		e.Time = t
		events = append(events, e)
	}
	slices.SortFunc(events, func(a, b clickhouse.SessionEvent) int { // the last of two alike stays, so that must be the one with a name
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Name, b.Name))
	})
	uncertain := w.from < w.declared
	err := w.job.Do(ctx, func() error {
		err := errors.Join(w.store.SaveSessions(ctx, w.marks.Partition, events), w.insert(ctx, uncertain))
		uncertain = true
		return err
	})
	if err != nil {
		return err
	}
	if err := w.job.Do(ctx, func() error { return w.mark(ctx, w.next) }); err != nil {
		return err
	}
	w.job.Moved()
	w.stored.Add(float64(w.rows.Len()))
	w.rows.Reset()
	clear(w.events)
	w.from, w.due = w.next, time.Time{}
	return nil
}

// mark says that all before an offset is stored, and the rest in hand may be.
func (w *historyWriter) mark(ctx context.Context, offset int64) error {
	return w.marks.Write(ctx, group.Commit{Topic: w.log.topic.ID[:], Offset: offset, Until: w.next})
}

func (w *historyWriter) insert(ctx context.Context, uncertain bool) error {
	if w.rows.Len() == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, insertTimeout)
	defer cancel()
	declare := func(ctx context.Context) error { return w.mark(ctx, w.from) }
	if err := declare(ctx); err != nil {
		return err
	}
	span := clickhouse.Range{TopicID: w.log.topic.ID, Partition: w.marks.Partition, From: w.from, To: w.next}
	if uncertain {
		return w.store.Settle(ctx, w.rows, span, declare)
	}
	return w.store.Insert(ctx, w.rows, span)
}
