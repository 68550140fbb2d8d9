// Package detect finds attacks in the flows of weir.flows, stores them, and runs
// what responds to them. Of several detectors, one is active.
package detect

import (
	"context"
	"log/slog"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/attacklog"
	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/respond"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// detector is what a process keeps from one term to the next.
type detector struct {
	env        *stage.Env
	client     *kgo.Client
	started    time.Time
	sources    processor.Sources // the RIB is nil without a worker in the process
	ownSources bool
	policy     policySource
	plan       atomic.Pointer[detection.Plan]
	senders    *senders
	responder  *respond.Responder
	database   *database
	metrics    *metrics
	retrier    *retry.Retrier
}

// Start returns the stage's Starter. If a worker of the same process has filled in
// its sources by then, the detector uses them.
func Start(shared *processor.Sources) stage.Starter {
	return func(ctx context.Context, env *stage.Env) (_ stage.Runner, err error) {
		d := &detector{env: env, started: time.Now(), sources: *shared, retrier: retry.Logging(env.Log, "detect attacks")}
		if d.client, err = env.Kafka.NewClient(ctx); err != nil {
			return nil, err
		}
		if err := d.open(ctx); err != nil {
			d.client.Close()
			return nil, err
		}
		return d, nil
	}
}

func (d *detector) open(ctx context.Context) (err error) {
	env := d.env
	if !env.Runs.Worker && !env.Runs.Broker {
		// Its heap is mostly tables of numbers, which cost little to mark, and garbage would double them.
		debug.SetGCPercent(50)
	}
	if err := env.Kafka.EnsureCoreTopics(ctx, d.client, env.Config); err != nil {
		return err
	}
	if err := d.topic(schemas.TopicAttacks).Create(ctx); err != nil {
		return err
	}
	d.database = &database{env: env}
	if d.responder, err = respond.New(env.Live, env.Telemetry, env.Kafka, d.database.open); err != nil {
		return err
	}
	if d.ownSources = d.sources.Metadata == nil; d.ownSources {
		if d.sources.Metadata, err = metadata.Following(ctx, env.Live, env.Kafka, env.Telemetry); err != nil {
			return err
		}
	}
	d.refreshPlan()
	d.metrics, d.senders = newMetrics(d), newSenders(env)
	env.Status.Add(d.report)
	return nil
}

func (d *detector) topic(name string) statelog.Topic {
	return statelog.Topic{Kafka: d.env.Kafka, Client: d.client, Log: d.env.Log, Name: name}
}

// Run stands by, and detects while this process has the one partition of weir.attacks.
func (d *detector) Run(ctx context.Context) error {
	defer d.client.Close()
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if d.ownSources {
		background.Go(func() { d.sources.Metadata.Follow(ctx) })
	}
	background.Go(func() {
		for retry.Sleep(ctx, time.Second) {
			d.refreshPlan()
		}
	})
	return group.Run(ctx, d.env.Kafka, d.env.Log, group.Group{
		Name: d.env.Config.Detect.Group, Topic: schemas.TopicAttacks, Session: d.env.Config.Worker.SessionTimeout,
		Level: slog.LevelDebug, Work: d.runTerm,
	})
}

// runTerm works as the active detector. Once a.Finishing ends, it has until ctx ends to store its position.
func (d *detector) runTerm(ctx context.Context, a group.Assignment) {
	t := respond.Term{
		Attacks:  attacklog.NewReader(d.topic(schemas.TopicAttacks)),
		Confirm:  func(ctx context.Context) error { return a.Write(ctx, group.Commit{}) },
		Protects: func(p netip.Prefix) bool { return d.plan.Load().Protects(p) },
	}
	d.metrics.attacks.Store(t.Attacks)
	defer d.metrics.attacks.Store(nil)
	defer d.retrier.Moved()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { t.Attacks.Follow(a.Finishing) })

	// The responder starts once the reader has all that earlier terms stored.
	startResponder := sync.OnceFunc(func() {
		running.Go(func() {
			_ = retry.Logging(d.env.Log, "respond to attacks").Do(a.Finishing, func() error {
				defer d.database.close()
				return d.responder.Run(a.Finishing, t)
			})
		})
	})
	_ = d.retrier.Do(a.Finishing, func() error { // it ends only with the term
		if err := t.Confirm(a.Finishing); err != nil {
			return err
		}
		log, err := t.Attacks.Claim(a.Finishing)
		if err != nil {
			return err
		}
		startResponder()
		w := &watch{detector: d, log: log, confirm: t.Confirm}
		return w.run(a.Finishing, ctx)
	})
}
