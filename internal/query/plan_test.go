package query

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const testNow = 20_000 * day

var testTables = (&Engine{Oldest: func(table string, now time.Time) time.Time {
	return now.AddDate(0, 0, -map[string]int{"flows": 1, "flows_1m": 7, "flows_5m": 30, "flows_1h": 365}[table])
}}).tables(testNow)

func TestCoverPicksTheCoarsestTables(t *testing.T) {
	for _, tc := range []struct {
		name           string
		from, to, step int64 // the first two are before now
		want           string
	}{
		{"whole hours", 3 * hour, hour, hour, "flows_1h 7200"},
		{"five-minute buckets", 3 * hour, hour, 5 * minute, "flows_5m 7200"},
		{"ragged ends", 3*hour + 6*minute + 7, hour - 70, 0, "flows 7, flows_1m 60, flows_5m 300, flows_1h 7200, flows_1m 60, flows 10"},
		{"buckets that no rollup divides", 3 * hour, hour, 90, "flows 7200"},
		{"only hours are left at the start", 40*day + 1, 39 * day, 0, "flows_1h 90000"},
		{"before anything is kept", 900*day + 1, 899 * day, 0, "flows_1h 90000"},
	} {
		var got []string
		for _, p := range testTables.cover(testTables.widen(Period{testNow - tc.from, testNow - tc.to}), tc.step) {
			got = append(got, fmt.Sprint(p.name, " ", p.seconds()))
		}
		if strings.Join(got, ", ") != tc.want {
			t.Errorf("%s: got %q, want %s", tc.name, got, tc.want)
		}
	}
}

func TestCoverReadsEachSecondOnceFromATableThatHasIt(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		from := testNow - 1 - rng.Int64N(1<<(1+rng.IntN(24)))
		p := testTables.widen(Period{from, from + 1 + rng.Int64N(testNow-from)})
		step, err := chooseStep(0, p, testTables, 0)
		if err != nil {
			t.Fatalf("%v: %v", p, err)
		}
		at := p.From
		for _, piece := range testTables.cover(p, step) {
			if piece.From != at || piece.From%piece.grain != 0 || piece.To%piece.grain != 0 || step%piece.grain != 0 || piece.From < piece.oldest {
				t.Fatalf("%v in steps of %d: %+v", p, step, piece)
			}
			at = piece.To
		}
		if at != p.To {
			t.Fatalf("%v is covered up to %d", p, at)
		}
	}
}

func TestChooseStepRefusesAStepFinerThanWhatIsKept(t *testing.T) {
	if _, err := chooseStep(5*minute, Period{testNow - 40*day, testNow}, testTables, 0); err == nil || !strings.Contains(err.Error(), "1h") {
		t.Errorf("got %v", err)
	}
}
