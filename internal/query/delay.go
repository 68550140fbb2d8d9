package query

import (
	"context"
	"fmt"
	"time"

	"github.com/weirflow/weir/internal/counting"
	"github.com/weirflow/weir/internal/spread"
)

// CompleteUntil returns the time, in Unix seconds, after which routers have yet to
// report some of t's traffic, or the end of its period if they have not.
func (e *Engine) CompleteUntil(ctx context.Context, t Traffic, now time.Time) (int64, error) {
	j, t := e.beginTraffic(t, now)
	t, err := j.prepare(ctx, t, 0)
	return t.read.To, err
}

// completeUntil returns the time after which routers have yet to report some of
// t's traffic, or its end if they have not.
func (j *job) completeUntil(ctx context.Context, t Traffic, heard periods) (int64, error) {
	if t.AtReceipt || t.Unit == Flows || t.To <= j.now-longestFlow || len(heard) == 0 {
		return t.To, nil
	}
	minShare := 0.02
	if t.local() {
		minShare = 0
	}
	delay, done := j.delays[minShare]
	if !done {
		if err := j.lookUpShared(ctx, counting.Delay("", j.number(j.now), minShare), func() {}, &delay); err != nil {
			return 0, err
		}
		j.delays[minShare] = delay
	}
	until := j.now - delay
	if delay >= minute/2 {
		until = floor(until, minute)
	}
	if delay == 0 || until >= t.To {
		return t.To, nil
	}
	const unreported = "Routers report a long flow only when its timeout ends, so traffic after %s UTC is "
	if earlier, err := j.carriedBefore(ctx, t, Period{heard[0].From, until}); err != nil {
		return 0, err
	} else if !earlier { // it is all that there is
		j.note(unreported+"not complete yet, and its rates are too low.", unix(until).Format(time.TimeOnly))
		return t.To, nil
	}
	if delay > 2*minute+minute/2 { // the usual timeouts leave a gap that needs no words
		j.note(unreported+"unknown as yet.", unix(until).Format(time.TimeOnly))
	}
	return until, nil
}

// carriedBefore reports whether traffic was carried in the time from when an exporter was first
// heard to the start of what is incomplete. The first may be a bucket's start, long before any flow.
func (j *job) carriedBefore(ctx context.Context, t Traffic, p Period) (found bool, err error) {
	const apart = 10 // seconds, by which routers' first reports may differ
	if p.From >= p.To || p.seconds() > hour || p.From == t.From && !j.sparse {
		return p.From < p.To, nil
	}
	var began int64
	err = j.lookUpShared(ctx, fmt.Sprintf("WITH %s SELECT toInt64(Began) FROM flows WHERE %s AND Began < 1000 * %s LIMIT 1",
		spread.Aliases, j.during(Period{p.From, j.now + 1}), j.number(p.To-apart)), func() { found = true }, &began)
	return found, err
}
