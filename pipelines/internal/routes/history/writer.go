package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

const (
	maxRows = 200_000
	// Heartbeat is how often a session with no changes is noted as alive.
	Heartbeat = 15 * time.Second
)

// writer turns one partition into rows. It is the input and the sink of an exactlyonce.Loop.
type writer struct {
	*History
	job     *retry.Retrier
	in      *bmplog.Reader
	tracker *tracker.Tracker
	rows    *batch.Routes
	events  map[clickhouse.SessionEvent]schemas.Timestamp // by the event without its time

	next    int64           // the first record that has yielded no rows yet
	changed bool            // the batch has more than heartbeats
	router  *tracker.Router // whose record is being applied
}

func newWriter(h *History, job *retry.Retrier, next int64) *writer {
	w := &writer{History: h, job: job, next: next, rows: h.store.NewRouteBatch(), events: map[clickhouse.SessionEvent]schemas.Timestamp{}}
	w.tracker = tracker.New(&h.log.Config.RIB, nil, nil, w.update)
	return w
}

func (w *writer) Poll(_, wait context.Context) ([]*kgo.Record, error) {
	before := w.in.Next
	records, err := w.in.Poll(wait)
	if len(records) == 0 && (w.in.Next < before || w.in.Next > w.next) {
		return nil, fmt.Errorf("%s no longer holds offset %d", schemas.TopicBMP, before)
	}
	for len(records) > 0 && records[0].Offset < w.next {
		w.take(records[0], false)
		records = records[1:]
	}
	return records, err
}

func (w *writer) Add(_ context.Context, record *kgo.Record, _ bool) (full bool) {
	w.next = record.Offset + 1
	w.take(record, true)
	return w.rows.Len() >= maxRows
}

func (w *writer) Linger() time.Duration {
	if w.changed {
		return min(Heartbeat, w.live.Current().Worker.BatchInterval)
	}
	return Heartbeat
}

func (*writer) Seal(context.Context) (schemas.Timestamp, json.RawMessage) { return 0, nil }
func (w *writer) Committed(context.Context, int64)                        { w.job.Moved() }

// take applies a record. One before the committed offset only brings the
// sessions up to date.
func (w *writer) take(raw *kgo.Record, wanted bool) {
	var record schemas.BMPRecord
	if ok, _ := bmplog.Parse(raw, &record); !ok { // the follower counts it
		return
	}
	// The routes of an old MRT file apply to today's flows, so their rows must not expire before
	// they are copied to routes_carried.
	if keep := w.store.RouteRetention(); keep > 0 && !record.Router.Source().HasSessions() {
		record.Time = max(record.Time, schemas.At(raw.Timestamp.Add(min(carryInterval-keep, 0))))
	}
	w.tracker.With(&record, func(r *tracker.Router) {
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
		if r.OmitsLocalPref() {
			w.note(clickhouse.SessionEvent{Event: clickhouse.SessionNoLocalPref}, r.Opened)
		}
	})
	w.changed = w.changed || wanted && record.Kind != schemas.BMPAlive
}

func (w *writer) update(id schemas.RouterID, u *schemas.RouteUpdate) {
	switch {
	case w.router == nil:
	case u.Action != schemas.EndOfRIB:
		w.rows.Append(id, u, w.in.Partition, w.next-1)
	case id.Source().HasSessions():
		w.note(clickhouse.SessionEvent{Event: clickhouse.SessionEndOfRIB, Peer: u.Peer, RIB: u.RIB, Family: u.Family}, u.Time)
	}
}

func (w *writer) note(e clickhouse.SessionEvent, t schemas.Timestamp) {
	e.Router, e.Opened, e.Name = w.router.RouterID, w.router.Opened, w.router.Name
	w.events[e] = t
}

// Flush stores the sessions' events, which may be stored twice.
func (w *writer) Flush(ctx context.Context) (pending bool, err error) {
	var events []clickhouse.SessionEvent
	for e, t := range w.events {
		e.Time = t
		events = append(events, e)
	}
	slices.SortFunc(events, func(a, b clickhouse.SessionEvent) int { // of two equal events the last is kept, so the one with a name goes last
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Name, b.Name))
	})
	return w.rows.Len() > 0, w.job.Do(ctx, func() error { return w.store.SaveSessions(ctx, w.in.Partition, events) })
}

func (w *writer) Store(ctx context.Context, a exactlyonce.Attempt) error {
	return w.store.Write(ctx, w.rows, a)
}

func (w *writer) Reset() {
	w.stored.Add(float64(w.rows.Len()))
	w.rows.Reset()
	clear(w.events)
	w.changed = false
}
