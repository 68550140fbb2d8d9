package query

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/query/calendar"
)

// Buckets says how to divide a range.
type Buckets struct {
	Step calendar.Step  // the zero Step picks one
	Zone *time.Location // whose clocks they follow; nil is UTC
}

func (b Buckets) zone() *time.Location { return cmp.Or(b.Zone, time.UTC) }

// grid is the buckets that a period touches. The zero grid is one bucket, however long.
type grid struct {
	edges []int64 // each bucket's start, then the last one's end
	grain int64   // the longest step of which all edges are multiples
}

func (g grid) starts() []int64 {
	if g.grain == 0 {
		return []int64{0}
	}
	return g.edges[:len(g.edges)-1]
}

func (g grid) bucket(i int) Period { return Period{g.edges[i], g.edges[i+1]} }

// index returns the bucket that holds a time, or the first if the time is earlier.
func (g grid) index(at int64) int {
	after, _ := slices.BinarySearch(g.starts(), at+1)
	return max(after-1, 0)
}

// covered returns how many seconds of each bucket lie in a period.
func (g grid) covered(p Period) (seconds []int64) {
	for i := range g.starts() {
		seconds = append(seconds, periods{p}.within(g.bucket(i)))
	}
	return seconds
}

// layOut puts buckets on t's period. Where the rollups that are left cannot be cut
// at their edges, as hours of UTC cannot at India's midnight, the edges move back.
func (j *job) layOut(t Traffic, b Buckets) (g grid) {
	if b.Step.Seconds == 0 {
		return g
	}
	kept := j.tablesFor(t).grain(t.From)
	for _, edge := range b.Step.Edges(t.From, t.To+kept-1, b.zone()) {
		if edge%kept != 0 {
			j.note("Only buckets of %v in UTC are kept that far back, so each bucket starts a little before its time in %s.", time.Duration(kept)*time.Second, b.zone())
		}
		if edge = floor(edge, kept); edge <= t.From {
			g = grid{}
		}
		if g.edges, g.grain = append(g.edges, edge), gcd(g.grain, edge); edge >= t.To {
			break
		}
	}
	return g
}

// slot is the SQL for the start of the bucket that holds a source's Time.
func (j *job) slot(g grid) string {
	starts := g.starts()
	switch {
	case g.grain == 0:
		return "materialize(0)"
	case g.edges[len(starts)]-starts[0] == g.grain*int64(len(starts)):
		return fmt.Sprintf("intDiv(Time, %s) * %[1]s", j.number(g.grain))
	}
	return "roundDown(Time, " + j.numbers(starts) + ")"
}

// samples returns, for each bucket, the seconds of it that count towards a minimum, maximum or
// percentile. A sliver of a bucket is no fair sample: it counts only where there is no whole one.
func (g grid) samples(heard periods) []int64 {
	whole, cut := make([]int64, len(g.starts())), make([]int64, len(g.starts()))
	var anyWhole bool
	for i := range whole {
		if cut[i] = heard.within(g.bucket(i)); cut[i] == g.bucket(i).seconds() {
			whole[i], anyWhole = cut[i], true
		}
	}
	if anyWhole {
		return whole
	}
	return cut
}

// latest returns the last of some samples that counts, or -1.
func latest(samples []int64) int {
	for i, seconds := range slices.Backward(samples) {
		if seconds > 0 {
			return i
		}
	}
	return -1
}
