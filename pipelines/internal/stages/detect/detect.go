// Package detect finds attacks in the flows of weir.flows, stores them, and runs
// what responds to them. Of several detectors, one is active.
package detect

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/attacklog"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// detector is what a process keeps from one term to the next.
type detector struct {
	env        *stage.Env
	client     *kgo.Client
	responders []responder
}

// Start connects to Kafka, and creates the topics that are missing.
func Start(ctx context.Context, env *stage.Env) (_ stage.Runner, err error) {
	d := &detector{env: env}
	if d.client, err = env.Kafka.NewClient(ctx); err != nil {
		return nil, err
	}
	if err = d.topic(schemas.TopicAttacks).Create(ctx); err == nil {
		d.responders, err = newResponders(ctx, env)
	}
	if err != nil {
		d.client.Close()
		return nil, err
	}
	return d, nil
}

func (d *detector) topic(name string) statelog.Topic {
	return statelog.Topic{Kafka: d.env.Kafka, Client: d.client, Log: d.env.Log, Name: name}
}

// Run stands by, and detects while this process has the one partition of weir.attacks.
func (d *detector) Run(ctx context.Context) error {
	defer d.client.Close()
	return group.Run(ctx, d.env.Kafka, d.env.Log, group.Group{
		Name: d.env.Config.Detect.Group, Topic: schemas.TopicAttacks, Session: d.env.Config.Worker.SessionTimeout,
		Level: slog.LevelDebug, Work: func(_ context.Context, a group.Assignment) {
			_ = retry.Logging(d.env.Log, "detect attacks").Do(a.Finishing, func() error { return d.lead(a.Finishing, a) })
		},
	})
}

func (d *detector) lead(ctx context.Context, a group.Assignment) error {
	t := term{
		Attacks: attacklog.NewReader(d.topic(schemas.TopicAttacks)),
		Confirm: func(ctx context.Context) error { return a.Write(ctx, group.Commit{}) },
		Protects: func(p netip.Prefix) bool {
			return slices.ContainsFunc(d.env.Config.Detect.Networks, func(n config.Subnet) bool { return n.Bits() <= p.Bits() && n.Contains(p.Addr()) })
		},
	}
	if err := t.Attacks.CatchUp(ctx); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	for _, respond := range d.responders {
		running.Go(func() {
			_ = retry.Logging(d.env.Log, "respond to attacks").Do(ctx, func() error { return respond(ctx, t) })
		})
	}
	t.Attacks.Follow(ctx)
	return nil
}
