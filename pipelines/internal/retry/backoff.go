package retry

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"
)

// Sleep waits for d. It returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Backoff is the wait after a number of failures in a row. It doubles from
// 100 ms to about 3 s, and varies by a quarter either way, so that the clients
// of a server that comes back do not all return at once.
func Backoff(failures int) time.Duration {
	mean := 100 * time.Millisecond << min(max(failures-1, 0), 5)
	return mean*3/4 + rand.N(mean/2)
}

// Occasionally returns a limiter for a log line that bad input or an outage
// could repeat without end.
func Occasionally() *rate.Sometimes {
	return &rate.Sometimes{First: 3, Interval: 10 * time.Second}
}
