package follower

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

// quietTimeout is how long a session may be quiet and still be waited for. A
// collector writes an alive event at least every 2 s.
const quietTimeout = 6 * time.Second

// gate remembers which flows need no more waiting.
type gate struct {
	asking chan struct{} // held while asking Kafka, so that one answer serves all partitions
	// Every BMP record that was in Kafka when the flows before these offsets were produced has been applied.
	covered offsets
	// The flows before these offsets were in Kafka when a wait timed out. They do not wait again,
	// or one stuck router would throttle a whole backlog.
	timedOut offsets
	latest   offsets // the newest answer from Kafka
}

// offsets holds one offset for each flow partition.
type offsets struct{ atomic.Pointer[[]int64] }

// past reports whether a flow lies before its partition's offset.
func (o *offsets) past(flow *schemas.Flow) bool {
	ends := o.Load()
	return ends != nil && uint(flow.KafkaPartition) < uint(len(*ends)) && flow.KafkaOffset < (*ends)[flow.KafkaPartition]
}

// Wait returns when the RIB holds the routes of the flows' time, or after
// worker.route_wait. The flows come from one partition, in order. It reads
// their time, exporter and place in Kafka.
//
// Two conditions must hold. First, everything that was in weir.bmp when the flows were
// produced has been applied. That covers an import, whose router may be unknown until then.
// Second, the watermark of each exporter's live router has passed the flows' time.
func (f *Follower) Wait(ctx context.Context, flows []schemas.Flow) {
	limit := f.config.Worker.RouteWait
	if len(flows) == 0 || limit == 0 {
		return
	}
	last := &flows[len(flows)-1]
	if f.gate.timedOut.past(last) || f.gate.covered.past(last) && f.awaited(flows) == nil {
		return
	}
	began := time.Now()
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := f.catchUpFor(bounded, last)
	if err == nil {
		err = f.awaitWatermarks(bounded, flows)
	}
	f.metrics.waited.Add(time.Since(began).Seconds())
	if err != nil && ctx.Err() == nil {
		f.metrics.timeouts.Inc()
		f.gate.timedOut.Store(f.gate.latest.Load())
	}
}

// catchUpFor waits until everything that weir.bmp held when a flow was produced has been applied.
func (f *Follower) catchUpFor(ctx context.Context, last *schemas.Flow) error {
	select {
	case f.gate.asking <- struct{}{}:
		defer func() { <-f.gate.asking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if f.gate.covered.past(last) || f.gate.timedOut.past(last) {
		return nil
	}
	ends, err := f.log.Ends(ctx, schemas.TopicFlows)
	if err != nil {
		return err
	}
	f.gate.latest.Store(&ends)
	if err := f.CatchUp(ctx); err != nil {
		return err
	}
	f.gate.covered.Store(&ends)
	return nil
}

func (f *Follower) awaitWatermarks(ctx context.Context, flows []schemas.Flow) error {
	for {
		moved := f.moved.Next()
		r := f.awaited(flows)
		if r == nil || f.gate.timedOut.past(&flows[len(flows)-1]) {
			return nil
		}
		select {
		case <-moved:
		case <-time.After(quietTimeout - f.feed(r).quiet()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaited returns a live router that has yet to reach the time of its flows.
func (f *Follower) awaited(flows []schemas.Flow) *tracker.Router {
	for i := range flows {
		flow := &flows[i]
		if i+1 < len(flows) {
			if next := &flows[i+1]; next.Time >= flow.Time && next.Exporter == flow.Exporter && next.Site == flow.Site {
				continue
			}
		}
		id, match := ownRouter(f.RIB(), flow)
		if match == rib.NoMatch {
			continue
		}
		if r := f.tracker.Find(id); r != nil {
			if s := r.Published(); s.Phase == tracker.PhaseUp && s.Watermark < flow.Time && f.feed(r).quiet() < quietTimeout {
				return r
			}
		}
	}
	return nil
}
