package relay

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// NetworksStore is the store whose entries name networks for enrichment.
const NetworksStore = "networks"

const (
	defaultMasterSubject = "the networks store"
	copySubject          = "this site's copy of the networks store"
)

// errSteppedDown makes the empty default master with the lowest id try again after it has
// stepped down. The other master may be an empty default master that has stepped down too.
var errSteppedDown = errors.New("stepped down as the default master")

// mirrorNetworks keeps a copy of the networks store in this site's Kafka. Workers read
// the copy, not the mesh, so they have the networks while the master is
// unreachable, even after a restart.
func (r *relay) mirrorNetworks(ctx context.Context) error {
	if master := r.masters[NetworksStore]; master != nil {
		return r.mirror(ctx, master)
	}
	for r.looksLikeCore() && ctx.Err() == nil {
		err := r.runDefaultMaster(ctx)
		if errors.Is(err, errSteppedDown) {
			retry.Sleep(ctx, time.Second)
			continue
		}
		if err == nil || ctx.Err() != nil {
			r.recovered(defaultMasterSubject)
			break
		}
		r.fail(defaultMasterSubject, err)
		retry.Sleep(ctx, retryPause)
	}
	return r.keepRunning(ctx, copySubject, func(working func()) error {
		// Each try starts a new clone, since the last one may have been emptied by a blank master.
		clone, err := r.node.Clone(NetworksStore)
		if err != nil {
			return err
		}
		defer clone.Close()
		return r.copyNetworks(ctx, clone, working)
	})
}

// looksLikeCore reports whether the settings are those of a core: other relays dial it, and it does
// more than export.
func (r *relay) looksLikeCore() bool {
	c := r.env.Config
	return c.Overlay.Listen != "" && len(c.Overlay.Peers) == 0 && (len(c.Relay.Export) == 0 || len(c.Relay.Import) > 0)
}

// runDefaultMaster makes the core the master of the networks store, so that the store works with no
// setting. While its store is empty, it returns nil as soon as there is another master, so
// that it never replaces real entries.
func (r *relay) runDefaultMaster(ctx context.Context) error {
	copied, err := r.openTable(ctx, schemas.TopicNetworks)
	if err != nil {
		return err
	}
	own, err := r.openTable(ctx, schemas.TopicStorePrefix+NetworksStore)
	if err != nil || len(own.Values) == 0 && len(copied.Values)+len(r.node.Masters(NetworksStore)) > 0 {
		return err
	}
	written, err := r.announceBlank(NetworksStore, own)
	if err != nil {
		return err
	}
	defer written()
	master, err := r.node.Master(ctx, NetworksStore, backend{own, written})
	if err != nil {
		return err
	}
	defer master.Close()
	r.recovered(defaultMasterSubject)
	ctx, stepDown := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() {
		defer stepDown(nil)
		for retry.Sleep(ctx, 100*time.Millisecond) {
			masters := r.node.Masters(NetworksStore)
			if len(masters) < 2 {
				continue
			}
			if keys, _ := master.Keys(ctx); len(keys) == 0 { // it fails only at shutdown
				if masters[0] == r.node.ID() {
					stepDown(errSteppedDown)
				}
				return
			}
		}
	})
	if err := r.mirror(ctx, master); !errors.Is(context.Cause(ctx), errSteppedDown) {
		return err
	}
	return errSteppedDown
}

func (r *relay) mirror(ctx context.Context, master *overlay.Store) error {
	return r.keepRunning(ctx, copySubject, func(working func()) error { return r.copyNetworks(ctx, master, working) })
}

func (r *relay) copyNetworks(ctx context.Context, store *overlay.Store, working func()) error {
	return r.copyToTopic(ctx, store, NetworksStore, schemas.TopicNetworks, working, func(c overlay.Change) ([]byte, error) {
		if text, isText := c.Value.Any().(string); isText {
			return metadata.NetworkRecord(text), nil
		}
		return nil, nil
	})
}
