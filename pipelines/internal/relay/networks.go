package relay

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// NetworksStore is the store whose entries name networks for enrichment.
const NetworksStore = "networks"

// networksTopic is this site's copy of that store. Workers read it, not the
// mesh, so they have the networks while the master is unreachable, even after
// a restart.
const networksTopic = "weir.networks"

func (r *relay) mirrorNetworks(ctx context.Context) (err error) {
	store := r.masters[NetworksStore]
	if store == nil {
		if store, err = r.node.Clone(NetworksStore); err != nil {
			return err
		}
		defer store.Close()
	}
	return r.persist(ctx, "this site's copy of the networks store", func(working func()) error {
		var log *storeLog
		return store.Watch(ctx, func(changes []overlay.Change) error {
			if log == nil { // these are the whole store
				log = r.newLog(networksTopic)
				if _, err := log.Load(ctx); err != nil {
					return err
				}
				changes = log.difference(changes)
			}
			err := log.Save(ctx, changes)
			if err == nil {
				working()
			}
			return err
		})
	})
}

func (c contents) texts() map[string]string {
	texts := make(map[string]string, len(c))
	for key, change := range c {
		if text, isText := change.Value.Any().(string); isText {
			texts[key] = text
		}
	}
	return texts
}

// ReadNetworks returns this site's copy of the networks store, by prefix. It is
// empty if the site has none.
func ReadNetworks(ctx context.Context, env *stage.Env) (map[string]string, error) {
	client, err := kafka.NewClient(ctx, env)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if _, err := kafka.Describe(ctx, client, networksTopic); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return map[string]string{}, nil
	}
	c, _, err := readStore(ctx, env, client, networksTopic)
	return c.texts(), err
}

// FollowNetworks calls update with the whole of this site's copy, once there is
// one and after each change. It outlasts failures, and returns when ctx ends.
func FollowNetworks(ctx context.Context, env *stage.Env, update func(map[string]string)) error {
	client, err := kafka.NewLazyClient(env)
	if err != nil {
		return err
	}
	defer client.Close()
	warn := stage.Occasionally()
	for {
		_, err := kafka.Describe(ctx, client, networksTopic)
		if err == nil {
			err = followNetworks(ctx, env, client, update)
		}
		if ctx.Err() == nil && !errors.Is(err, kerr.UnknownTopicOrPartition) && !errors.Is(err, kerr.OffsetOutOfRange) {
			warn.Do(func() { env.Log.Warn("cannot read the networks store; the last copy stays in use", "reason", err) })
		}
		if !stage.Sleep(ctx, time.Second) {
			return nil
		}
	}
}

func followNetworks(ctx context.Context, env *stage.Env, client *kgo.Client, update func(map[string]string)) error {
	c, span, err := readStore(ctx, env, client, networksTopic)
	if err != nil {
		return err
	}
	reader, err := kafka.NewLazyClient(env, kafka.From(networksTopic, 0, span.End))
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		update(c.texts())
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if err := c.read(record); err != nil {
				return err
			}
		}
	}
}
