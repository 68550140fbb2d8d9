// Package timeparse reads times, lengths of time and time zones as people type them.
package timeparse

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Help describes what Time takes, for a flag's usage.
const Help = "such as -2h, 13:00, 2026-12-24 13:00 or RFC 3339; UTC unless it names an offset"

const day = 24 * time.Hour

var (
	units = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
		"w": 7 * day, "week": 7 * day,
	}
	termPattern      = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]+) ?`)
	epochPattern     = regexp.MustCompile(`^@?(\d{10}|\d{13})$`)
	clockPattern     = regexp.MustCompile(`(?i)(?:^|[ t_])(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?(?: utc)?$`)
	ambiguousPattern = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d{2,4}$`)
	dateLayouts      = []string{"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}
)

// Duration reads a length of time such as 90s, 1h30m, 7d or "2 hours".
func Duration(text string) (time.Duration, error) {
	var total float64
	rest := strings.ToLower(strings.TrimSpace(text))
	for first := true; first || rest != ""; first = false {
		term := termPattern.FindStringSubmatch(rest)
		if term == nil {
			return 0, fmt.Errorf("%q is not a length of time, such as 15m, 2h or 7d", text)
		}
		unit, ok := units[term[2]]
		if !ok {
			if unit, ok = units[strings.TrimSuffix(term[2], "s")]; !ok {
				return 0, fmt.Errorf("%q: the unit %q is not s, m, h, d or w", text, term[2])
			}
		}
		n, _ := strconv.ParseFloat(term[1], 64) // the pattern admits only numbers
		total += n * float64(unit)
		rest = rest[len(term[0]):]
	}
	if total >= math.MaxInt64 {
		return 0, fmt.Errorf("%q is too long a time", text)
	}
	return time.Duration(total), nil
}

// Time reads a moment, and returns it in UTC. It takes "now", a time before now
// (-2h, 2h, "2 hours ago", now-2h), Unix seconds or milliseconds, and a date, a
// time of day or both. A time of day alone is today's. With no offset it is UTC,
// as is every time that Weir prints.
func Time(text string, now time.Time) (time.Time, error) { return TimeIn(text, now, time.UTC) }

// TimeIn is Time for a person in another zone.
func TimeIn(text string, now time.Time, local *time.Location) (time.Time, error) {
	now = now.UTC()
	s := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if s == "now" {
		return now, nil
	}
	relative := strings.TrimSpace(strings.TrimPrefix(s, "now"))
	if d, err := Duration(strings.TrimSuffix(strings.TrimPrefix(relative, "-"), " ago")); err == nil {
		return now.Add(-d), nil
	}
	if m := epochPattern.FindStringSubmatch(s); m != nil {
		ms, _ := strconv.ParseInt((m[1] + "000")[:13], 10, 64)
		return time.UnixMilli(ms).UTC(), nil
	}
	date, clock, zone := s, "0:00", ""
	if m := clockPattern.FindStringSubmatch(s); m != nil {
		date, clock, zone = s[:len(s)-len(m[0])], m[1], m[2]
		if date == "" {
			date = "today"
		}
	}
	if ambiguousPattern.MatchString(date) {
		return time.Time{}, fmt.Errorf("%q could be day first or month first; put the year first, as in 2026-12-24", text)
	}
	midnight, dateOK := parseDate(date, wallClock(now, local))
	sinceMidnight, clockOK := parseClock(clock, zone)
	if !dateOK || !clockOK {
		return time.Time{}, fmt.Errorf("%q is not a time, %s", text, Help)
	}
	t := midnight.Add(sinceMidnight)
	if zone != "" {
		return t, nil
	}
	// Where the clocks go forward, a time that is skipped stands for one after the change.
	found := time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), local)
	return found.Add(max(t.Sub(wallClock(found, local)), 0)).UTC(), nil
}

// wallClock returns the time in UTC that reads as t does in a zone.
func wallClock(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

func parseDate(s string, now time.Time) (time.Time, bool) {
	switch s {
	case "today":
		return now.Truncate(day), true
	case "yesterday":
		return now.Truncate(day).Add(-day), true
	}
	return parseAny(strings.ReplaceAll(s, ",", ""), dateLayouts...)
}

// parseClock returns how long after midnight UTC a time of day is.
func parseClock(clock, zone string) (time.Duration, bool) {
	if zone == "" || zone[0] != '+' && zone[0] != '-' {
		zone = "+00"
	}
	zone = (strings.ReplaceAll(zone, ":", "") + "00")[:5]
	t, ok := parseAny(clock+zone, "15:04-0700", "15:04:05-0700")
	return t.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), ok
}

func parseAny(s string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, s); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
