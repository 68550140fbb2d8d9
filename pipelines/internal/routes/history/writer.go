package history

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
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

const (
	maxRows = 200_000
	// Heartbeat is how often a session with no changes is noted as alive.
	Heartbeat = 15 * time.Second
	// insertTimeout covers a declaration and its insert together, so a process
	// that is paused between the two cannot insert much later.
	insertTimeout = 2 * time.Minute
)

// writer turns one partition into rows. It keeps the workers' protocol:
// declare a range of offsets in the group, insert it under a token, acknowledge.
type writer struct {
	*History
	job     *retry.Retrier
	offsets group.Offsets
	tracker *tracker.Tracker
	rows    *batch.Routes
	events  map[clickhouse.SessionEvent]schemas.Timestamp // by the event without its time

	from, next int64           // the records in hand
	declared   int64           // the end of a range that an earlier owner may have stored
	due        time.Time       // when to store what is in hand; zero if nothing is
	router     *tracker.Router // whose record is being applied
}

func newWriter(h *History, job *retry.Retrier, offsets group.Offsets, start group.Commit) *writer {
	w := &writer{
		History: h, job: job, offsets: offsets, rows: h.store.NewRouteBatch(), events: map[clickhouse.SessionEvent]schemas.Timestamp{},
		from: start.Offset, next: start.Offset, declared: start.Until,
	}
	w.tracker = tracker.New(&h.log.Config.RIB, nil, nil, w.update)
	return w
}

func (w *writer) run(ctx context.Context, in *bmplog.Reader) error {
	for {
		records, err := w.poll(ctx, in)
		if err != nil {
			return err
		}
		for _, record := range records {
			w.take(record)
			if w.from < w.declared && w.next >= w.declared || w.from >= w.declared && w.rows.Len() >= maxRows {
				if err := w.flush(ctx); err != nil {
					return err
				}
			}
		}
		if w.from >= w.declared && !w.due.IsZero() && !time.Now().Before(w.due) {
			if err := w.flush(ctx); err != nil {
				return err
			}
		}
	}
}

func (w *writer) poll(ctx context.Context, in *bmplog.Reader) ([]*kgo.Record, error) {
	wait := ctx
	if !w.due.IsZero() && w.from >= w.declared {
		var cancel context.CancelFunc
		wait, cancel = context.WithDeadline(ctx, w.due)
		defer cancel()
	}
	before := in.Next
	records, err := in.Poll(wait)
	if len(records) == 0 && in.Next > before {
		w.expired.Add(uint64(max(0, in.Next-w.next)))
	}
	if errors.Is(err, context.DeadlineExceeded) && wait.Err() != nil {
		err = ctx.Err()
	}
	return records, err
}

// take applies a record. One before the committed offset only brings the
// sessions up to date.
func (w *writer) take(raw *kgo.Record) {
	wanted := raw.Offset >= w.from
	if wanted {
		w.next = raw.Offset + 1
		w.storeWithin(Heartbeat)
	}
	var record schemas.BMPRecord
	if ok, _ := bmplog.Parse(raw, &record); !ok { // the follower counts it
		return
	}
	// The routes of an old MRT file serve today's flows, so their rows must
	// last until they are carried.
	if keep := w.log.Config.ClickHouse.Retention.Routes; keep > 0 && !record.Router.Source().HasSessions() {
		record.Time = max(record.Time, schemas.At(raw.Timestamp.Add(min(carryInterval-keep, 0))))
	}
	w.tracker.With(record.Router, func(r *tracker.Router) {
		if w.router = nil; wanted {
			w.router = r
		}
		r.Apply(&record)
		if !wanted || !r.RouterID.Source().HasSessions() || r.Phase == "" {
			return
		}
		event := clickhouse.SessionEvent{Event: clickhouse.SessionAlive}
		if r.Phase == tracker.PhaseClosed {
			event.Event = clickhouse.SessionClosed
		}
		w.note(event, r.Watermark)
		if r.TookOver {
			w.note(clickhouse.SessionEvent{Event: clickhouse.SessionTookOver}, r.Opened)
		}
	})
	if wanted && record.Kind != schemas.BMPAlive {
		w.storeWithin(w.live.Current().Worker.BatchInterval)
	}
}

func (w *writer) storeWithin(d time.Duration) {
	if due := time.Now().Add(d); w.due.IsZero() || due.Before(w.due) {
		w.due = due
	}
}

func (w *writer) update(id schemas.RouterID, u *schemas.RouteUpdate) {
	switch {
	case w.router == nil:
	case u.Action != schemas.EndOfRIB:
		w.rows.Append(id, u, w.offsets.Partition, w.next-1)
	case id.Source().HasSessions():
		w.note(clickhouse.SessionEvent{Event: clickhouse.SessionEndOfRIB, Peer: u.Peer, RIB: u.RIB, Family: u.Family}, u.Time)
	}
}

func (w *writer) note(e clickhouse.SessionEvent, t schemas.Timestamp) {
	e.Router, e.Opened, e.Name = w.router.RouterID, w.router.Opened, w.router.Name
	w.events[e] = t
}

// flush stores and acknowledges the records in hand. It waits for as long as
// ClickHouse or Kafka is away.
func (w *writer) flush(ctx context.Context) error {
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
		err := errors.Join(w.store.SaveSessions(ctx, w.offsets.Partition, events), w.insert(ctx, uncertain))
		uncertain = true
		return err
	})
	if err != nil {
		return err
	}
	if err := w.job.Do(ctx, func() error { return w.commit(ctx, w.next) }); err != nil {
		return err
	}
	w.job.Moved()
	w.stored.Add(float64(w.rows.Len()))
	w.rows.Reset()
	clear(w.events)
	w.from, w.due = w.next, time.Time{}
	return nil
}

// commit says that all before an offset is stored, and the rest in hand may be.
func (w *writer) commit(ctx context.Context, offset int64) error {
	return w.offsets.Write(ctx, group.Commit{Topic: w.log.Topic.ID[:], Offset: offset, Until: w.next})
}

func (w *writer) insert(ctx context.Context, uncertain bool) error {
	if w.rows.Len() == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, insertTimeout)
	defer cancel()
	declare := func(ctx context.Context) error { return w.commit(ctx, w.from) }
	if err := declare(ctx); err != nil {
		return err
	}
	span := clickhouse.Range{TopicID: w.log.Topic.ID, Partition: w.offsets.Partition, From: w.from, To: w.next}
	if uncertain {
		return w.store.Reconcile(ctx, w.rows, span, declare)
	}
	return w.store.Insert(ctx, w.rows, span)
}
