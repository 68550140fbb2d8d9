package query

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/calendar"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// Earlier is the period that a series is compared with. Its buckets are its own,
// aligned to the clock, so the shift need not be whole buckets.
type Earlier struct {
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
	Shift      int64     `json:"shift" doc:"How many seconds earlier it starts."`
	Times      []int64   `json:"times" doc:"When each of its buckets starts, in Unix seconds."`
	Seconds    []int64   `json:"seconds" doc:"How much of each bucket it covers."`
	Comparable bool      `json:"comparable" doc:"False if one period has data for less than half as long as the other. A change in the average then says little."`
}

func newEarlier(s *Series, p Period, g grid, shift int64) *Earlier {
	e := &Earlier{From: unix(p.From), To: unix(p.To), Shift: shift}
	e.Times, e.Seconds = g.starts(), g.covered(p)
	a, b := s.Forward.KnownSeconds, s.Previous.KnownSeconds
	e.Comparable = min(a, b) > 0 && 2*min(a, b) >= max(a, b)
	return e
}

// earlierPeriod returns the period that a question compares p with, or p if there is none.
func (q SeriesQuestion) earlierPeriod(p Period) Period {
	if q.Compare == "previous" {
		return Period{p.From - p.seconds(), p.From}
	}
	if back, ok := map[string]struct{ months, days int }{"day": {0, 1}, "week": {0, 7}, "month": {1, 0}, "year": {12, 0}}[q.Compare]; ok {
		p.From, p.To = calendar.Earlier(p.From, p.To, back.months, back.days, q.zone())
	}
	return p
}

// blindBeside reports whether a group with no traffic in ts, whose sampling has blind
// spots, is still unknown. It is not if the same samplers saw it in the period compared.
func (j *job) blindBeside(ctx context.Context, ts tallies, counted []tallies) (bool, error) {
	other := slices.IndexFunc(counted, func(o tallies) bool { return o.Period != ts.Period })
	if other < 0 || !counted[other].hasTraffic() {
		return true, nil
	}
	sampled := map[portID][2]bool{}
	for _, t := range []Traffic{ts.Traffic, counted[other].Traffic} {
		ports, err := j.ports(ctx, t)
		if err != nil {
			return true, err
		}
		for _, port := range ports {
			if before, named := sampled[port.portID]; named && before != port.sampled {
				return true, nil
			}
			sampled[port.portID] = port.sampled
		}
	}
	return false, nil
}

var sideWords = map[string]string{"src": "from ", "dst": "to ", "in": "in by ", "out": "out by "}

// direction says which way t's traffic goes, by the columns that the reverse
// direction swaps: those of its grouping or, failing that, of its filter.
func (t Traffic) direction(columns schemas.Columns) string {
	for _, names := range [][]string{columnNames(t.By), t.Filter.Columns()} {
		var words []string
		for _, name := range names {
			if c := columns.Find(filter.StoredName(name)); c != nil && filter.Opposite(c, columns) != c {
				side, _, _ := strings.Cut(name, "_")
				words = listset.Add(words, sideWords[side]+name)
			}
		}
		if len(words) > 0 {
			return strings.Join(words, ", ")
		}
	}
	return map[Count]string{
		Entering: "entering the network", Leaving: "leaving the network", In: "into each router", Out: "out of each router", All: "at every sighting",
	}[t.Count]
}
