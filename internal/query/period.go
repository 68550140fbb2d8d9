package query

import (
	"cmp"
	"slices"
	"time"
)

// Period is the time from From up to To, in Unix seconds.
type Period struct{ From, To int64 }

func (p Period) seconds() int64 { return p.To - p.From }

func floor(t, unit int64) int64 { return t - t%unit }

func ceil(t, unit int64) int64 { return floor(t+unit-1, unit) }

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// worthRounding is the shortest range to which the odd seconds at its ends make little difference.
const worthRounding = 10 * minute

// rounded starts a long period on a whole minute.
func (p Period) rounded() Period {
	if p.seconds() >= worthRounding {
		p.From = floor(p.From, minute)
	}
	return p
}

func unix(seconds int64) time.Time { return time.Unix(seconds, 0).UTC() }

// periods are in order, and do not overlap.
type periods []Period

func merged(all []Period) (ps periods) {
	slices.SortFunc(all, func(a, b Period) int { return cmp.Compare(a.From, b.From) })
	for _, p := range all {
		if last := len(ps) - 1; last >= 0 && p.From <= ps[last].To {
			ps[last].To = max(ps[last].To, p.To)
		} else if p.From < p.To {
			ps = append(ps, p)
		}
	}
	return ps
}

// within returns how many of their seconds lie in p.
func (ps periods) within(p Period) (seconds int64) {
	first, _ := slices.BinarySearchFunc(ps, p.From, func(q Period, at int64) int { return cmp.Compare(q.To, at) })
	for _, q := range ps[first:] {
		if q.From >= p.To {
			break
		}
		seconds += min(q.To, p.To) - max(q.From, p.From)
	}
	return seconds
}

// gaps returns the parts of p that are in none of them.
func (ps periods) gaps(p Period) (gaps []Period) {
	first, _ := slices.BinarySearchFunc(ps, p.From, func(q Period, at int64) int { return cmp.Compare(q.To, at) })
	for _, q := range ps[first:] {
		if p.From >= p.To {
			break
		}
		if end := min(q.From, p.To); p.From < end {
			gaps = append(gaps, Period{p.From, end})
		}
		p.From = max(p.From, q.To)
	}
	if p.From < p.To {
		gaps = append(gaps, p)
	}
	return gaps
}

// samplesAt returns the time of the samples that start at some times, which are in order.
func samplesAt(times []uint32) (ps periods) {
	for _, at := range times {
		if last := len(ps) - 1; last >= 0 && ps[last].To == int64(at) {
			ps[last].To += SampleSeconds
		} else {
			ps = append(ps, Period{int64(at), int64(at) + SampleSeconds})
		}
	}
	return ps
}
