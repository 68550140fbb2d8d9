package group

import (
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

var errMissedRebalance = errors.New("this process missed a rebalance, and may no longer own the partition")

// GenerationFence closes a gap in the group's fencing. A broker checks a commit's member
// and generation, but not who owns the partition. A static member that sleeps
// through a rebalance keeps its id, and can rejoin without hearing that another
// has had its partitions meanwhile. Its stale commits would then be accepted.
type GenerationFence struct{ generation atomic.Int32 }

// Renew must be called first in OnPartitionsAssigned. If the member has missed a
// generation, it calls stop, which must end all work on partitions. That work
// must begin again from the committed offsets.
func (f *GenerationFence) Renew(group *kgo.Client, stop func()) {
	_, generation := group.GroupMetadata()
	if !f.covers(generation) {
		stop()
	}
	f.generation.Store(generation)
}

// covers includes the next generation, in which a member hands partitions over.
func (f *GenerationFence) covers(generation int32) bool {
	since := generation - f.generation.Load()
	return since == 0 || since == 1
}
