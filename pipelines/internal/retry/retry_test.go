package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStallRunsFromTheFirstFailureUntilProgress(t *testing.T) {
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
