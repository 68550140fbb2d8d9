package spread

import (
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

func TestWeightBoundsABatchsPieces(t *testing.T) {
	start := schemas.At(time.Unix(1e9, 0))
	for _, tc := range []struct {
		start, end schemas.Timestamp
		want       int
	}{
		{start, start, 300},
		{start, start.Add(time.Minute), 300},
		{start, start.Add(time.Hour), 9150},
		{start, start.Add(24 * time.Hour), 9150},
		{start, start.Add(-time.Hour), 300},
		{0, start, 300},
	} {
		if got := Weight(slices.Repeat([]schemas.Flow{{FlowStart: tc.start, FlowEnd: tc.end}}, 300)); got != tc.want {
			t.Errorf("300 flows of %v weigh %d, want %d", tc.end.Sub(tc.start), got, tc.want)
		}
	}
}
