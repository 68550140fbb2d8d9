// Package calendar lays buckets and earlier periods on the clocks of a time zone. Its times are Unix seconds.
package calendar

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/timeparse"
)

const (
	hour = 3600
	day  = 24 * hour
)

// Step is the length of a bucket. The zero Step is none.
type Step struct {
	Seconds int64 // on the clock; a month stands here as 30 days
	Months  int
	Weeks   bool // buckets start on a Monday
}

var (
	monthsPattern = regexp.MustCompile(`^(\d\d?) ?(?:mo|months?)$`)
	weeksPattern  = regexp.MustCompile(`^\d+ ?w[a-z]*$`)
)

// ParseStep reads a step such as 5m, 1d, 1w, 3mo or month.
func ParseStep(text string) (Step, error) {
	switch text = strings.ToLower(strings.TrimSpace(text)); text {
	case "":
		return Step{}, nil
	case "hour", "day", "week", "month":
		text = "1" + text
	}
	var s Step
	if m := monthsPattern.FindStringSubmatch(text); m != nil {
		s.Months, _ = strconv.Atoi(m[1]) // the pattern admits only numbers
		s.Seconds = int64(s.Months) * 30 * day
	} else if d, err := timeparse.Duration(text); err != nil {
		return s, errors.New(err.Error() + "; a month is 1mo")
	} else if d%time.Second == 0 {
		s = Step{Seconds: int64(d / time.Second), Weeks: weeksPattern.MatchString(text)}
	}
	if s.Seconds < 1 || s.Seconds > 366*day {
		return s, errors.New("it must be whole seconds, from 1s to a year")
	}
	return s, nil
}

// Edges returns the start of each bucket that the time from one moment up to another touches, and then
// the last one's end. Buckets of up to an hour keep their length when the clocks change. Longer ones
// keep their time of day, so a day may have 23 or 25 hours.
func (s Step) Edges(from, to int64, zone *time.Location) (edges []int64) {
	nth, n := s.edge(from, zone)
	for nth(n) > from {
		n--
	}
	for ; len(edges) < 2 || edges[len(edges)-1] < to; n++ {
		switch at := max(nth(n), 0); {
		case at <= from:
			edges = append(edges[:0], at)
		case at > edges[len(edges)-1]: // the clocks can skip a whole bucket
			edges = append(edges, at)
		}
	}
	return edges
}

// edge returns a function that gives the nth edge since 1970, and the number of one near a moment.
func (s Step) edge(near int64, zone *time.Location) (nth func(int64) int64, n int64) {
	ahead := offset(near, zone)
	switch months := int64(s.Months); {
	case months > 0:
		t := time.Unix(near+ahead, 0).UTC()
		return func(n int64) int64 {
			return firstAt(time.Date(1970, time.Month(1+n*months), 1, 0, 0, 0, 0, time.UTC).Unix(), zone)
		}, int64((t.Year()-1970)*12+int(t.Month())-1) / months
	case s.Seconds <= hour:
		return func(n int64) int64 { return n*s.Seconds - ahead }, (near + ahead) / s.Seconds
	}
	var first int64
	if s.Weeks {
		first = 4 * day // 1970 began on a Thursday
	}
	return func(n int64) int64 { return firstAt(first+n*s.Seconds, zone) }, (near + ahead - first) / s.Seconds
}

func offset(at int64, zone *time.Location) int64 {
	_, seconds := time.Unix(at, 0).In(zone).Zone()
	return int64(seconds)
}

// firstAt returns the first moment at which a zone's clocks read a time, given as if it were UTC.
// One that they skip counts as if they had not yet changed.
func firstAt(clock int64, zone *time.Location) int64 {
	before, after := offset(clock-day, zone), offset(clock+day, zone)
	if offset(clock-before, zone) != before && offset(clock-after, zone) == after {
		return clock - after
	}
	return clock - before
}

// Earlier returns the period that lies some months and days before another, by a zone's calendar. So
// a whole month gives a whole month. A day that the earlier month lacks stands for that month's last
// day if the period starts on it, and for its end if the period ends on it.
func Earlier(from, to int64, months, days int, zone *time.Location) (start, end int64) {
	back := func(at int64) (moment, monthEnd int64, exists bool) {
		t := time.Unix(at+offset(at, zone), 0).UTC()
		next := time.Date(t.Year(), t.Month()-time.Month(months)+1, 1, 0, 0, 0, 0, time.UTC)
		last := next.AddDate(0, 0, -1)
		clock := time.Date(last.Year(), last.Month(), min(t.Day(), last.Day())-days, t.Hour(), t.Minute(), t.Second(), 0, time.UTC)
		return firstAt(clock.Unix(), zone), firstAt(next.Unix(), zone), t.Day() <= last.Day()
	}
	start, _, startExists := back(from)
	end, monthEnd, endExists := back(to)
	if !endExists {
		end = monthEnd
	}
	if !startExists || end <= start {
		end = start + to - from
	}
	return start, end
}
