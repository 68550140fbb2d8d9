package billing

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func account(t *testing.T, terms Terms) *Account {
	t.Helper()
	terms.Name, terms.Filter = "acme", "in_if = 1"
	a, err := terms.Account()
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// mbps is a whole sample at rates in Mbit/s.
func mbps(in, out uint64) Reading { return Reading{in * 37_500_000, out * 37_500_000, true} }

func text[T any](p *T) string {
	if p == nil {
		return "nil"
	}
	return fmt.Sprint(*p)
}

func TestMeterAgreesWithSortingOnRandomMonths(t *testing.T) {
	percentile := func(values []uint64) uint64 {
		slices.Sort(values)
		return uint64(math.Round(float64(values[len(values)-1-len(values)*5/100]) * 8 / 300))
	}
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		method := []Method{Max, MaxSample, Sum, In, Out}[seed%5]
		n, spread := []int{1, 19, 20, 21, 8064, 8928, 8940}[rng.IntN(7)], []uint64{3, 1 << 40}[rng.IntN(2)]
		m := NewMeter(account(t, Terms{Method: string(method)}), Period{0, int64(n) * Step}, false)
		var in, out, larger, sum []uint64
		for i := range n {
			r := Reading{rng.Uint64N(spread) * 100, rng.Uint64N(spread) * 100, i == 0 || rng.Uint64N(10) >= seed%4}
			if m.Add(r, Reading{}); r.Whole {
				in, out, larger, sum = append(in, r.In), append(out, r.Out), append(larger, max(r.In, r.Out)), append(sum, r.In+r.Out)
			}
		}
		want := map[Method]uint64{Max: max(percentile(in), percentile(out)), MaxSample: percentile(larger), Sum: percentile(sum), In: percentile(in), Out: percentile(out)}[method]
		if f := m.Figures(1); *f.BilledBPS != want || *f.InP95 != percentile(in) || f.Samples != len(in) || f.MissingSamples != n-len(in) {
			t.Fatalf("seed %d, %s: billed %d from %d samples, want %d from %d", seed, method, *f.BilledBPS, f.Samples, want, len(in))
		}
	}
}

func TestMeterLeavesAnOutageOutOfTheRanking(t *testing.T) {
	// 420 bursts are free among 8,640 samples, and are not among the 8,352 that are left.
	for missing, want := range map[int]string{0: "1000000000", 288: "5000000000"} {
		m := NewMeter(account(t, Terms{}), Period{0, 8640 * Step}, false)
		for i := range 8640 {
			switch {
			case i < 420:
				m.Add(mbps(5000, 0), Reading{})
			case i < 420+missing:
				m.Add(Reading{}, Reading{})
			default:
				m.Add(mbps(1000, 0), Reading{})
			}
		}
		if got := text(m.Figures(1).BilledBPS); got != want {
			t.Errorf("with %d missing: billed %s, want %s", missing, got, want)
		}
	}
}

func TestMeterSources(t *testing.T) {
	for source, want := range map[string]string{"flows": "100000000 2 0", "fill": "300000000 3 1", "counters": "300000000 2 2"} {
		m := NewMeter(account(t, Terms{Source: source}), Period{0, 4 * Step}, true)
		m.Add(mbps(100, 0), mbps(125, 0))
		m.Add(mbps(50, 0), Reading{In: 1})
		m.Add(Reading{In: 1}, mbps(300, 0))
		m.Add(Reading{}, Reading{})
		f := m.Figures(1)
		if got := fmt.Sprint(text(f.BilledBPS), " ", f.Samples, f.CounterSamples); got != want || text(f.CounterRatio) != "0.8" {
			t.Errorf("%s: %s with ratio %s, want %s with 0.8", source, got, text(f.CounterRatio), want)
		}
		if back, err := DecodeSamples(m.Samples().Encode()); err != nil || len(back) != 4 || !slices.Equal(back, m.Samples()) {
			t.Errorf("%s: stored samples read back as %v, %v", source, back, err)
		}
	}
}

func TestMeterWithNoSamplesHasNoFigures(t *testing.T) {
	m := NewMeter(account(t, Terms{Commit: "1G", Price: "1"}), Period{0, Step}, false)
	m.Add(Reading{}, Reading{})
	if f := m.Figures(1); f.BilledBPS != nil || f.InBytes != nil || f.Amount != nil {
		t.Errorf("figures without a sample: %+v", f)
	}
}

func TestBurstsLeftInARunningPeriod(t *testing.T) {
	// 8,640 samples less 40 missing leave 430 free. 30 are above the commit in one direction, and 10 in the other.
	for commit, want := range map[string]string{"500": "400", "50": "0", "1000": "430", "": "400"} {
		m := NewMeter(account(t, Terms{Commit: commit}), Period{0, 8640 * Step}, false)
		for i := range 1000 {
			r := mbps(100, 100)
			switch {
			case i < 30:
				r = mbps(100, 900)
			case i < 40:
				r = mbps(900, 100)
			case i < 80:
				r = Reading{}
			}
			m.Add(r, Reading{})
		}
		if got := text(m.Figures(1).BurstsLeft); got != want {
			t.Errorf("commit %q: %s bursts left, want %s", commit, got, want)
		}
	}
}

func TestSamplingErrorHoldsNineteenTimesInTwenty(t *testing.T) {
	const packets, rate, trials = 20_000, 50, 400
	rng, within := rand.New(rand.NewPCG(1, 0)), 0
	for range trials {
		var estimate uint64
		for range packets {
			if rng.IntN(rate) == 0 {
				estimate += 1500 * rate
			}
		}
		m := NewMeter(account(t, Terms{}), Period{0, Step}, false)
		m.Add(Reading{In: estimate, Whole: true}, Reading{})
		if math.Abs(float64(estimate)-packets*1500) <= *m.Figures(rate).SamplingError*float64(estimate) {
			within++
		}
	}
	if within < trials*92/100 || within > trials*98/100 {
		t.Errorf("the truth was within the error in %d of %d trials", within, trials)
	}
}

func TestAmountIsExact(t *testing.T) {
	for _, tc := range []struct {
		terms  Terms
		billed uint64
		want   string
	}{
		{Terms{Commit: "1G", Price: "0.35", OveragePrice: "0.50"}, 400e6, "350.00"},
		{Terms{Commit: "1G", Price: "0,35", OveragePrice: "€ 0,50"}, 1_234_567_890, "467.28"},
		{Terms{Commit: "1000", Price: "0.35"}, 2e9, "700.00"},
		{Terms{Price: "1.005"}, 1e6, "1.01"}, // 1.00 in binary floating point
		{Terms{OveragePrice: "2"}, 1e6, "2.00"},
		{Terms{Price: "45.5", Currency: "JPY"}, 3e6, "137"},
		{Terms{Price: "1 234,5"}, 2e6, "2469.00"},
		{Terms{Price: "1,234.5 USD"}, 2e6, "2469.00"},
		{Terms{Method: "Volume", Commit: "2 TB", Price: "1E-02", OveragePrice: "$0.02"}, 2500e9, "30.00"},
		{Terms{Commit: "1G"}, 2e9, ""},
	} {
		if got := account(t, tc.terms).amount(tc.billed); got != tc.want {
			t.Errorf("%+v of %d: %q, want %q", tc.terms, tc.billed, got, tc.want)
		}
	}
}

func TestTermsRefuseMistakes(t *testing.T) {
	for want, terms := range map[string]Terms{
		"time_zone: \"Europe/Berln\"": {TimeZone: "Europe/Berln"},
		"time_zone: \"Local\"":        {TimeZone: "Local"},
		"start_day: \"32\"":           {StartDay: "32"},
		"start_day: \"0\"":            {StartDay: "0"},
		"method":                      {Method: "p95"},
		"price: the comma":            {Price: "1,250"},
		"price: \"-1\"":               {Price: "-1"},
		"price: \"5/Gbps\"":           {Price: "5/Gbps"},
		"price: \"1.2.3\"":            {Price: "1.2.3"},
		"price: give":                 {Commit: "1G", OveragePrice: "1"},
		"commit: \"10 TB\"":           {Commit: "10 TB"},
		"commit: \"1 Gbit/s\"":        {Commit: "1 Gbit/s", Method: "volume"},
		"too large":                   {Commit: "1000000000"},
	} {
		terms.Name, terms.Filter = "acme", "in_if = 1"
		if _, err := terms.Account(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %s", terms, err, want)
		}
	}
}

func TestPeriodsFollowTheLocalCalendar(t *testing.T) {
	for _, tc := range []struct {
		zone, day, month, from string
		samples                int
	}{
		{"", "", "2026-12", "2026-12-01T00:00:00Z", 31 * 288},
		{"Europe/Berlin", "", "2026-10", "2026-09-30T22:00:00Z", 31*288 + 12},
		{"America/New_York", "15", "2026-02", "2026-02-15T05:00:00Z", 28*288 - 12},
		{"Asia/Kathmandu", "", "2026-01", "2025-12-31T18:15:00Z", 31 * 288},
		{"Australia/Lord_Howe", "", "2026-04", "2026-03-31T13:00:00Z", 30*288 + 6},
		{"", "31st", "2026-01", "2026-01-31T00:00:00Z", 28 * 288},
		{"", "30", "2028-02", "2028-02-29T00:00:00Z", 30 * 288},
		{"America/Santiago", "6", "2026-09", "2026-09-06T04:00:00Z", 30*288 - 12}, // midnight is skipped
		{"America/Havana", "1", "2026-11", "2026-11-01T04:00:00Z", 30*288 + 12},   // it comes twice
	} {
		a := account(t, Terms{TimeZone: tc.zone, StartDay: tc.day})
		month, err := ParseMonth(tc.month)
		p := a.Period(month)
		if from := time.Unix(p.From, 0).UTC().Format(time.RFC3339); err != nil || from != tc.from || p.Samples() != tc.samples {
			t.Errorf("%v: from %s with %d samples, %v", tc, from, p.Samples(), err)
		}
		if a.MonthAt(time.Unix(p.From, 0)) != month || a.MonthAt(time.Unix(p.To-1, 0)) != month || a.MonthAt(time.Unix(p.From-1, 0)) != month.Add(-1) {
			t.Errorf("%v: MonthAt differs at an end", tc)
		}
	}
}

func FuzzTerms(f *testing.F) {
	f.Add("1,5 Gbit/s", "€1.234,50", "15", "volume")
	f.Add("1e3", ".5", "1.", "")
	f.Fuzz(func(t *testing.T, commit, price, day, method string) {
		a, err := Terms{Name: "a", Filter: "f", Commit: commit, Price: cmp.Or(price, "1"), StartDay: day, Method: method}.Account()
		if err != nil {
			return
		}
		again, err := a.Terms.Account()
		if err != nil || again.amount(1e9) != a.amount(1e9) || a.StartDay < 1 || a.StartDay > 31 {
			t.Fatalf("%+v reads differently the second time: %v", a.Terms, err)
		}
	})
}

func FuzzDecodeSamples(f *testing.F) {
	f.Add(Samples{{1, 1 << 40, FromFlows}}.Encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if samples, err := DecodeSamples(b); err == nil {
			if again, _ := DecodeSamples(samples.Encode()); !slices.Equal(again, samples) {
				t.Fatalf("%v became %v", samples, again)
			}
		}
	})
}
