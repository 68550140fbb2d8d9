package respond

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/respond/alert"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

// resumeAlerts takes over the stored alerts. It resolves those that the config no
// longer has, or has with another query, and returns the changes to store.
func (a *active) resumeAlerts(stored []attackview.Alert, now time.Time) map[string][]byte {
	changes := map[string][]byte{}
	for _, x := range stored {
		if x.State == attackview.Firing && !slices.ContainsFunc(a.watches, func(w *alert.Watch) bool { return w.Owns(&x) }) {
			x.State, x.End, x.Summary = attackview.Resolved, now, x.Name+": the alert has been changed or removed"
			changes[alertKey+x.ID] = encode(x)
		}
		a.alerts[x.ID] = x
	}
	return changes
}

// watch evaluates an alert at its interval until ctx ends.
func (a *active) watch(ctx context.Context, w *alert.Watch) error {
	cause, logLimit := "alert "+w.Name, retry.Occasionally()
	defer a.problems.Set(cause)
	for known := time.Now(); retry.Sleep(ctx, w.Interval()); {
		changed, err := a.evaluate(ctx, w)
		switch {
		case err == nil:
			known = time.Now()
			a.problems.Set(cause)
		case ctx.Err() != nil:
		case !errors.Is(err, alert.ErrUnknown):
			logLimit.Do(func() { a.Log.Warn("cannot evaluate an alert", "alert", w.Name, "error", err) })
			a.problems.Set(cause, status.Problem{Subject: cause, What: "Its query fails: " + err.Error(), Advice: "It keeps its state until ClickHouse answers."})
		case time.Since(known) > 2*w.Window:
			a.problems.Set(cause, status.Problem{Subject: cause, What: "Its traffic is unknown, so it can neither fire nor resolve.", Advice: "Check its exporters, and the workers' lag."})
		}
		if err := a.saveAlerts(ctx, w, changed, err != nil); err != nil {
			return err
		}
	}
	return nil
}

func (a *active) evaluate(ctx context.Context, w *alert.Watch) ([]attackview.Alert, error) {
	engine, err := a.engine(ctx)
	if err != nil {
		return nil, err
	}
	var firing []attackview.Alert
	a.mu.Lock()
	for _, x := range a.alerts {
		if x.Name == w.Name && x.State == attackview.Firing {
			firing = append(firing, x)
		}
	}
	a.mu.Unlock()
	return w.Evaluate(ctx, engine, firing, time.Now().UTC())
}

func (a *active) saveAlerts(ctx context.Context, w *alert.Watch, changed []attackview.Alert, unknown bool) error {
	changes := map[string][]byte{}
	for _, x := range changed {
		changes[alertKey+x.ID] = encode(x)
	}
	if err := a.store.save(ctx, changes); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unknown[w.Name] = unknown
	for _, x := range changed {
		a.alerts[x.ID] = x
		a.Log.Info("alert", "state", x.State, "summary", x.Summary)
	}
	return nil
}
