package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// takePart keeps the worker in its group, as the registry directs, until ctx ends.
func (w *worker) takePart(ctx context.Context) error {
	for ctx.Err() == nil {
		membership, changed := w.env.Member.State()
		if membership.Paused == "" {
			if err := w.session(ctx, membership, changed); err != nil {
				return err
			}
			continue
		}
		w.env.Log.Info("taking no partitions", "reason", membership.Paused)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil
}

// session is one stay in the group, under one identity.
//
// The group's client only holds the membership and commits. Each partition
// fetches through a client of its own, so one that waits holds up no other.
func (w *worker) session(ctx context.Context, m stage.Membership, changed <-chan struct{}) error {
	conf := &w.env.Config.Worker
	watcher := &groupWatcher{env: w.env, fenced: make(chan struct{}, 1), logLimit: stage.Occasionally()}
	var tenure kafka.Tenure
	opts := append(kafka.InGroup(conf.Group, max(conf.SessionTimeout, m.Patience)),
		kgo.WithHooks(watcher),
		kgo.OnPartitionsAssigned(func(_ context.Context, group *kgo.Client, assigned map[string][]int32) {
			numbers := assigned[schemas.TopicFlows]
			tenure.Renew(group, func() {
				kept := w.ownedNumbers()
				w.release(kept, 0)
				numbers = append(kept, numbers...)
			})
			w.take(context.WithoutCancel(ctx), group, &tenure, numbers)
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			w.release(revoked[schemas.TopicFlows], kafka.Handover)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			w.release(lost[schemas.TopicFlows], 0)
		}),
	)
	if m.Slot != "" {
		opts = append(opts, kgo.InstanceID(m.Slot))
	}
	group, err := kafka.NewLazyClient(w.env, opts...)
	if err != nil {
		return err
	}
	group.PauseFetchTopics(schemas.TopicFlows)
	group.AddConsumeTopics(schemas.TopicFlows)

	// A static member keeps its partitions across a restart, unless its broker stops with it.
	leave := w.env.Role == "up" && w.env.Config.Kafka.Embedded()
	select {
	case <-ctx.Done():
	case <-changed:
		leave = true
	case <-watcher.fenced:
		leave = false
		err = fmt.Errorf("another worker has taken slot %s in group %s", m.Slot, conf.Group)
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*kafka.Handover)
	defer cancel()
	_ = group.LeaveGroupContext(closing) // it revokes first; if Kafka misses the leave, the session times out
	group.Close()
	w.release(w.ownedNumbers(), 0)
	if leave && m.Slot != "" {
		if _, err := kadm.NewClient(w.admin).LeaveGroup(closing, kadm.LeaveGroup(conf.Group).InstanceIDs(m.Slot)); err != nil {
			w.env.Log.Warn("could not leave the group; the partitions move when the session times out", "error", err)
		}
	}
	return err
}

// take starts a goroutine for each partition. Only release stops it.
func (w *worker) take(ctx context.Context, group *kgo.Client, tenure *kafka.Tenure, numbers []int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range numbers {
		if w.owned[n] == nil {
			w.owned[n] = startPartition(ctx, w, kafka.Marks{
				Client: group, Tenure: tenure, Group: w.env.Config.Worker.Group, Topic: schemas.TopicFlows, Partition: n,
			})
		}
	}
	w.metrics.partitions.Set(float64(len(w.owned)))
	if len(numbers) > 0 {
		w.env.Log.Info("took partitions", "partitions", numbers)
	}
}

// release stops partitions and waits for them. Each has the grace time to store
// and acknowledge what it holds.
func (w *worker) release(numbers []int32, grace time.Duration) {
	var stopping []*partition
	w.mu.Lock()
	for _, n := range numbers {
		if p := w.owned[n]; p != nil {
			stopping = append(stopping, p)
			delete(w.owned, n)
		}
	}
	w.metrics.partitions.Set(float64(len(w.owned)))
	w.mu.Unlock()

	for _, p := range stopping {
		p.finish()
		defer time.AfterFunc(grace, p.abort).Stop()
	}
	for _, p := range stopping {
		<-p.done
		w.metrics.forget(p.number)
	}
	if len(stopping) > 0 {
		w.env.Log.Info("gave up partitions", "partitions", numbers)
	}
}

func (w *worker) ownedNumbers() []int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.owned))
}

// groupWatcher hears of the errors that end a stay in the group.
type groupWatcher struct {
	env      *stage.Env
	fenced   chan struct{}
	logLimit *rate.Sometimes
}

// OnGroupManageError implements kgo.HookGroupManageError. The client rejoins by
// itself, which is wrong only if another process now holds its slot.
func (g *groupWatcher) OnGroupManageError(err error) {
	switch {
	case errors.Is(err, kerr.FencedInstanceID):
		select {
		case g.fenced <- struct{}{}:
		default:
		}
	case !errors.Is(err, context.Canceled):
		g.logLimit.Do(func() { g.env.Log.Warn("out of the workers' group; joining again", "error", err) })
	}
}
