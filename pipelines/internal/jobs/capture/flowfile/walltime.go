package flowfile

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"github.com/weirflow/weir/schemas"
)

// wallTime is a time as nfdump prints it: local, and with no zone.
type wallTime struct {
	time.Time      // as if it were UTC
	exact     bool // it had an offset after all
}

var errTime = errors.New(`is not a time, such as "2026-12-24T13:00:00.000"`)

func parseWallTime(text []byte) (wallTime, error) {
	const layout = "2006-01-02T15:04:05"
	if len(text) < len(layout) {
		return wallTime{}, errTime
	}
	var buffer [40]byte
	whole, rest := append(buffer[:0], text[:len(layout)]...), text[len(layout):]
	whole[len("2006-01-02")] = 'T'
	if bytes.ContainsAny(rest, "Z+-") {
		t, err := time.Parse(time.RFC3339, string(append(whole, rest...)))
		if err != nil {
			return wallTime{}, errTime
		}
		return wallTime{t.UTC(), true}, nil
	}
	t, err := time.Parse(time.RFC3339, string(append(whole, 'Z')))
	if err == nil && len(rest) > 0 {
		// These are milliseconds, which t_event prints without their leading zeros.
		var millis uint64
		millis, err = strconv.ParseUint(string(bytes.TrimPrefix(rest[:min(len(rest), 4)], []byte{'.'})), 10, 16)
		t = t.Add(time.Duration(millis) * time.Millisecond)
	}
	if err != nil {
		return wallTime{}, errTime
	}
	return wallTime{Time: t}, nil
}

// wallClock turns local times into instants. When the clocks go back an hour
// comes twice, and only the order of the flows tells which is meant.
type wallClock struct {
	zone      *time.Location
	now       schemas.Timestamp
	ambiguous bool // a time had two readings
}

// advance reads a time that follows the last one closely, if at all.
func (c *wallClock) advance(w wallTime) schemas.Timestamp {
	t := c.nearest(w)
	if t != 0 {
		c.now = t
	}
	return t
}

// nearest returns the reading that is closest to the clock, or 0 for a time that cannot be true.
func (c *wallClock) nearest(w wallTime) schemas.Timestamp {
	if seconds := w.Unix(); seconds < int64(earliest/1e9) || seconds >= 1<<32 {
		return 0
	} else if w.exact {
		return schemas.At(w.Time)
	}
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(c.zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(w.Add(-24*time.Hour)), offsetAt(w.Add(24*time.Hour))
	first, second := w.Add(-before), w.Add(-after)
	if before == after || offsetAt(second) != after {
		return schemas.At(first)
	}
	if offsetAt(first) == before {
		if c.ambiguous = true; schemas.At(first).Sub(c.now).Abs() <= schemas.At(second).Sub(c.now).Abs() {
			return schemas.At(first)
		}
	}
	return schemas.At(second)
}
