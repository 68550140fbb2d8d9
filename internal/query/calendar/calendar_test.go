package calendar

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

const layout = "2006-01-02 15:04 -0700"

func read(t *testing.T, zoneName, from, to string) (int64, int64, *time.Location) {
	zone, err := time.LoadLocation(zoneName)
	a, errA := time.ParseInLocation(layout[:16], from, zone)
	b, errB := time.ParseInLocation(layout[:16], to, zone)
	if err != nil || errA != nil || errB != nil {
		t.Fatal(err, errA, errB)
	}
	return a.Unix(), b.Unix(), zone
}

func written(zone *time.Location, times ...int64) string {
	var texts []string
	for _, at := range times {
		texts = append(texts, time.Unix(at, 0).In(zone).Format(layout)[5:])
	}
	return strings.Join(texts, ", ")
}

func TestEdgesFollowTheClocks(t *testing.T) {
	for _, tc := range []struct{ zone, step, from, to, want string }{
		{"Europe/Berlin", "1d", "2026-03-28 12:00", "2026-03-30 00:00", "03-28 00:00 +0100, 03-29 00:00 +0100, 03-30 00:00 +0200"},
		{"Europe/Berlin", "1h", "2026-10-25 01:30", "2026-10-25 03:00", "10-25 01:00 +0200, 10-25 02:00 +0200, 10-25 02:00 +0100, 10-25 03:00 +0100"},
		{"Europe/Berlin", "6h", "2026-10-25 05:59", "2026-10-25 06:01", "10-25 00:00 +0200, 10-25 06:00 +0100, 10-25 12:00 +0100"},
		{"Asia/Kathmandu", "hour", "2026-05-01 00:10", "2026-05-01 00:20", "05-01 00:00 +0545, 05-01 01:00 +0545"},
		{"Australia/Lord_Howe", "Month", "2026-09-30 23:00", "2026-10-02 00:00", "09-01 00:00 +1030, 10-01 00:00 +1030, 11-01 00:00 +1100"},
		{"America/St_Johns", "3mo", "2026-02-10 00:00", "2026-02-11 00:00", "01-01 00:00 -0330, 04-01 00:00 -0230"},
		{"America/Santiago", "24h", "2026-09-05 12:00", "2026-09-06 12:00", "09-05 00:00 -0400, 09-06 01:00 -0300, 09-07 00:00 -0300"}, // no midnight
		{"America/Havana", "1d", "2026-11-01 12:00", "2026-11-01 13:00", "11-01 00:00 -0400, 11-02 00:00 -0500"},                       // two of them
		{"Pacific/Apia", "1d", "2011-12-29 12:00", "2011-12-31 12:00", "12-29 00:00 -1000, 12-31 00:00 +1400, 01-01 00:00 +1400"},      // no 30th
		{"UTC", "1w", "2026-12-27 12:00", "2026-12-29 00:00", "12-21 00:00 +0000, 12-28 00:00 +0000, 01-04 00:00 +0000"},
		{"UTC", "7d", "2026-12-27 12:00", "2026-12-29 00:00", "12-24 00:00 +0000, 12-31 00:00 +0000"},
		{"UTC", "1w", "1970-01-01 00:00", "1970-01-02 00:00", "01-01 00:00 +0000, 01-05 00:00 +0000"},
	} {
		from, to, zone := read(t, tc.zone, tc.from, tc.to)
		step, err := ParseStep(tc.step)
		if got := written(zone, step.Edges(from, to, zone)...); got != tc.want || err != nil {
			t.Errorf("%s in %s: %s, want %s; error %v", tc.step, tc.zone, got, tc.want, err)
		}
	}
}

func TestParseStepRefusesWhatIsNoBucket(t *testing.T) {
	for _, text := range []string{"0s", "1500ms", "0mo", "13mo", "400d", "soon"} {
		if step, err := ParseStep(text); err == nil {
			t.Errorf("%s is %+v", text, step)
		}
	}
}

func TestEarlierKeepsTheDateAndTheTimeOfDay(t *testing.T) {
	for _, tc := range []struct {
		months, days   int
		from, to, want string
	}{
		{0, 1, "2026-03-29 12:00", "2026-03-29 13:00", "03-28 12:00 +0100, 03-28 13:00 +0100"},
		{0, 1, "2026-03-30 02:30", "2026-03-30 03:15", "03-29 03:30 +0200, 03-29 04:15 +0200"},
		{0, 7, "2026-04-02 00:00", "2026-04-09 00:00", "03-26 00:00 +0100, 04-02 00:00 +0200"},
		{1, 0, "2026-03-01 00:00", "2026-04-01 00:00", "02-01 00:00 +0100, 03-01 00:00 +0100"},
		{1, 0, "2026-03-01 00:00", "2026-03-30 12:00", "02-01 00:00 +0100, 03-01 00:00 +0100"},
		{1, 0, "2026-03-31 06:00", "2026-03-31 12:00", "02-28 06:00 +0100, 02-28 12:00 +0100"},
		{1, 0, "2026-01-15 06:00", "2026-01-15 12:00", "12-15 06:00 +0100, 12-15 12:00 +0100"},
		{12, 0, "2028-02-29 00:00", "2028-03-01 00:00", "02-28 00:00 +0100, 03-01 00:00 +0100"},
	} {
		from, to, zone := read(t, "Europe/Berlin", tc.from, tc.to)
		if start, end := Earlier(from, to, tc.months, tc.days, zone); written(zone, start, end) != tc.want {
			t.Errorf("%+v: got %s", tc, written(zone, start, end))
		}
	}
}
