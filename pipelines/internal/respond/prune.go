package respond

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
)

const (
	pruneInterval = time.Minute
	// How much history is kept, however long detect.retention is.
	maxEndedRules, maxActions, maxResolvedAlerts = 5000, 10_000, 2000
)

// outdated returns the items that are too old or too many.
func outdated[T any](items []T, most int, oldest time.Time, timeOf func(T) time.Time) []T {
	slices.SortStableFunc(items, func(a, b T) int { return timeOf(a).Compare(timeOf(b)) })
	old, _ := slices.BinarySearchFunc(items, oldest, func(item T, t time.Time) int { return timeOf(item).Compare(t) })
	return items[:max(old, len(items)-most)]
}

// prune erases old history, and the notices of events that are too old to be derived again.
func (a *active) prune(ctx context.Context, now time.Time) error {
	erased, oldest := map[string][]byte{}, now.Add(-a.config.Retention)
	ended := slices.DeleteFunc(slices.Collect(maps.Values(a.rules)), func(r mitigation.Rule) bool { return r.Current() })
	for _, r := range outdated(ended, maxEndedRules, oldest, func(r mitigation.Rule) time.Time { return r.Changed }) {
		erased[ruleKey+r.ID] = nil
		delete(a.rules, r.ID)
	}
	resolved := slices.DeleteFunc(slices.Collect(maps.Values(a.alerts)), func(x attackview.Alert) bool { return x.State == attackview.Firing })
	for _, x := range outdated(resolved, maxResolvedAlerts, oldest, func(x attackview.Alert) time.Time { return x.End }) {
		erased[alertKey+x.ID] = nil
		delete(a.alerts, x.ID)
	}
	// A line stays while the request that it answers could be read again.
	lines := outdated(a.log, maxActions, now.Add(-max(a.config.Retention, eventHorizon)), func(line mitigation.Action) time.Time { return line.Time })
	for _, line := range lines {
		erased[actionKey+line.ID] = nil
	}
	a.log = slices.Clone(a.log[len(lines):])
	a.notified = len(a.log)
	if err := a.store.save(ctx, erased); err != nil {
		return err
	}
	subjects := map[string]bool{}
	for _, x := range a.recent {
		subjects[x.ID] = true
	}
	for _, x := range a.alerts {
		subjects[x.ID] = x.State == attackview.Firing || isRecent(x.End, now)
	}
	for _, line := range a.log {
		subjects[subjectOf(&line)] = isRecent(line.Time, now)
	}
	return a.outbox.Prune(ctx, func(subject string) bool { return subjects[subject] })
}
