package relay

import (
	"context"
	"slices"
	"time"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	maxHold  = 2 * time.Minute // after this, flows without routes are better than none
	ackWait  = 2 * time.Second // under steady updates, something is always unacknowledged
	holdPoll = 20 * time.Millisecond
)

func (e *exporter) followsRoutes() bool {
	return e.topic == schemas.TopicFlows && slices.Contains(e.env.Config.Relay.Export, schemas.TopicBMP)
}

// holdForRoutes sends no flows to a site that has just joined until it has the backlog of
// weir.bmp. Its workers cannot wait for a router that they have not heard of.
func (e *exporter) holdForRoutes(ctx context.Context, sub *subscriber) {
	if !e.followsRoutes() {
		return
	}
	wanted := slices.ContainsFunc(e.node.Nodes(), func(n overlay.NodeInfo) bool {
		return n.ID == sub.ID() && slices.Contains(Imports(n), schemas.TopicBMP)
	})
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	for behindAt := time.Now(); wanted && retry.Sleep(ctx, holdPoll); {
		sent, acknowledged := e.routes.Load().progress(sub.ID())
		if !sent {
			behindAt = time.Now()
		} else if acknowledged || time.Since(behindAt) > ackWait {
			break
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	sub.held = false
}

// progress reports whether a node has been sent all of the topic, and whether it
// has acknowledged all that it was sent. The exporter may be nil.
func (e *exporter) progress(id string) (sent, acknowledged bool) {
	if e == nil {
		return false, false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, sub := range e.subscribers {
		if sub.ID() == id {
			return len(e.behind(sub, map[int32]bool{})) == 0, sub.Room() == 1
		}
	}
	return false, false
}
