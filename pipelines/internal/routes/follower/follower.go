// Package follower keeps a RIB in step with weir.bmp: the present one for the
// workers, with its checkpoints, and a past one for a replay.
package follower

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/notify"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/routes/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

// Follower keeps a RIB in step with all of weir.bmp, with one goroutine for
// each partition.
type Follower struct {
	config    *config.Config
	telemetry *telemetry.Telemetry
	log       *bmplog.Log
	tracker   *tracker.Tracker
	parts     []*partitionState
	feeds     sync.Map      // *tracker.Router to *feed, from its first record until it is removed
	moved     notify.Signal // a partition has applied more records

	ready           chan struct{}
	markReady       func()
	gate            gate
	overMemoryLimit atomic.Bool // the RIB is past rib.memory_limit
	forgotten       atomic.Pointer[map[schemas.ExporterID]time.Time]
	metrics         *metrics
}

// partitionState is the Follower's position in one partition.
type partitionState struct {
	partition int32
	applied   atomic.Int64 // all records before this offset show in the RIB; -1 until restored
	reached   atomic.Int64 // no record at or after this offset has been touched
	bytes     atomic.Int64 // read since the start
	lag       atomic.Int64 // unread records, at the last round of housekeeping
	horizon   horizon
	lastEnd   int64 // the end offset at that round
}

// horizon is the earliest flow time for which a partition's current routes are correct. It is
// the time of the latest record, or the time when rib.grace last removed routes.
type horizon struct{ atomic.Int64 }

func (h *horizon) raise(t schemas.Timestamp) {
	for old := h.Load(); int64(t) > old && !h.CompareAndSwap(old, int64(t)); {
		old = h.Load()
	}
}

// feed records where and when a router's records arrive.
type feed struct {
	partition int32
	heard     atomic.Int64 // when the latest was applied, by this machine's clock
	recent    recentTimes
	resend    resendBackoff
}

// New connects to Kafka. The process is not ready until the Follower is.
func New(ctx context.Context, cluster kafka.Cluster, c *config.Config, t *telemetry.Telemetry) (*Follower, error) {
	log, err := bmplog.Open(ctx, cluster, c, t.Log)
	if err != nil {
		return nil, err
	}
	f := &Follower{
		config: c, telemetry: t, log: log, tracker: tracker.New(&c.RIB, tracker.NewRIB(&c.RIB), t, nil),
		ready: make(chan struct{}), markReady: t.Ready.Hold("routes"),
	}
	f.gate.asking = make(chan struct{}, 1)
	for partition := range log.Topic.Partitions {
		f.parts = append(f.parts, &partitionState{partition: partition})
		f.parts[partition].applied.Store(-1)
	}
	f.register()
	return f, nil
}

// RIB returns the routes.
func (f *Follower) RIB() *rib.RIB { return f.tracker.RIB() }

// Ready closes once the RIB has every route, with the history that the flows
// waiting in Kafka need.
func (f *Follower) Ready() <-chan struct{} { return f.ready }

// Run follows the log until ctx ends.
func (f *Follower) Run(ctx context.Context) error {
	defer f.log.Client.Close()
	var oldest schemas.Timestamp
	if !f.log.KeepTrying(ctx, "find the oldest waiting flow", func() (err error) {
		oldest, err = group.OldestUnread(ctx, f.log.Client, f.config.Worker.Group, f.config.Decode.HoldTime)
		return err
	}) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for _, p := range f.parts {
		running.Go(func() { f.follow(ctx, p, oldest) })
	}
	running.Go(func() {
		if f.becomeReady(ctx) {
			f.saveCheckpoints(ctx)
		}
	})
	return f.runHousekeeping(ctx)
}

func (f *Follower) becomeReady(ctx context.Context) bool {
	began := time.Now()
	if !f.log.KeepTrying(ctx, "catch up with weir.bmp", func() error { return f.CatchUp(ctx) }) {
		return false
	}
	stats, routes := f.RIB().Stats(), 0
	for _, r := range stats.Routers {
		routes += r.Routes
	}
	if len(stats.Routers) > 0 {
		f.telemetry.Log.Info("routes loaded", "routers", len(stats.Routers), "routes", routes, "took", time.Since(began).Round(time.Millisecond))
	}
	close(f.ready)
	f.markReady()
	return true
}

// CatchUp waits until all that the log holds now has been applied.
func (f *Follower) CatchUp(ctx context.Context) error {
	ends, err := f.log.Ends(ctx, schemas.TopicBMP)
	if err != nil {
		return err
	}
	for _, p := range f.parts[:min(len(f.parts), len(ends))] {
		for moved := f.moved.Next(); p.applied.Load() < ends[p.partition]; moved = f.moved.Next() {
			select {
			case <-moved:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func (f *Follower) follow(ctx context.Context, p *partitionState, oldest schemas.Timestamp) {
	var start checkpoint.Manifest
	var routers []*tracker.Router
	if !f.log.KeepTrying(ctx, "load a checkpoint of routes", func() (err error) {
		start, routers, err = checkpoint.Restore(ctx, f.log, f.tracker, p.partition, func(m checkpoint.Manifest) bool { return oldest == 0 || m.Time <= oldest })
		return err
	}) {
		return
	}
	for _, r := range routers {
		r.Locked(func(r *tracker.Router) { f.noteRecord(r, p.partition, r.Watermark) })
	}
	p.horizon.raise(start.Time)
	in := f.log.Reader(p.partition, start.From)
	defer in.Close()
	for {
		p.reached.Store(max(in.Next, start.To))
		p.applied.Store(in.Next)
		f.moved.Fire()
		var records []*kgo.Record
		if !f.log.KeepTrying(ctx, "read weir.bmp", func() (err error) {
			records, err = in.Poll(ctx)
			return err
		}) {
			return
		}
		p.reached.Store(max(in.Next, start.To))
		f.apply(p, records, start.To)
	}
}

func (f *Follower) apply(p *partitionState, records []*kgo.Record, overlapEnd int64) {
	touched := map[*tracker.Router]bool{}
	var record schemas.BMPRecord
	for _, raw := range records {
		if ok, err := bmplog.Parse(raw, &record); !ok {
			if err != nil {
				f.tracker.Unreadable(err)
			}
			continue
		}
		p.horizon.raise(record.Time)
		p.bytes.Add(int64(len(raw.Value)))
		f.tracker.With(&record, func(r *tracker.Router) {
			r.CatchingUp = raw.Offset < overlapEnd
			f.noteRecord(r, p.partition, record.Time)
			r.Apply(&record)
			touched[r] = true
		})
	}
	for r := range touched {
		r.Locked((*tracker.Router).Publish)
	}
}

// noteRecord records that a router was heard from. The caller holds the router's lock.
func (f *Follower) noteRecord(r *tracker.Router, partition int32, t schemas.Timestamp) {
	own := f.feed(r)
	own.partition = partition
	if own.heard.Swap(time.Now().UnixNano()) == 0 {
		f.feeds.Store(r, own)
	}
	own.recent.add(t)
}

// feed returns a router's feed, which is empty if it has not been heard from.
func (f *Follower) feed(r *tracker.Router) *feed {
	stored, _ := f.feeds.Load(r)
	if own, ok := stored.(*feed); ok {
		return own
	}
	return &feed{}
}

// quiet returns how long ago the latest record was applied.
func (f *feed) quiet() time.Duration { return time.Since(time.Unix(0, f.heard.Load())) }
