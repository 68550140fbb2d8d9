package worker

import "time"

const (
	// trickleRecords is how many records make a fetch worth its cost.
	trickleRecords              = 200
	shortestPause, longestPause = 20 * time.Millisecond, time.Second
	// pauseMargin leaves time to fetch what came during a pause, before the batch is due.
	pauseMargin = 100 * time.Millisecond
)

// trickle spaces the fetches of a partition whose records come a few at a time. After each
// fetch the worker asks Kafka where weir.bmp ends, which costs far more than a few flows.
//
// The client fetches ahead, so the first poll after a pause returns only the record
// that came first. The second has the rest, and shows the rate.
type trickle struct {
	length time.Duration
	paused bool // before the last poll
	due    bool
}

// polled notes a poll's records, and whether the partition had more at that time.
func (t *trickle) polled(records int, more bool) {
	switch t.due = false; {
	case more || records >= trickleRecords:
		t.length = 0
	case !t.paused && records > 0:
		t.length, t.due = min(max(2*t.length, shortestPause), longestPause), true
	}
	t.paused = false
}

// pause returns how long to wait before the next poll, if the batch is due after that time.
func (t *trickle) pause(left time.Duration) time.Duration {
	if t.paused = t.due && left > pauseMargin; !t.paused {
		return 0
	}
	return min(t.length, left-pauseMargin)
}
