package request

import (
	"net/url"
	"testing"
	"time"
)

func TestPeriodEndsWithThePresentSecond(t *testing.T) {
	now := time.Date(2026, 12, 31, 23, 59, 59, 300e6, time.UTC)
	for parameters, want := range map[string]string{
		"":                              "2026-12-31 23:00:00 to 2027-01-01 00:00:00",
		"from=-2h&to=-1h":               "2026-12-31 22:00:00 to 2026-12-31 23:00:00",
		"from=today":                    "2026-12-31 00:00:00 to 2027-01-01 00:00:00",
		"from=yesterday&to=today":       "2026-12-30 00:00:00 to 2026-12-31 00:00:00",
		"from=23:59:59&to=2030-1-1":     "2026-12-31 23:59:59 to 2027-01-01 00:00:00",
		"from=13:00:00.9&to=14:00:00.9": "2026-12-31 13:00:00 to 2026-12-31 14:00:00",
	} {
		values, _ := url.ParseQuery(parameters)
		r := New("top", Top, values, nil, now)
		p := r.Period("from", "to")
		if got := time.Unix(p.From, 0).UTC().Format(time.DateTime) + " to " + time.Unix(p.To, 0).UTC().Format(time.DateTime); got != want || r.Err() != nil {
			t.Errorf("%q is %s, %v; want %s", parameters, got, r.Err(), want)
		}
	}
}
