package worker

import (
	"testing"
	"time"
)

// playBatch polls a partition that gets a record at even intervals, as the client does: a
// poll returns the fetch that began at the poll before. It returns the polls that one batch
// takes, its longest pause, and how many records that came in time it leaves behind.
func playBatch(gap, linger time.Duration) (polls int, longest time.Duration, left int) {
	var t trickle
	var now time.Duration
	taken := 0
	for {
		answered := max(now, time.Duration(taken+1)*gap)
		pause := t.pause(linger - now)
		if now, longest = max(now+pause, answered), max(longest, pause); now > linger {
			return polls, longest, int(linger/gap) - taken
		}
		t.polled(int(answered/gap)-taken, false)
		taken, polls = int(answered/gap), polls+1
	}
}

func TestTrickleFetchesSeldomAndLeavesNothingForTheNextBatch(t *testing.T) {
	polls, longest, left := playBatch(50*time.Millisecond, 8*time.Second)
	if polls > 32 || longest > longestPause || left != 0 {
		t.Errorf("160 records took %d polls with pauses of up to %v, and %d were left", polls, longest, left)
	}
}

func TestTricklePausesOnlyBrieflyOnABusyPartition(t *testing.T) {
	if _, longest, left := playBatch(50*time.Microsecond, time.Second); longest > shortestPause || left != 0 {
		t.Errorf("20,000 records a second met a pause of %v, and %d were left", longest, left)
	}
}

func TestTrickleNeverPausesInABacklog(t *testing.T) {
	var tr trickle
	tr.polled(1, false)
	if tr.polled(1, true); tr.pause(time.Minute) != 0 {
		t.Error("it pauses while Kafka has more")
	}
}
