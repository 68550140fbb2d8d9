package schemas

import (
	"testing"
	"time"
)

// The views sum by minute, a replay rebuilds by hour, and a partition must hold whole buckets.
func TestRollupBucketsAndPartitionsAreValid(t *testing.T) {
	var finer time.Duration
	for _, r := range Rollups() {
		if r.Bucket <= finer || r.Bucket%time.Minute != 0 || time.Hour%r.Bucket != 0 {
			t.Errorf("%s: the bucket must be whole minutes that divide an hour, and longer than the one before", r.Name)
		}
		if r.Partition != day && r.Partition != 7*day {
			t.Errorf("%s: a partition must be a day or a week", r.Name)
		}
		finer = r.Bucket
	}
}
