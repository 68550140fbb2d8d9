package group

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFenceRefusesCommitAfterMissedRebalance(t *testing.T) {
	cluster := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t")))
	defer cluster.Close()
	var fence GenerationFence
	var asleep atomic.Bool
	stopped := make(chan bool, 8) // one value a generation
	client := must(kgo.NewClient(kgo.ConsumerGroup("g"), kgo.DisableAutoCommit(), kgo.SeedBrokers(cluster.ListenAddrs()...),
		kgo.InstanceID("slot"), kgo.ConsumeTopics("t"),
		kgo.OnPartitionsAssigned(func(_ context.Context, group *kgo.Client, _ map[string][]int32) {
			var stop bool
			if !asleep.Load() {
				fence.Renew(group, func() { stop = true })
			}
			stopped <- stop
		})))
	defer client.Close()
	<-stopped
	offsets := Offsets{Client: client, Fence: &fence, Group: "g", Topic: "t"}
	for i, step := range []struct {
		asleep, stop bool
		want         error
	}{
		{},
		{asleep: true}, // as while it hands a partition over
		{asleep: true, want: errMissedRebalance},
		{stop: true},
	} {
		asleep.Store(step.asleep)
		client.ForceRebalance()
		stop := <-stopped
		if err := offsets.Write(t.Context(), Commit{Offset: int64(i)}); stop != step.stop || !errors.Is(err, step.want) {
			t.Errorf("step %d: work stopped: %v, and a commit gives %v", i, stop, err)
		}
	}
}
