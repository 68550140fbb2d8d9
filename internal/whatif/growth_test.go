package whatif

import (
	"math"
	"testing"
)

func TestFitIgnoresAnOutlier(t *testing.T) {
	var peaks []Peak
	for day := -20.0; day < 0; day++ {
		peaks = append(peaks, Peak{day, 100 + 2*day})
	}
	peaks[18].Rate = 5000
	trend, fits := Fit(peaks)
	if !fits || trend != (Trend{100, 2}) || trend.DaysUntil(160) != 30 || trend.DaysUntil(90) != 0 {
		t.Errorf("the trend is %+v", trend)
	}
	if _, fits := Fit(peaks[:LeastDays-1]); fits || !math.IsInf(Trend{100, -1}.DaysUntil(160), 1) {
		t.Error("too few days give a trend, or a falling one a date")
	}
}
