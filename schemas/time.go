package schemas

import "time"

// Timestamp is a moment in nanoseconds since the Unix epoch. Zero is unknown.
// It holds no pointer, so it is cheap to copy and compare on hot paths.
type Timestamp int64

// At converts a time to a Timestamp.
func At(t time.Time) Timestamp { return Timestamp(t.UnixNano()) }

// Time returns the moment in UTC.
func (t Timestamp) Time() time.Time { return time.Unix(0, int64(t)).UTC() }

// Add returns the moment d after t.
func (t Timestamp) Add(d time.Duration) Timestamp { return t + Timestamp(d) }

// Sub returns the time from u to t.
func (t Timestamp) Sub(u Timestamp) time.Duration { return time.Duration(t - u) }
