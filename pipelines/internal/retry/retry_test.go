package retry

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestStallRunsFromTheFirstFailureUntilProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warnings, began := 0, time.Now()
		r := Retrier{Warn: func(error) { warnings++ }, Pause: func(error) time.Duration { return time.Second }}
		failures := []error{errors.New("first"), errors.New("second"), nil}
		err := r.Do(t.Context(), func() (err error) {
			err, failures = failures[0], failures[1:]
			return err
		})
		if s := r.Stall(); err != nil || warnings != 2 || s == nil || !s.Since.Equal(began) || s.Err.Error() != "second" {
			t.Errorf("error %v, %d warnings, stall %v", err, warnings, s)
		}
		if lasted := r.Moved(); lasted != 2*time.Second || r.Stall() != nil {
			t.Errorf("it lasted %v, and is now %v", lasted, r.Stall())
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		away := errors.New("away")
		if err := r.Do(ctx, func() error { return away }); !errors.Is(err, away) {
			t.Errorf("giving up returned %v", err)
		}
	})
}

func TestBackoffDoublesWithJitter(t *testing.T) {
	for failures, mean := range map[int]time.Duration{0: 100e6, 1: 100e6, 2: 200e6, 6: 3200e6, 1000: 3200e6} {
		seen := map[time.Duration]bool{}
		for range 100 {
			wait := Backoff(failures)
			if seen[wait] = true; wait < mean*3/4 || wait > mean*5/4 {
				t.Errorf("after %d failures it waits %v", failures, wait)
			}
		}
		if len(seen) < 50 {
			t.Errorf("after %d failures it has only %d different waits", failures, len(seen))
		}
	}
}

func TestBackoffStartsAfreshAfterProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, calls, moved := Logging(slog.New(slog.DiscardHandler), "work"), 0, time.Time{}
		_ = r.Do(t.Context(), func() error {
			switch calls++; calls {
			case 10:
				r.Moved()
				moved = time.Now()
			case 11:
				return nil
			}
			return io.EOF
		})
		if waited := time.Since(moved); waited > 125*time.Millisecond {
			t.Errorf("it waited %v", waited)
		}
	})
}

func TestUpToStopsAtSuccessALastingErrorOrTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, results := range [][]error{{nil}, {io.EOF, nil}, {io.EOF, io.ErrClosedPipe}, {io.EOF, io.EOF, io.EOF}} {
			calls := 0
			err := UpTo(t.Context(), 3, func(err error) bool { return errors.Is(err, io.EOF) }, func() error {
				calls++
				return results[calls-1]
			})
			if calls != len(results) || !errors.Is(err, results[calls-1]) {
				t.Errorf("%v: %d calls gave %v", results, calls, err)
			}
		}
	})
}

// A partition retries on two goroutines while it inserts a batch in the background.
func TestRetrierLimitsTheWarningsOfAllItsGoroutinesTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warnings := 0
		r := Retrier{Warn: func(error) { warnings++ }}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var running sync.WaitGroup
		for range 8 {
			running.Go(func() { _ = r.Do(ctx, func() error { return io.EOF }) })
		}
		running.Wait()
		if want := Occasionally().First; warnings != want {
			t.Errorf("%d warnings, want %d", warnings, want)
		}
	})
}
