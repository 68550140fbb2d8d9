package broker

import (
	"context"

	"github.com/weirflow/weir/registry/internal/pb"
)

// watcher is one caller's subscription. It queues nothing: each push is worked
// out from the version that the caller has, so a slow caller only gets larger ones.
type watcher struct {
	broker     *Broker
	send       func(*pb.WatchResponse) error
	subscribed bool
	sequence   uint64
	version    uint64
	changed    <-chan struct{}
}

// Watch serves one caller's requests and pushes changes to it, until the broker
// stops leading or ctx ends. It counts as a pending request throughout.
func (b *Broker) Watch(ctx context.Context, requests <-chan *pb.WatchRequest, send func(*pb.WatchResponse) error) error {
	if err := b.admit(); err != nil {
		return err
	}
	defer b.pending.Add(-1)
	w := &watcher{broker: b, send: send}
	for {
		var err error
		select {
		case req := <-requests:
			err = w.handle(ctx, req)
		case <-w.changed:
			err = w.catchUp(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

func (w *watcher) handle(ctx context.Context, req *pb.WatchRequest) error {
	switch {
	case req.GetSync():
		if w.subscribed && req.GetSequence() == w.sequence {
			return w.push(ctx, true)
		}
	case !w.subscribed || req.GetSequence() > w.sequence:
		w.subscribed, w.sequence, w.version = true, req.GetSequence(), req.GetVersion()
		return w.push(ctx, false)
	}
	return nil
}

// catchUp pushes what is new, if anything is. Watchers take turns, so a burst of changes merges.
func (w *watcher) catchUp(ctx context.Context) error {
	b := w.broker
	if err := b.lockWhen(ctx, b.current); err != nil {
		return err
	}
	w.changed = b.changed.Next()
	behind := b.replica.State.Version() != w.version
	b.mu.Unlock()
	if !behind {
		return nil
	}
	if err := b.pushes.Wait(ctx); err != nil {
		return err
	}
	return w.push(ctx, false)
}

func (w *watcher) push(ctx context.Context, synced bool) error {
	b := w.broker
	if err := b.lockWhen(ctx, b.current); err != nil {
		return err
	}
	w.changed = b.changed.Next()
	delta := b.since(w.version)
	b.mu.Unlock()
	delta, err := b.encodeOnce(delta)
	if err != nil {
		return err
	}
	w.version = delta.GetVersion()
	return w.send(&pb.WatchResponse{Sequence: w.sequence, Delta: delta, Synced: synced})
}
