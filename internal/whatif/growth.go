package whatif

import (
	"math"
	"slices"
)

// LeastDays is the history that a trend needs: less than a week shows the week's own shape.
const LeastDays = 7

// Trend is a straight line through a link's daily peaks.
type Trend struct {
	Now    float64 // its value on day 0
	PerDay float64
}

// Peak is the busiest time of a day. Days count from today, so they are negative.
type Peak struct{ Day, Rate float64 }

// Fit returns the Theil-Sen line through the peaks, which a few days with an attack
// or an outage do not bend. It reports false if there are too few.
func Fit(peaks []Peak) (Trend, bool) {
	if len(peaks) < LeastDays {
		return Trend{}, false
	}
	var slopes, levels []float64
	for i, a := range peaks {
		for _, b := range peaks[:i] {
			slopes = append(slopes, (a.Rate-b.Rate)/(a.Day-b.Day))
		}
	}
	t := Trend{PerDay: median(slopes)}
	for _, p := range peaks {
		levels = append(levels, p.Rate-t.PerDay*p.Day)
	}
	t.Now = median(levels)
	return t, true
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Plus returns the trend with a share of another added.
func (t Trend) Plus(other Trend, share float64) Trend {
	return Trend{t.Now + other.Now*share, t.PerDay + other.PerDay*share}
}

// DaysUntil returns when the trend reaches a rate: 0 if it has, and +Inf if it never will.
func (t Trend) DaysUntil(rate float64) float64 {
	switch {
	case t.Now >= rate:
		return 0
	case t.PerDay <= 0:
		return math.Inf(1)
	}
	return (rate - t.Now) / t.PerDay
}

// Trends returns the trend under the failure of each link that gains traffic: its
// own, and that of each link that it relieves, by the share that it takes.
func (r *Result) Trends(byLink map[int]Trend) map[int]Trend {
	gained := map[int]Trend{}
	for shift, load := range r.Shifts {
		if shift.To >= len(r.Down) || shift.To == shift.From {
			continue
		}
		own, started := gained[shift.To]
		if !started {
			own = byLink[shift.To]
		}
		gained[shift.To] = own.Plus(byLink[shift.From], load.Wire/r.network.Before(shift.From).Wire)
	}
	return gained
}
