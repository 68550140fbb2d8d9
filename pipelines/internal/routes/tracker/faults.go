package tracker

import (
	"log/slog"

	"golang.org/x/time/rate"

	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

// fault is a reason to give up on a record or a message.
type fault int

const (
	unreadableRecord fault = iota
	malformedMessage
	malformedAttribute
	repeatedRecord
	supersededSession
	tooManyRouters
	displacedRouter
	tooManyRoutes
	faultKinds
)

// LimitAdvice says what to do about routes that the RIB refused.
const LimitAdvice = "Raise rib.max_routes, or keep less with rib.kinds and rib.rds."

var faultTexts = [faultKinds]struct{ reason, log, advice string }{
	unreadableRecord: {"unreadable_record", "skipped a record of weir.bmp",
		"Upgrade the workers before the collectors, and let only Weir write to weir.bmp."},
	malformedMessage: {"malformed_message", "skipped a message that cannot be parsed",
		"The log names the router and the cause. If it is path identifiers, set rib.add_path."},
	malformedAttribute: {"malformed_attribute", "treated the routes of a malformed UPDATE as withdrawn",
		"RFC 7606 has the router do the same. The log names the peer and the attribute."},
	repeatedRecord: {"repeated_record", "skipped a BMP record that was applied before",
		"No route is lost. A relay that changes hands, or an import that runs twice at once, repeats records."},
	supersededSession: {"superseded_session", "skipped a record of an earlier BMP session",
		"Give each router one BMP session, and keep the collectors' clocks in step."},
	tooManyRouters: {"too_many_routers", "skipped a router past the limit of 1,024",
		"Limit who may send BMP with collect.allow."},
	displacedRouter: {"router_without_routes", "forgot a router that has sent no route, to stay within 1,024",
		"No route is lost. Limit who may send BMP with collect.allow."},
	tooManyRoutes: {"rib_limit", "refused routes past a limit of the RIB",
		LimitAdvice},
}

// faults counts and logs each fault. A nil *faults does neither, which suits a second reader
// of records that the Follower has already counted.
type faults struct {
	log      *slog.Logger
	counters [faultKinds]*telemetry.Counter
	limits   [faultKinds]*rate.Sometimes
}

func newFaults(t *telemetry.Telemetry) *faults {
	if t == nil {
		return nil
	}
	f := &faults{log: t.Log}
	for kind, text := range faultTexts {
		f.counters[kind] = t.Dropped("routes", text.reason, text.advice)
		f.limits[kind] = retry.Occasionally()
	}
	return f
}

func (f *faults) note(kind fault, id schemas.RouterID, cause error) {
	if f == nil {
		return
	}
	f.counters[kind].Add(1)
	f.limits[kind].Do(func() {
		var details []any
		if kind != unreadableRecord {
			details = append(details, "router", id.Label())
		}
		if cause != nil {
			details = append(details, "error", cause)
		}
		f.log.Warn(faultTexts[kind].log, details...)
	})
}
