package notify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	// giveUpAfter is how long an event is retried.
	giveUpAfter = 24 * time.Hour
	// finishTimeout is how long a delivery that is under way at a stop has to finish and be recorded.
	finishTimeout   = 5 * time.Second
	refreshInterval = 2 * time.Minute
	// failuresBeforeYielding is how often an event fails before those of other subjects go first.
	failuresBeforeYielding = 5
)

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
	failures, logLimit, refreshes := map[string]int{}, retry.Occasionally(), time.Tick(refreshInterval)
	for consecutive := 0; ctx.Err() == nil; {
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
			consecutive = 0
			delete(failures, n.ID)
			continue
		}
		consecutive, failures[n.ID] = consecutive+1, failures[n.ID]+1
		logLimit.Do(func() {
			o.telemetry.Log.Warn("cannot notify; trying again", "to", d.Name, "event", n.ID, "error", failure)
		})
		retryable, _ := errors.AsType[retryableError](failure)
		retry.Sleep(ctx, max(retryable.wait, retry.Backoff(consecutive)*time.Duration(min(1+consecutive/10, 10))))
	}
	return nil
}

// try sends an event. It returns the failure if that is worth another try, or the store's error.
func (o *Outbox) try(ctx context.Context, d *Destination, n *Notice) (failure, err error) {
	if err = o.store.Confirm(ctx); err == nil && d.atMostOnce {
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
	problem := status.Problem{Subject: d.Name, What: "A notification failed: " + failure.Error() + ".", Advice: "Check the receiver and its settings. The event is not sent again."}
	defer func() { o.problems.Set(d.key, problem) }()
	if _, final := errors.AsType[permanentError](failure); final {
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
		return cmp.Or(cmp.Compare(failures[a.ID]/failuresBeforeYielding, failures[b.ID]/failuresBeforeYielding), cmp.Compare(a.Order, b.Order))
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
	return o.write(ctx, map[string]*Notice{id: compact(&n)})
}

// refresh repeats the alerts that are firing to Alertmanager, which keeps alerts only in memory.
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
	var firing []*Event
	for _, n := range latest {
		if e := n.Event; e != nil && e.Until.IsZero() && slices.Contains(d.classes, e.Class) {
			firing = append(firing, e)
		}
	}
	if len(firing) == 0 || o.store.Confirm(ctx) != nil {
		return
	}
	if err := d.refresh(ctx, firing...); err != nil {
		o.telemetry.Log.Warn("cannot refresh the alerts that are firing", "to", d.Name, "error", err)
	}
}
