package routes

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// Follower keeps a RIB in step with all of weir.bmp, with one goroutine for
// each partition.
type Follower struct {
	env     *stage.Env
	log     *bmpLog
	tracker *Tracker
	parts   []*followed
	moved   stage.Signal // a partition has applied more records

	ready   chan struct{}
	isReady func()
	gate    gate
	cramped atomic.Bool // the RIB is past rib.memory_limit
	metrics *metrics
}

// followed is the Follower's place in one partition.
type followed struct {
	partition int32
	applied   atomic.Int64 // all records before this offset show in the RIB; -1 until restored
	reached   atomic.Int64 // no record at or after this offset has been touched
	bytes     atomic.Int64 // read since the start
	lag       atomic.Int64 // unread records, at the last round of housekeeping
	horizon   horizon
	lastEnd   int64 // the end offset at that round
}

// horizon is the time from which a partition's present routes are right: that
// of its latest record, or of the latest loss of routes to a grace time.
type horizon struct{ atomic.Int64 }

func (h *horizon) raise(t schemas.Timestamp) {
	for old := h.Load(); int64(t) > old && !h.CompareAndSwap(old, int64(t)); {
		old = h.Load()
	}
}

// feed is what a Follower knows of a router's records, besides their content.
type feed struct {
	partition int32
	heard     atomic.Int64 // when the latest was applied, by this machine's clock
	recent    recentTimes
}

// NewFollower connects to Kafka. The process is not ready until the Follower is.
func NewFollower(ctx context.Context, env *stage.Env) (*Follower, error) {
	log, err := openLog(ctx, env)
	if err != nil {
		return nil, err
	}
	f := &Follower{
		env: env, log: log, tracker: NewTracker(env, Hooks{}),
		ready: make(chan struct{}), isReady: env.Ready.Hold("routes"),
	}
	f.gate.turn = make(chan struct{}, 1)
	for partition := range log.topic.Partitions {
		f.parts = append(f.parts, &followed{partition: partition})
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
	defer f.log.client.Close()
	var oldest schemas.Timestamp
	if !keepTrying(ctx, f.env, "find the oldest waiting flow", func() (err error) {
		oldest, err = group.OldestUnread(ctx, f.env.Kafka, f.log.client, f.env.Config.Worker.Group, f.env.Config.Decode.HoldTime)
		return err
	}) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	for _, p := range f.parts {
		group.Go(func() { f.follow(ctx, p, oldest) })
	}
	group.Go(func() {
		if f.becomeReady(ctx) {
			f.saveCheckpoints(ctx)
		}
	})
	return f.keepHouse(ctx)
}

func (f *Follower) becomeReady(ctx context.Context) bool {
	began := time.Now()
	if !keepTrying(ctx, f.env, "catch up with weir.bmp", func() error { return f.catchUp(ctx) }) {
		return false
	}
	stats, routes := f.RIB().Stats(), 0
	for _, r := range stats.Routers {
		routes += r.Routes
	}
	if len(stats.Routers) > 0 {
		f.env.Log.Info("routes loaded", "routers", len(stats.Routers), "routes", routes, "took", time.Since(began).Round(time.Millisecond))
	}
	close(f.ready)
	f.isReady()
	return true
}

// catchUp waits until all that the log holds now has been applied.
func (f *Follower) catchUp(ctx context.Context) error {
	ends, err := f.log.ends(ctx, schemas.TopicBMP)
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

func (f *Follower) follow(ctx context.Context, p *followed, oldest schemas.Timestamp) {
	var start manifest
	var routers []*router
	if !keepTrying(ctx, f.env, "load a checkpoint of routes", func() (err error) {
		start, routers, err = f.log.resume(ctx, f.tracker, p.partition, func(m manifest) bool { return oldest == 0 || m.Time <= oldest })
		return err
	}) {
		return
	}
	for _, r := range routers {
		r.locked(func(r *router) { r.feed.note(p.partition, r.Mark) })
	}
	p.horizon.raise(start.Time)
	in := f.log.reader(p.partition, start.From)
	defer in.close()
	for {
		p.reached.Store(max(in.next, start.To))
		p.applied.Store(in.next)
		f.moved.Fire()
		var records []*kgo.Record
		if !keepTrying(ctx, f.env, "read weir.bmp", func() (err error) {
			records, err = in.poll(ctx)
			return err
		}) {
			return
		}
		p.reached.Store(max(in.next, start.To))
		f.apply(p, records, start.To)
	}
}

func (f *Follower) apply(p *followed, records []*kgo.Record, overlapEnd int64) {
	touched := map[*router]bool{}
	var record schemas.BMPRecord
	for _, raw := range records {
		if !f.tracker.parse(raw, &record) {
			continue
		}
		p.horizon.raise(record.Time)
		p.bytes.Add(int64(len(raw.Value)))
		f.tracker.with(record.Router, func(r *router) {
			r.catchingUp = raw.Offset < overlapEnd
			r.feed.note(p.partition, record.Time)
			r.apply(&record)
			touched[r] = true
		})
	}
	for r := range touched {
		r.locked((*router).publish)
	}
}

func (f *feed) note(partition int32, t schemas.Timestamp) {
	f.partition = partition
	f.heard.Store(time.Now().UnixNano())
	f.recent.add(t)
}

// quiet returns how long ago the latest record was applied.
func (f *feed) quiet() time.Duration { return time.Since(time.Unix(0, f.heard.Load())) }
