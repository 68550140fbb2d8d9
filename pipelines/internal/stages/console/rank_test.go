package console

import (
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

func TestRankingCountsRaggedEndsToTheSecond(t *testing.T) {
	to := func(as uint32) func(*schemas.Flow) { return func(f *schemas.Flow) { f.DstAS = as } }
	flows := []schemas.Flow{
		flow(10*time.Second, 9000, to(1)), // before the range, in its first minute
		flow(5*time.Minute, 1, to(1)),
		flow(5*time.Minute, 100, to(2)),
		flow(40*time.Second, 500, to(3)),
		flow(5*time.Minute, 20, to(4)),
	}
	for as := range uint32(40) { // too many for a shortlist, after the range and in the last minute of a longer one
		flows = append(flows, flow(20*time.Minute+40*time.Second, 7000, to(100+as)))
	}
	f := newFixture(t, flows)
	volumes := func(parameters ...string) (got []float64) {
		type answer struct {
			Forward struct{ Rows []struct{ Volume float64 } }
		}
		for _, row := range ask[answer](f, "series", append(parameters, "from", at(30*time.Second), "by", "dst_as", "limit", "2", "step", "1m")...).Forward.Rows {
			got = append(got, row.Volume)
		}
		return got
	}
	for _, end := range []time.Duration{10*time.Minute + 30*time.Second, 20*time.Minute + 30*time.Second} {
		f.equal("the top two and the rest, to "+end.String(), volumes("to", at(end)), []float64{500, 100, 21})
	}
	f.equal("rounded", volumes("to", at(11*time.Minute), "round", "true"), []float64{9001, 500, 120})
	for round, from := range map[string]int64{"false": 30, "true": 0} {
		peering := ask[struct{ From time.Time }](f, "peering", "from", at(30*time.Second), "to", at(11*time.Minute), "round", round)
		if peering.From.Unix()%60 != from {
			t.Errorf("with round=%s, Peering starts at %v", round, peering.From)
		}
	}
}
