package registry

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
)

// evictor removes workers whose lease has ended from their Kafka group.
type evictor struct {
	env   *stage.Env
	admin *kadm.Client
	wake  chan struct{}

	mu    sync.Mutex
	slots map[string]string // to the names of their nodes
}

func newEvictor(env *stage.Env, client *kgo.Client) *evictor {
	return &evictor{env: env, admin: kadm.NewClient(client), wake: make(chan struct{}, 1), slots: map[string]string{}}
}

// expired notes a node for removal. It does not block.
func (e *evictor) expired(n registry.Node) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.slots[n.Slot] = n.Name
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *evictor) run(ctx context.Context) {
	for {
		select {
		case <-e.wake:
		case <-ctx.Done():
			return
		}
		e.mu.Lock()
		slots := e.slots
		e.slots = map[string]string{}
		e.mu.Unlock()
		if err := e.evict(ctx, slots, "its lease ended"); err != nil && ctx.Err() == nil {
			e.env.Log.Warn("could not remove expired workers; their partitions move when their sessions time out", "error", err)
		}
	}
}

// evict gives up after an epoch, since the slots may have new holders by then.
func (e *evictor) evict(ctx context.Context, slots map[string]string, why string) error {
	if len(slots) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, e.env.Config.Registry.Epoch)
	defer cancel()
	leave := kadm.LeaveGroup(e.env.Config.Worker.Group).InstanceIDs(slices.Collect(maps.Keys(slots))...).Reason(why)
	responses, err := e.admin.LeaveGroup(ctx, leave)
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnknownMemberID) {
		return nil
	}
	for slot, r := range responses {
		if r.Err == nil {
			e.env.Log.Info("removed a worker from the group", "node", slots[slot], "slot", slot, "reason", why)
		} else if !errors.Is(r.Err, kerr.UnknownMemberID) { // it has left already
			err = errors.Join(err, r.Err)
		}
	}
	return err
}

// evictDrained takes a drained node's slot out of the group.
func evictDrained(ctx context.Context, env *stage.Env, n registry.Node) {
	client, err := env.Kafka.NewLazyClient()
	if err == nil {
		defer client.Close()
		err = newEvictor(env, client).evict(ctx, map[string]string{n.Slot: n.Name}, "it is drained")
	}
	if err != nil && ctx.Err() == nil {
		env.Log.Warn("could not leave the group; the partitions move when the session times out", "error", err)
	}
}
