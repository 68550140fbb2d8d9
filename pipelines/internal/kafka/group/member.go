// Package group divides the partitions of a topic among processes, and runs a
// goroutine for each.
//
// The consumer group's client only holds the membership and commits. Each
// goroutine fetches through a client of its own, so one that waits holds up no other.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	// handover is how long a member may take to give a partition up.
	handover = 4 * time.Second
	// RebalanceTimeout is short because it is also how long a group can hang when
	// its leader dies in mid-rebalance, and how long that delays a clean stop.
	RebalanceTimeout = 2 * handover
)

// Group says what to join, and what to do with each partition.
type Group struct {
	Name, Topic string
	Session     time.Duration // the silence after which Kafka drops a member
	Slot        string        // a static identity, or empty
	Level       slog.Level    // of the log lines about partitions taken and given up

	// Work owns a partition. Once a.Finishing ends, it should store what it
	// holds and return. Once ctx ends, it must return at once.
	Work func(ctx context.Context, a Assignment)
}

// Assignment is a partition that the group has given to this member.
type Assignment struct {
	Offsets
	// Finishing ends when the partition is to be handed over.
	Finishing context.Context
}

// Member is a process's membership of a group, from Join until Close.
type Member struct {
	log      *slog.Logger
	group    Group
	client   *kgo.Client
	fence    GenerationFence
	failed   chan error
	logLimit *rate.Sometimes

	mu   sync.Mutex
	jobs map[int32]*job
}

type job struct {
	finish, abort context.CancelFunc
	done          chan struct{}
}

// Join starts to take partitions, until Close.
func Join(cluster kafka.Cluster, log *slog.Logger, g Group) (m *Member, err error) {
	m = &Member{log: log, group: g, failed: make(chan error, 1), logLimit: retry.Occasionally(), jobs: map[int32]*job{}}
	opts := []kgo.Opt{
		kgo.ConsumerGroup(g.Name),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(g.Session),
		kgo.HeartbeatInterval(min(time.Second, g.Session/4)),
		kgo.RebalanceTimeout(RebalanceTimeout),
		kgo.WithHooks(m),
		kgo.OnPartitionsAssigned(func(_ context.Context, client *kgo.Client, assigned map[string][]int32) {
			var kept []int32
			m.fence.Renew(client, func() {
				kept = m.owned()
				m.release(kept, 0)
			})
			m.take(client, append(kept, assigned[g.Topic]...))
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			m.release(revoked[g.Topic], handover)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			m.release(lost[g.Topic], 0)
		}),
	}
	if g.Slot != "" {
		opts = append(opts, kgo.InstanceID(g.Slot))
	}
	if m.client, err = cluster.NewLazyClient(opts...); err != nil {
		return nil, err
	}
	m.client.PauseFetchTopics(g.Topic)
	m.client.AddConsumeTopics(g.Topic)
	return m, nil
}

// Run is a member with no slot, until ctx ends or it fails.
func Run(ctx context.Context, cluster kafka.Cluster, log *slog.Logger, g Group) error {
	m, err := Join(cluster, log, g)
	if err != nil {
		return err
	}
	defer m.Close()
	select {
	case <-ctx.Done():
		return nil
	case err := <-m.failed:
		return err
	}
}

// Failed delivers an error that joining again would not cure.
func (m *Member) Failed() <-chan error { return m.failed }

// Close hands the partitions over and waits for their goroutines. A member with
// a slot stays in the group, so that its partitions wait for a restart.
func (m *Member) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), RebalanceTimeout)
	defer cancel()
	_ = m.client.LeaveGroupContext(ctx) // it revokes first; if Kafka misses the leave, the session times out
	m.client.Close()
	m.release(m.owned(), 0)
}

// take starts a goroutine for each partition. Only release stops it.
func (m *Member) take(client *kgo.Client, partitions []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range partitions {
		if m.jobs[n] != nil {
			continue
		}
		ctx, abort := context.WithCancel(context.Background())
		finishing, finish := context.WithCancel(ctx)
		j := &job{finish, abort, make(chan struct{})}
		m.jobs[n] = j
		offsets := Offsets{Client: client, Fence: &m.fence, Group: m.group.Name, Topic: m.group.Topic, Partition: n}
		go func() {
			defer close(j.done)
			defer abort()
			m.group.Work(ctx, Assignment{offsets, finishing})
		}()
	}
	m.note("took partitions", partitions)
}

// release stops partitions and waits for them. Each has the grace time to store
// and acknowledge what it holds.
func (m *Member) release(partitions []int32, grace time.Duration) {
	stopping := map[int32]*job{}
	m.mu.Lock()
	for _, n := range partitions {
		if j := m.jobs[n]; j != nil {
			stopping[n] = j
			delete(m.jobs, n)
		}
	}
	m.mu.Unlock()

	for _, j := range stopping {
		j.finish()
		defer time.AfterFunc(grace, j.abort).Stop()
	}
	for _, j := range stopping {
		<-j.done
	}
	m.note("gave up partitions", slices.Sorted(maps.Keys(stopping)))
}

func (m *Member) note(what string, partitions []int32) {
	if len(partitions) > 0 {
		m.log.Log(context.Background(), m.group.Level, what, "group", m.group.Name, "partitions", partitions)
	}
}

func (m *Member) owned() []int32 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.jobs))
}

// OnGroupManageError implements kgo.HookGroupManageError. The client rejoins by
// itself, which is wrong only if another process now holds its slot, or the
// broker refuses its settings.
func (m *Member) OnGroupManageError(err error) {
	switch {
	case errors.Is(err, kerr.FencedInstanceID):
		m.fail(fmt.Errorf("another worker has taken slot %s in group %s", m.group.Slot, m.group.Name))
	case errors.Is(err, kerr.InvalidSessionTimeout):
		m.fail(fmt.Errorf("worker.session_timeout: Kafka refuses a session of %v in group %s. Set it between the brokers' "+
			"group.min.session.timeout.ms (6s unless changed) and group.max.session.timeout.ms", m.group.Session, m.group.Name))
	case !errors.Is(err, context.Canceled):
		m.logLimit.Do(func() {
			m.log.Warn("lost the membership of a consumer group; joining again", "group", m.group.Name, "error", kafka.Denied(err, "Read", m.group.Name))
		})
	}
}

func (m *Member) fail(err error) {
	select {
	case m.failed <- err:
	default:
	}
}
