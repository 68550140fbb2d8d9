// Package retry repeats what fails, with back-off.
package retry

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// While calls try again for as long as its error is transient and ctx lasts. It
// returns the last error.
func While(ctx context.Context, transient func(error) bool, try func() error) error {
	return UpTo(ctx, math.MaxInt, transient, try)
}

// UpTo is While with a limit to the number of calls.
func UpTo(ctx context.Context, calls int, transient func(error) bool, try func() error) error {
	for n := 1; ; n++ {
		if err := try(); err == nil || n >= calls || !transient(err) || !Sleep(ctx, Backoff(n)) {
			return err
		}
	}
}

// Logging returns a Retrier that warns "cannot WHAT; trying again".
func Logging(log *slog.Logger, what string) *Retrier {
	return &Retrier{Warn: func(err error) { log.Warn("cannot "+what+"; trying again", "error", err) }}
}

// Retrier repeats what fails, and remembers since when, for the status. Any
// number of goroutines may use it.
type Retrier struct {
	// Warn is told of failures, at a limited rate.
	Warn func(err error)
	// Pause may lengthen the wait after a failure. It may be nil.
	Pause func(err error) time.Duration

	start    sync.Once
	logLimit *rate.Sometimes
	stall    atomic.Pointer[Stall]
}

// Stall is a run of failures.
type Stall struct {
	Since time.Time
	Err   error // the latest
}

// Do calls try until it succeeds, or fails after ctx has ended. The stall lasts
// until Moved, since a step that succeeds need not be progress. A try that
// runs for long calls Moved when it works, and the back-off starts afresh.
func (r *Retrier) Do(ctx context.Context, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err
		}
		if r.Stall() == nil {
			failures = 1
		}
		r.note(err)
		pause := Backoff(failures)
		if r.Pause != nil {
			pause = max(pause, r.Pause(err))
		}
		if !Sleep(ctx, pause) {
			return err
		}
	}
}

func (r *Retrier) note(err error) {
	since := time.Now()
	if earlier := r.stall.Load(); earlier != nil {
		since = earlier.Since
	}
	r.stall.Store(&Stall{since, err})
	r.start.Do(func() { r.logLimit = Occasionally() })
	r.logLimit.Do(func() { r.Warn(err) })
}

// Stall returns the present stall, or nil.
func (r *Retrier) Stall() *Stall { return r.stall.Load() }

// Moved ends the stall, and returns how long it lasted.
func (r *Retrier) Moved() time.Duration {
	if s := r.stall.Swap(nil); s != nil {
		return time.Since(s.Since)
	}
	return 0
}
