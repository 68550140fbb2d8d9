package billing

import (
	"fmt"
	"strings"
	"time"
)

// Step is the seconds that a sample averages.
const Step = 300

// Period is the samples from From up to To, in Unix seconds that are multiples of Step.
type Period struct{ From, To int64 }

// Between returns the period between two times, each rounded down to the start of
// its sample. So periods that meet share no sample, and leave none out.
func Between(from, to time.Time) Period {
	return Period{from.Unix() / Step * Step, to.Unix() / Step * Step}
}

// Samples is how many the period has.
func (p Period) Samples() int { return int((p.To - p.From) / Step) }

// Overlaps reports whether two periods share a sample.
func (p Period) Overlaps(q Period) bool { return p.From < q.To && q.From < p.To }

// Month names the period that starts in a month of the calendar.
type Month struct {
	Year  int
	Month time.Month
}

// ParseMonth reads a month such as 2026-12.
func ParseMonth(text string) (Month, error) {
	for _, layout := range []string{"2006-1", "2006/1", "2006.1", "200601", "1/2006", "1.2006", "1-2006", "Jan 2006", "January 2006"} {
		if t, err := time.Parse(layout, strings.TrimSpace(text)); err == nil && t.Year() > 1970 && t.Year() < 2100 {
			return Month{t.Year(), t.Month()}, nil
		}
	}
	return Month{}, fmt.Errorf("%.40q is not a month, such as 2026-12", text)
}

func (m Month) String() string { return fmt.Sprintf("%04d-%02d", m.Year, m.Month) }

// Add returns a later month, or an earlier one.
func (m Month) Add(months int) Month {
	t := time.Date(m.Year, m.Month+time.Month(months), 1, 0, 0, 0, 0, time.UTC)
	return Month{t.Year(), t.Month()}
}

// Period returns the account's period that starts in a month.
func (a *Account) Period(m Month) Period { return Between(a.start(m), a.start(m.Add(1))) }

// MonthAt returns the month of the account's period that holds a time.
func (a *Account) MonthAt(t time.Time) Month {
	local := t.In(a.Zone)
	m := Month{local.Year(), local.Month()}
	if t.Before(a.start(m)) {
		return m.Add(-1)
	}
	return m
}

// start is the first moment of the account's start day, or of a short month's last day.
func (a *Account) start(m Month) time.Time {
	day := min(a.StartDay, time.Date(m.Year, m.Month+1, 0, 0, 0, 0, 0, time.UTC).Day())
	// Some zones change their clocks at midnight, which then is skipped or comes twice.
	t := time.Date(m.Year, m.Month, day, 0, 0, 0, 0, a.Zone).Add(-3 * time.Hour)
	for t.Month() != m.Month && t.Day() > 20 || t.Month() == m.Month && t.Day() < day {
		t = t.Add(Step * time.Second)
	}
	return t
}
