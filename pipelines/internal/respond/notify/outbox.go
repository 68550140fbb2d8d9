package notify

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

// maxWaitingBytes bounds the records that wait for one destination.
const maxWaitingBytes = 16 << 20

// Notice is the stored state of an event. Once it has been sent to all, and no
// longer needs refreshing, only its id and subject are left.
type Notice struct {
	ID      string   `json:"id"`
	Subject string   `json:"subject"`
	Order   int64    `json:"order"`
	Waiting []string `json:"waiting,omitempty"` // the keys of destinations
	Queued  int64    `json:"queued,omitzero"`   // in Unix seconds
	Event   *Event   `json:"event,omitempty"`
}

// Store keeps notices.
type Store interface {
	// SaveNotices returns once they are safe. A nil one is erased.
	SaveNotices(context.Context, map[string]*Notice) error
	// Confirm fails if another process has taken over.
	Confirm(context.Context) error
}

// Notifier is what a process keeps for all its outboxes.
type Notifier struct {
	telemetry    *telemetry.Telemetry
	destinations []*Destination
	problems     status.Problems
	sent         *prometheus.CounterVec

	refused, expired, overflow, removed *telemetry.Counter
}

// New registers the metrics and the status.
func New(t *telemetry.Telemetry, destinations []*Destination) *Notifier {
	n := &Notifier{
		telemetry: t,
		sent:      t.NewCounterVec("weir_notifications_total", "Attempts to notify a webhook or the command. The outcome is sent or failed.", "destination", "outcome"),
		refused:   t.Dropped("detect", "notification_refused", "A webhook refused an event, or the command failed. The log has the cause."),
		expired:   t.Dropped("detect", "notification_expired", "A webhook did not take an event within a day. The log has the cause."),
		overflow:  t.Dropped("detect", "notification_overflow", "Too many events waited for a webhook or the command, so new ones were not sent to it. Bring it back, or remove it."),
		removed:   t.Dropped("detect", "notification_removed", "Events still waited for a webhook that has since been changed or removed."),
	}
	for _, d := range destinations {
		if i := slices.IndexFunc(n.destinations, func(other *Destination) bool { return other.key == d.key }); i >= 0 { // it is listed twice
			n.destinations[i].classes = slices.Concat(n.destinations[i].classes, d.classes)
			continue
		}
		n.destinations = append(n.destinations, d)
		n.sent.WithLabelValues(d.Name, "failed")
	}
	t.Status.Add(n.problems.Report)
	t.NewGaugeFunc("weir_notifications_failing", "Webhooks and commands whose latest attempt failed.", func() float64 {
		var r status.Report
		n.problems.Report(&r)
		return float64(len(r.Problems))
	})
	return n
}

// Outbox sends events while this process is the active detector.
type Outbox struct {
	*Notifier
	store Store
	wake  map[*Destination]chan struct{}

	mu      sync.Mutex // held across a save, so that saves of one notice keep their order
	notices map[string]*Notice
	order   int64
}

// Open resumes with the stored notices.
func (n *Notifier) Open(store Store, stored []Notice) *Outbox {
	o := &Outbox{Notifier: n, store: store, notices: map[string]*Notice{}, wake: map[*Destination]chan struct{}{}}
	for _, d := range n.destinations {
		o.wake[d] = make(chan struct{}, 1)
	}
	for _, notice := range stored {
		o.notices[notice.ID], o.order = &notice, max(o.order, notice.Order)
	}
	return o
}

// Has reports whether an event has been added, now or before a restart.
func (o *Outbox) Has(id string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.notices[id] != nil
}

// Add stores the events that it does not have, and so has them sent.
func (o *Outbox) Add(ctx context.Context, events ...*Event) error {
	if len(events) == 0 {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	changes, waiting := map[string]*Notice{}, map[string]int{}
	earlier := map[string]*Event{}
	for _, n := range o.notices {
		if n.Event != nil {
			earlier[n.Subject] = n.Event
		}
		for _, key := range n.Waiting {
			waiting[key] += len(n.Event.Record)
		}
	}
	for _, e := range events {
		if o.notices[e.ID] != nil {
			continue
		}
		if first := earlier[e.Subject]; first != nil && e.Class != Actions {
			e.Labels, e.Since = first.Labels, first.Since
		}
		earlier[e.Subject] = e
		o.order++
		n := &Notice{ID: e.ID, Subject: e.Subject, Order: o.order, Queued: time.Now().Unix(), Event: e}
		for _, d := range o.destinations {
			switch {
			case !slices.Contains(d.classes, e.Class):
			case waiting[d.key] > maxWaitingBytes:
				o.overflow.Add(1)
			default:
				n.Waiting, waiting[d.key] = append(n.Waiting, d.key), waiting[d.key]+len(e.Record)
			}
		}
		changes[e.ID] = compact(n)
	}
	err := o.save(ctx, changes)
	for _, wake := range o.wake {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	return err
}

// compact drops what a notice no longer needs once no destination is waiting for it.
func compact(n *Notice) *Notice {
	if len(n.Waiting) == 0 && n.Event != nil {
		brief := *n.Event
		if brief.Record, n.Event = nil, &brief; !brief.Until.IsZero() {
			n.Event = nil
		}
	}
	return n
}

func (o *Outbox) save(ctx context.Context, changes map[string]*Notice) error {
	if len(changes) == 0 {
		return nil
	}
	if err := o.store.Confirm(ctx); err != nil {
		return err
	}
	return o.write(ctx, changes)
}

// write is save without confirming the term. A delivery must be recorded even if another detector has taken over.
func (o *Outbox) write(ctx context.Context, changes map[string]*Notice) error {
	if err := o.store.SaveNotices(ctx, changes); err != nil {
		return err
	}
	maps.Copy(o.notices, changes)
	maps.DeleteFunc(o.notices, func(_ string, n *Notice) bool { return n == nil })
	return nil
}

// Prune forgets the subjects whose events have all been sent, and will not be added
// again. It also gives up on destinations that the config no longer has.
func (o *Outbox) Prune(ctx context.Context, mayRecur func(subject string) bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	changes, unsent := map[string]*Notice{}, map[string]bool{}
	for id, n := range o.notices {
		left := *n
		left.Waiting = slices.DeleteFunc(slices.Clone(n.Waiting), func(key string) bool {
			return !slices.ContainsFunc(o.destinations, func(d *Destination) bool { return d.key == key })
		})
		if gone := len(n.Waiting) - len(left.Waiting); gone > 0 {
			o.removed.Add(uint64(gone))
			changes[id] = compact(&left)
		}
		unsent[n.Subject] = unsent[n.Subject] || len(left.Waiting) > 0
	}
	for id, n := range o.notices {
		if !unsent[n.Subject] && !mayRecur(n.Subject) {
			changes[id] = nil
		}
	}
	return o.save(ctx, changes)
}
