package notify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

const (
	// giveUpAfter is how long an event is tried.
	giveUpAfter = 24 * time.Hour
	// maxWaitingBytes bounds the records that wait for one destination.
	maxWaitingBytes = 16 << 20
	// finishTimeout lets a send that is under way at a stop end, and be marked, so that it is not repeated.
	finishTimeout   = 5 * time.Second
	refreshInterval = 2 * time.Minute
	// patience is how often an event fails before those of other subjects go first.
	patience = 5
)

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
		sent:      t.NewCounterVec("weir_notifications_total", "Tries to tell a webhook or the command of an event, by outcome: sent or failed.", "destination", "outcome"),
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
	t.NewGaugeFunc("weir_notifications_failing", "Webhooks and commands whose latest try failed.", func() float64 {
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
		changes[e.ID] = shrunk(n)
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

// shrunk drops what a notice no longer needs once it waits for nobody.
func shrunk(n *Notice) *Notice {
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

// write is save with no fence, for what has been sent whoever is active now.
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
			changes[id] = shrunk(&left)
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

// Run sends until ctx ends or the store fails. A slow destination holds up no other.
func (o *Outbox) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	for _, d := range o.destinations {
		g.Go(func() error { return o.serve(ctx, d) })
	}
	return g.Wait()
}

func (o *Outbox) serve(ctx context.Context, d *Destination) error {
	defer o.problems.Set(d.key)
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(finishTimeout, cancel) })()
	failures, seldom, refreshes := map[string]int{}, retry.Occasionally(), time.Tick(refreshInterval)
	for inRow := 0; ctx.Err() == nil; {
		n := o.next(d, failures)
		if n == nil {
			select {
			case <-ctx.Done():
			case <-o.wake[d]:
			case <-refreshes:
				o.refresh(ctx, d)
			}
			continue
		}
		failure, err := o.try(finishing, d, n)
		if err != nil {
			return err
		}
		if failure == nil {
			inRow = 0
			delete(failures, n.ID)
			continue
		}
		inRow, failures[n.ID] = inRow+1, failures[n.ID]+1
		seldom.Do(func() {
			o.telemetry.Log.Warn("cannot notify; trying again", "to", d.Name, "event", n.ID, "error", failure)
		})
		told, _ := errors.AsType[busy](failure)
		retry.Sleep(ctx, max(told.wait, retry.Backoff(inRow)*time.Duration(min(1+inRow/10, 10))))
	}
	return nil
}

// try sends an event. It returns the failure if that is worth another try, or the store's error.
func (o *Outbox) try(ctx context.Context, d *Destination, n *Notice) (failure, err error) {
	if err = o.store.Confirm(ctx); err == nil && d.once {
		err = o.done(ctx, d, n.ID)
	}
	if err != nil {
		return nil, err
	}
	if failure = d.send(ctx, n.Event); failure == nil {
		o.sent.WithLabelValues(d.Name, "sent").Inc()
		o.problems.Set(d.key)
		return nil, o.done(ctx, d, n.ID)
	}
	o.sent.WithLabelValues(d.Name, "failed").Inc()
	problem := status.Problem{Subject: d.Name, What: "It was not told of an event: " + failure.Error() + ".", Advice: "Check the receiver and its settings. The event is not sent again."}
	defer func() { o.problems.Set(d.key, problem) }()
	if _, final := errors.AsType[refusal](failure); final {
		o.refused.Add(1)
	} else if time.Since(time.Unix(n.Queued, 0)) > giveUpAfter {
		o.expired.Add(1)
	} else {
		problem.Advice = "Check the receiver and its settings. Weir keeps trying for a day."
		return failure, nil
	}
	o.telemetry.Log.Warn("cannot notify; giving up on this event", "to", d.Name, "event", n.ID, "error", failure)
	return nil, o.done(ctx, d, n.ID)
}

// next returns the oldest event that waits for d, unless that keeps failing and another subject has one.
func (o *Outbox) next(d *Destination, failures map[string]int) *Notice {
	o.mu.Lock()
	defer o.mu.Unlock()
	first := map[string]*Notice{}
	for _, n := range o.notices {
		if slices.Contains(n.Waiting, d.key) && (first[n.Subject] == nil || n.Order < first[n.Subject].Order) {
			first[n.Subject] = n
		}
	}
	if len(first) == 0 {
		return nil
	}
	return slices.MinFunc(slices.Collect(maps.Values(first)), func(a, b *Notice) int {
		return cmp.Or(cmp.Compare(failures[a.ID]/patience, failures[b.ID]/patience), cmp.Compare(a.Order, b.Order))
	})
}

func (o *Outbox) done(ctx context.Context, d *Destination, id string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.notices[id] == nil || !slices.Contains(o.notices[id].Waiting, d.key) {
		return nil
	}
	n := *o.notices[id]
	n.Waiting = slices.DeleteFunc(slices.Clone(n.Waiting), func(key string) bool { return key == d.key })
	return o.write(ctx, map[string]*Notice{id: shrunk(&n)})
}

// refresh repeats what still lasts to Alertmanager, which keeps alerts only in memory.
func (o *Outbox) refresh(ctx context.Context, d *Destination) {
	if d.refresh == nil {
		return
	}
	o.mu.Lock()
	latest := map[string]*Notice{}
	for _, n := range o.notices {
		if latest[n.Subject] == nil || n.Order > latest[n.Subject].Order {
			latest[n.Subject] = n
		}
	}
	o.mu.Unlock()
	var lasting []*Event
	for _, n := range latest {
		if e := n.Event; e != nil && e.Until.IsZero() && slices.Contains(d.classes, e.Class) {
			lasting = append(lasting, e)
		}
	}
	if len(lasting) == 0 || o.store.Confirm(ctx) != nil {
		return
	}
	if err := d.refresh(ctx, lasting...); err != nil {
		o.telemetry.Log.Warn("cannot refresh the alerts that are firing", "to", d.Name, "error", err)
	}
}
