package follower

import (
	"context"
	"time"

	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// resendBackoff spaces the requests to one router, from a minute to about an hour. Each makes
// the router send its whole table, and the cause of the loss may persist.
type resendBackoff struct {
	requests int
	last     schemas.Timestamp
}

// due reports whether to ask a router for its routes now, and notes it if so.
func (b *resendBackoff) due(r *tracker.Router, now schemas.Timestamp) bool {
	if !r.Incomplete || r.Phase != tracker.PhaseUp || r.RouterID.Source() != schemas.SourceLive {
		return false
	}
	switch since := now.Sub(b.last); {
	case since > 2*time.Hour:
		b.requests = 0
	case since < time.Minute<<min(b.requests-1, 6):
		return false
	}
	b.requests, b.last = b.requests+1, now
	return true
}

func (f *Follower) requestResends(ctx context.Context, sessions map[schemas.RouterID]uint64) {
	for router, session := range sessions {
		if err := f.log.RequestResend(ctx, router, session); err == nil {
			f.telemetry.Log.Warn("a router's routes are incomplete; asked its collector to close the session, so that it resends them",
				"site", router.Site, "router", router.Addr)
		} else if ctx.Err() == nil {
			f.telemetry.Log.Warn("cannot ask for a router's routes again", "site", router.Site, "router", router.Addr, "error", err)
		}
	}
}
