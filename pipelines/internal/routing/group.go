package routing

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// sharing deals the partitions of weir.bmp out among processes, through a
// consumer group that fetches nothing. Each job reads for itself.
type sharing struct {
	work func(ctx context.Context, group *kgo.Client, partition int32)

	mu   sync.Mutex
	jobs map[int32]func() // each stops its job and waits for it
}

// share runs work for each partition that the group gives this process, with a
// context that ends when it is taken away. It returns when ctx ends.
func share(ctx context.Context, env *stage.Env, name string, work func(context.Context, *kgo.Client, int32)) error {
	s := &sharing{work: work, jobs: map[int32]func(){}}
	client, err := kafka.NewLazyClient(env, append(kafka.InGroup(groupName(env, name), env.Config.Worker.SessionTimeout),
		kgo.ConsumeTopics(schemas.TopicBMP),
		kgo.OnPartitionsAssigned(func(_ context.Context, group *kgo.Client, given map[string][]int32) {
			group.PauseFetchTopics(schemas.TopicBMP)
			s.start(ctx, group, given[schemas.TopicBMP])
		}),
		kgo.OnPartitionsRevoked(s.stop),
		kgo.OnPartitionsLost(s.stop),
	)...)
	if err != nil {
		return err
	}
	defer client.Close()
	limit := stage.Occasionally()
	for {
		err := client.PollFetches(ctx).Err()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			limit.Do(func() { env.Log.Warn("trouble in a consumer group of weir.bmp", "group", name, "error", err) })
		}
	}
}

func (s *sharing) start(ctx context.Context, group *kgo.Client, partitions []int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, partition := range partitions {
		ctx, cancel := context.WithCancel(ctx)
		var job sync.WaitGroup
		job.Go(func() { s.work(ctx, group, partition) })
		s.jobs[partition] = func() { cancel(); job.Wait() }
	}
}

func (s *sharing) stop(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, partition := range taken[schemas.TopicBMP] {
		if stop := s.jobs[partition]; stop != nil {
			stop()
			delete(s.jobs, partition)
		}
	}
}

func groupName(env *stage.Env, name string) string { return env.Config.Worker.Group + "." + name }
