package timeparse

import (
	"strings"
	"testing"
	"time"
)

var now = time.Date(2026, 12, 24, 15, 0, 0, 0, time.UTC)

func TestTimeAcceptsEachFormat(t *testing.T) {
	want := now.Add(-2 * time.Hour)
	for _, text := range []string{
		"-2h", "2h", "now-2h", "now - 120m", "2 hours ago", "1h 60min", "13:00", "today 13:00", "13:00:00 UTC",
		"2026-12-24 13:00", " 2026-12-24  13:00:00 ", "2026/12/24 13:00", "2026-12-24T13:00:00Z", "2026-12-24t13:00z",
		"2026-12-24T14:00:00.000+01:00", "2026-12-24 08:00 -05", "2026-12-24 18:30+0530", "2026-12-25 01:00+12:00",
		"24 dec 2026 13:00", "December 24, 2026 13:00", "2026-12-24 13:00:00 +0000 UTC", "1798117200", "1798117200000",
	} {
		if got, err := Time(text, now); err != nil || !got.Equal(want) {
			t.Errorf("Time(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"yesterday", "2026-12-23", "20261223", "1d15h"} {
		if got, err := Time(text, now); err != nil || !got.Equal(now.Add(-39*time.Hour)) {
			t.Errorf("Time(%q) = %v, %v", text, got, err)
		}
	}
}

func TestTimeRefusesBadInput(t *testing.T) {
	for text, want := range map[string]string{
		"03/04/2026 13:00": "year first", "": "not a time", "25:00": "not a time", "2026-02-30": "not a time",
		"13:00 CET": "not a time", "5": "not a time", "99999999w": "not a time",
	} {
		if got, err := Time(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Time(%q) = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func FuzzTime(f *testing.F) {
	f.Add("2026-12-24T14:00:00.5+01:00")
	f.Add("-1.5h")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Time(text, now)
		if err != nil || got.Year() < 0 || got.Year() > 9999 {
			return
		}
		if again, err := Time(got.Format(time.RFC3339Nano), now); err != nil || !again.Equal(got) {
			t.Errorf("%q is %v, which reads back as %v, %v", text, got, again, err)
		}
	})
}

func TestTimeInReadsTheLocalClock(t *testing.T) {
	zone, err := Zone("America/Santiago")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"2026-07-01":        "2026-07-01 04:00:00",
		"2026-12-01 13:00":  "2026-12-01 16:00:00",
		"2026-09-06":        "2026-09-06 04:00:00", // its midnight is skipped
		"today":             "2026-12-23 03:00:00",
		"2026-12-01 13:00Z": "2026-12-01 13:00:00",
		"-1h":               "2026-12-24 00:00:00",
	} {
		if got, err := TimeIn(text, time.Date(2026, 12, 24, 1, 0, 0, 0, time.UTC), zone); err != nil || got.Format(time.DateTime) != want {
			t.Errorf("%s is %v, %v; want %s", text, got, err, want)
		}
	}
}
