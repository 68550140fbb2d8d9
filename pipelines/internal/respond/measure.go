package respond

import (
	"context"
	"time"

	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/pipelines/internal/respond/mitigate"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	measureInterval = time.Second
	// dropWindow spans the usual active timeouts.
	dropWindow = 2 * time.Minute
	// normalWindow is the time before a rule, or its attack, that stands for normal traffic.
	normalWindow = 15 * time.Minute
)

// keepDroppingRules extends the rules whose traffic routers report as dropped, even with no attack under way.
func (a *active) keepDroppingRules(ctx context.Context) {
	a.measure(ctx, 0, func(r *mitigation.Rule, last, now time.Time) (bool, error) {
		life := time.Duration(r.Seconds) * time.Second
		if !mitigate.Due(r, now) || now.Sub(last) < min(life/10, time.Minute) {
			return false, nil
		}
		return true, a.measureDrops(ctx, r, min(max(life, 10*time.Second), dropWindow), now)
	})
}

// fillNormalShares asks ClickHouse for the normal traffic of targets that the detector has no
// sample of. It pauses between queries, so that many attacks at once do not slow the console.
func (a *active) fillNormalShares(ctx context.Context) {
	a.measure(ctx, 4, func(r *mitigation.Rule, last, _ time.Time) (bool, error) {
		if r.NormalShare != nil || !last.IsZero() {
			return false, nil
		}
		return true, a.measureNormal(ctx, r)
	})
}

// measure calls ask for each current rule every second, with the time of ask's last successful
// query about that rule. After a query it pauses for pauseFactor times as long as the query took.
// A failed query is logged and tried again later, so mitigation works without ClickHouse.
func (a *active) measure(ctx context.Context, pauseFactor time.Duration, ask func(r *mitigation.Rule, last, now time.Time) (asked bool, _ error)) {
	logLimit, last := retry.Occasionally(), map[string]time.Time{}
	for retry.Sleep(ctx, measureInterval) {
		var rules []mitigation.Rule
		earlier := last
		last = map[string]time.Time{}
		a.mu.Lock()
		for _, r := range a.machine.Current() {
			rules, last[r.ID] = append(rules, *r), earlier[r.ID]
		}
		a.mu.Unlock()
		for _, r := range rules {
			now := time.Now().UTC()
			asked, err := ask(&r, last[r.ID], now)
			if !asked {
				continue
			}
			pause := pauseFactor * time.Since(now)
			if err == nil {
				last[r.ID] = now
			} else {
				logLimit.Do(func() { a.Log.Warn("cannot measure a rule's traffic in ClickHouse", "rule", r.ID, "error", err) })
				pause = max(pause, measureInterval)
			}
			if !retry.Sleep(ctx, pause) {
				return
			}
		}
	}
}

func (a *active) measureDrops(ctx context.Context, r *mitigation.Rule, window time.Duration, now time.Time) error {
	dropped, err := a.packets(ctx, r.Filter()+" and forwarding_status >= 128 and forwarding_status < 192", query.All, now.Add(-window), now)
	if err == nil && dropped/window.Seconds() >= float64(a.config.Mitigation.KeepPPS) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.machine.Keep(r.ID, "routers report that it drops traffic", time.Now().UTC())
	}
	return err
}

func (a *active) measureNormal(ctx context.Context, r *mitigation.Rule) error {
	to := r.Created
	if x := a.attacks.Get(r.Attack); x != nil {
		to = x.Start.Add(-5 * time.Second) // its first flows may be a little earlier
	}
	// An earlier attack on the target is no normal traffic either.
	from := to.Add(-normalWindow)
	for _, x := range a.attacks.List() {
		if x.ID != r.Attack && x.Target.Overlaps(r.Target.Prefix) && x.Start.Before(to) && x.Seen.After(from) {
			from = x.Seen.Add(5 * time.Second)
		}
	}
	if to.Sub(from) < time.Second {
		return nil
	}
	all, err := a.packets(ctx, r.Base().Filter(), query.Entering, from, to)
	if err != nil || all == 0 {
		return err
	}
	hit, err := a.packets(ctx, r.Filter(), query.Entering, from, to)
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.machine.SetNormalShare(r.ID, min(hit/all, 1))
	}
	return err
}

// packets counts the packets of the selected flows that were received in a period.
func (a *active) packets(ctx context.Context, selection string, count query.Count, from, to time.Time) (total float64, _ error) {
	engine, err := a.engine(ctx)
	if err != nil {
		return 0, err
	}
	t := query.Traffic{
		Period: query.Period{From: from.Unix(), To: to.Unix()}, Count: count, Unit: query.Bits, AtReceipt: true,
		By: []*schemas.Column{engine.Columns.Find("etype")},
	}
	if t.Filter, err = filter.Parse(selection, engine.Columns); err != nil {
		return 0, err
	}
	talkers, err := engine.Talkers(ctx, query.TopQuestion{Traffic: t, Limit: 10}, query.Packets, time.Now().UTC())
	if err != nil {
		return 0, err
	}
	for _, row := range talkers.Rows {
		total += float64(row.Packets)
	}
	return total, nil
}
