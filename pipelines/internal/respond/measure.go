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
	measureInterval = 2 * time.Second
	// dropWindow spans the usual active timeouts.
	dropWindow = 2 * time.Minute
	// normalWindow is the time before a rule, or its attack, that stands for normal traffic.
	normalWindow = time.Hour
)

// measure asks ClickHouse what the attacks' records cannot tell: whether a rule drops
// traffic that is no attack's, and the normal traffic of a target with no sample of it.
// While ClickHouse is away these stay unknown, and all else goes on.
func (a *active) measure(ctx context.Context) {
	seldom, asked := retry.Occasionally(), map[string]time.Time{}
	for retry.Sleep(ctx, measureInterval) {
		a.mu.Lock()
		var rules []mitigation.Rule
		for _, r := range a.machine.Current() {
			rules = append(rules, *r)
		}
		a.mu.Unlock()
		earlier := asked
		asked = map[string]time.Time{}
		for _, r := range rules {
			var err error
			last, seen := earlier[r.ID]
			now, life := time.Now().UTC(), time.Duration(r.Seconds)*time.Second
			switch {
			case !seen && r.NormalShare == nil:
				err = a.measureNormal(ctx, &r, now)
			case mitigate.Due(&r, now) && now.Sub(last) >= min(life/10, time.Minute):
				last, err = now, a.measureDrops(ctx, &r, min(max(life, 10*time.Second), dropWindow), now)
			}
			if asked[r.ID] = last; err != nil && ctx.Err() == nil {
				seldom.Do(func() { a.Log.Warn("cannot measure a rule's traffic in ClickHouse", "rule", r.ID, "error", err) })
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

func (a *active) measureNormal(ctx context.Context, r *mitigation.Rule, now time.Time) error {
	to := now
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
	base := r.Base()
	all, err := a.packets(ctx, base.Filter(), query.Entering, from, to)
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

// packets counts those of the flows that were received in a period.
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
	talkers, err := engine.Talkers(ctx, t, query.Packets, 10, time.Now().UTC())
	if err != nil {
		return 0, err
	}
	for _, row := range talkers.Rows {
		total += float64(row.Packets)
	}
	return total, nil
}
