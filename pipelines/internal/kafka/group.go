package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Handover is how long a group's member may take to give a partition up.
const Handover = 4 * time.Second

// InGroup makes a client a member of a consumer group that commits only by hand.
//
// The rebalance time-out is short because it is also how long a group can hang
// when its leader dies in mid-rebalance, and how long that delays a clean stop.
func InGroup(name string, session time.Duration) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(name),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(min(time.Second, session/4)),
		kgo.RebalanceTimeout(2 * Handover),
	}
}
