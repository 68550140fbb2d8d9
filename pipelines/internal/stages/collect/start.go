package collect

import (
	"context"
	"runtime"

	"github.com/weirflow/weir/pipelines/internal/stage"
)

// Start binds the listeners and connects to Kafka. If a collector of the same
// site and Kafka has the ports, this one takes them over, and that one stops.
// Until then it reads nothing, so a start that fails loses nothing.
func Start(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	c := newCollector(env)
	err := c.open(ctx)
	if err == nil {
		err = c.ensureTopics(ctx)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	predecessorFinished := env.Sockets.TakeOver()
	offer, err := env.Sockets.Offer()
	if err != nil && runtime.GOOS == "linux" {
		env.Log.Warn("no new collector will be able to take over from this one", "error", err)
	}
	return stage.RunFunc(func(ctx context.Context) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		go func() {
			predecessorFinished(ctx) // so that each exporter's datagrams reach Kafka in order
			c.gate.open()
		}()
		if offer == nil {
			return c.run(ctx, func() {})
		}
		defer offer.Close()
		decided := make(chan struct{})
		go func() {
			defer close(decided)
			if offer.Wait(ctx) {
				env.Log.Info("a new collector has taken the ports over; stopping")
				stop()
			}
		}()
		return c.run(ctx, func() {
			stop() // also if a socket has failed
			<-decided
			offer.Release()
		})
	}), nil
}

// StartAroundKafka is the collector of a process that first has to start its
// broker. Listen binds the ports and fills the buffer. Connect follows the
// broker, so that it stops first, and drains the collector while the broker lives.
func StartAroundKafka() (listen, connect stage.Starter) {
	var c *collector
	stopping, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	listen = func(ctx context.Context, env *stage.Env) (stage.Runner, error) {
		c = newCollector(env)
		if err := c.open(ctx); err != nil {
			c.close()
			return nil, err
		}
		return stage.RunFunc(func(ctx context.Context) error {
			defer close(stopped)
			defer context.AfterFunc(ctx, stop)()
			return c.run(stopping, func() {})
		}), nil
	}
	connect = func(ctx context.Context, _ *stage.Env) (stage.Runner, error) {
		if err := c.ensureTopics(ctx); err != nil {
			return nil, err
		}
		c.gate.open()
		return stage.RunFunc(func(ctx context.Context) error {
			<-ctx.Done()
			stop()
			<-stopped
			return nil
		}), nil
	}
	return listen, connect
}

func (c *collector) ensureTopics(ctx context.Context) error {
	client, err := c.env.Kafka.NewClient(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := c.env.Kafka.EnsureCoreTopics(ctx, client, c.env.Config); err != nil {
		return err
	}
	c.hasTopics.Store(true)
	return nil
}
