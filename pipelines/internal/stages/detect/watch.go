package detect

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/pipelines/internal/attacklog"
	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	tickInterval = 100 * time.Millisecond
	saveInterval = 10 * time.Second
	// freshFor is how long after a collector has received a flow it counts as real time.
	freshFor = 15 * time.Second
	// An older datagram than this goes to an engine whose clock is in the past.
	liveFor = 45 * time.Second
	// A detector starts this far back at most, and leaves the rest to the backlog.
	rewind = 30 * time.Second
)

// watch reads flows as they come, until it fails or its term ends.
type watch struct {
	*detector
	log     *attacklog.Writer
	confirm func(context.Context) error

	state       *statelog.Table
	position    position
	decoders    []*processor.Processor // by partition
	plan        *detection.Plan
	engine      *detection.Engine
	counted     detection.Stats
	past        *past
	writers     map[string]*detection.Engine // of the attacks under way, by id
	saved       time.Time
	memorySaved time.Time
}

// run stores its position once ctx has ended, unless grace has too.
func (w *watch) run(ctx, grace context.Context) error {
	w.writers = map[string]*detection.Engine{}
	if err := w.awaitNetworks(ctx); err != nil {
		return err
	}
	memory, err := w.load(ctx)
	if err != nil {
		return err
	}
	if w.decoders, err = w.restoreDecoders(ctx, w.position.Next); err != nil {
		return err
	}
	offsets := map[int32]kgo.Offset{}
	for partition, next := range w.position.Next {
		offsets[int32(partition)] = kgo.NoResetOffset().At(next)
	}
	consumer, err := w.env.Kafka.NewLazyClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{schemas.TopicFlows: offsets}),
		kgo.FetchMaxBytes(4<<20), kgo.FetchMaxPartitionBytes(1<<20))
	if err != nil {
		return err
	}
	defer consumer.Close()
	w.resume(detection.DefaultSeries)
	w.engine.Recall(memory)
	w.past = &past{detector: w.detector, memory: w.engine.Memory}

	var background sync.WaitGroup
	defer background.Wait()
	reading, stop := context.WithCancel(ctx)
	defer stop()
	backlog, spans := make(chan finding, 64), slices.Clone(w.position.Backlog)
	background.Go(func() { w.readBacklog(reading, spans, memory, backlog) })

	w.env.Log.Info("this is the active detector")
	w.memorySaved = time.Now()
	if err = w.follow(ctx, grace, consumer, backlog); ctx.Err() != nil && errors.Is(err, context.Canceled) {
		w.memorySaved = time.Time{}
		err = errors.Join(w.publish(grace, w.past.finish()), w.save(grace))
	}
	return err
}

// awaitNetworks reads no flows while nothing is protected.
func (w *watch) awaitNetworks(ctx context.Context) error {
	if len(w.detector.plan.Load().Networks()) > 0 {
		return nil
	}
	w.resume(1)
	if err := w.publish(ctx, findings(w.engine, w.engine.Finish())); err != nil {
		return err
	}
	for w.retrier.Moved(); len(w.detector.plan.Load().Networks()) == 0; {
		if !retry.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
	return nil
}

// resume starts the engine, with the attacks that were under way.
func (w *watch) resume(series int) {
	w.plan = w.detector.plan.Load()
	w.engine = w.newEngine(w.plan, series, false, time.Now())
	for id, a := range w.log.Attacks() {
		if a.State == attack.Active {
			w.engine.Resume(a)
			w.writers[id] = w.engine
		}
	}
}

// follow stores under grace, so that a clean stop never leaves a write in doubt.
func (w *watch) follow(ctx, grace context.Context, consumer *kgo.Client, backlog <-chan finding) error {
	for ctx.Err() == nil {
		behind, err := w.read(ctx, consumer)
		if err != nil {
			return err
		}
		if plan := w.detector.plan.Load(); plan != w.plan {
			w.plan = plan
			w.engine.SetPlan(plan)
		}
		now := time.Now()
		found := append(findings(w.engine, w.engine.Tick(now, behind)), w.past.take(now)...)
		backlogDone := false
		for n := len(backlog); n > 0; n-- {
			if f := <-backlog; f.Attack != nil {
				found = append(found, f)
			} else {
				backlogDone = true
			}
		}
		if err := w.publish(grace, found); err != nil {
			return err
		}
		if backlogDone {
			w.position.Backlog = nil
		}
		w.count()
		// What belongs to an attack that has ended must not be read again.
		ended := slices.ContainsFunc(found, func(f finding) bool { return f.State == attack.Ended && f.by == w.engine })
		if ended || now.Sub(w.saved) >= saveInterval {
			if err := w.save(grace); err != nil {
				return err
			}
			w.retrier.Moved()
		}
	}
	return ctx.Err()
}

// read takes records for one tick. It reports whether the newest flows are old.
func (w *watch) read(ctx context.Context, consumer *kgo.Client) (behind bool, err error) {
	tick, cancel := context.WithTimeout(ctx, tickInterval)
	defer cancel()
	var newest schemas.Timestamp
	for tick.Err() == nil {
		fetches := consumer.PollRecords(tick, 1000)
		if err := kafka.FetchErr(fetches); err != nil && tick.Err() == nil {
			return false, err
		}
		now := time.Now()
		w.engine.Advance(now)
		w.engine.FreshAfter(now.Add(-min(freshFor, now.Sub(w.started))))
		oldest := schemas.At(now.Add(-liveFor))
		for r := range fetches.RecordsAll() {
			w.position.Next[r.Partition] = r.Offset + 1
			d, flows := w.decoders[r.Partition].Bare(r)
			if len(flows) == 0 {
				continue
			}
			if d.Imported() || d.Time < oldest || !w.senders.trusts(d.Source.Addr()) {
				w.past.addUnsorted(d, flows, now)
			} else {
				w.engine.Add(flows)
			}
			if !d.Imported() {
				newest = max(newest, d.Time)
			}
		}
	}
	return w.metrics.noteLag(newest) > freshFor, nil
}

func (w *watch) count() {
	stats := w.engine.Stats()
	w.metrics.flows.Add(float64(stats.Flows - w.counted.Flows))
	w.metrics.untracked.Add(stats.Untracked - w.counted.Untracked)
	w.metrics.unrecorded.Add(stats.Unrecorded - w.counted.Unrecorded)
	w.metrics.targets.Set(float64(stats.Targets))
	w.counted = stats
}
