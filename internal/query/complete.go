package query

import (
	"context"
	"time"
)

// CompleteUntil returns the time, in Unix seconds, after which routers have yet to
// report some of t's traffic, or the end of its period if they have not.
func (e *Engine) CompleteUntil(ctx context.Context, t Traffic, now time.Time) (int64, error) {
	j, t := e.beginTraffic(t, now)
	t, err := j.prepare(ctx, t, 0)
	return t.read.To, err
}
