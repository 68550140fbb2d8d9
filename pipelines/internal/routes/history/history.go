// Package history writes each route change to ClickHouse, exactly once.
package history

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/pipelines/internal/routes/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

const (
	// GroupName follows worker.group and a dot in the name of the history's consumer group.
	GroupName     = "routes"
	carryInterval = time.Hour
	// troubleAfter is how long the history may stall before `weir status` says so.
	troubleAfter = 30 * time.Second
)

// History writes the table routes. It parses the log separately from the Follower and holds no
// routes, so it can fall behind, as when ClickHouse is down, without stalling flows.
type History struct {
	live    *config.Live
	log     *bmplog.Log
	store   *clickhouse.Store
	stored  prometheus.Counter
	expired *telemetry.Counter
	jobs    sync.Map // a set of *retry.Retrier
}

// Open connects to Kafka. Run closes the store.
func Open(ctx context.Context, cluster kafka.Cluster, live *config.Live, t *telemetry.Telemetry, store *clickhouse.Store) (*History, error) {
	log, err := bmplog.Open(ctx, cluster, live.Current(), t.Log)
	if err != nil {
		return nil, err
	}
	h := &History{live: live, log: log, store: store}
	h.stored = t.NewCounter("weir_route_changes_stored_total", "Rows written to the routes table.")
	h.expired = t.Dropped("routes", "history_expired",
		"Retention removed BMP records before they reached the routes table. Keep ClickHouse outages shorter than kafka.retention.")
	t.Status.Add(h.report)
	return h, nil
}

// Run writes the partitions that are assigned to this process, until ctx ends.
func (h *History) Run(ctx context.Context) error {
	defer h.log.Client.Close()
	defer h.store.Close()
	return h.log.Consume(ctx, GroupName, func(a group.Assignment) {
		var carrier sync.WaitGroup
		defer carrier.Wait()
		if a.Partition == 0 { // one process is enough
			carrier.Go(func() { h.carry(a.Finishing) })
		}
		job := h.newJob()
		defer h.jobs.Delete(job)
		takeover := exactlyonce.NewTakeover(h.log.Kafka, h.log.Client, a, h.store.RouteLedger())
		_ = job.Do(a.Finishing, func() error { return h.write(a, takeover, job) }) // it ends only with the assignment
	})
}

// newJob returns a Retrier whose stalls show in `weir status` until it is deleted from h.jobs.
func (h *History) newJob() *retry.Retrier {
	job := retry.Logging(h.log.Logger, "write the route history")
	h.jobs.Store(job, true)
	return job
}

func (h *History) report(r *status.Report) {
	for job := range h.jobs.Range {
		s := job.(*retry.Retrier).Stall()
		if s == nil {
			continue
		}
		if stop, ok := errors.AsType[*exactlyonce.UnrecognizedError](s.Err); ok {
			r.AddProblem("route history", "Stopped: it is unclear which records are stored: "+stop.Reason+".", stop.Advice())
		} else if time.Since(s.Since) > troubleAfter {
			r.AddProblem("route history", fmt.Sprintf("It cannot be written: %v.", s.Err),
				"Flows still get their routes. The changes wait in Kafka, and `weir route` is out of date until they are stored.")
			return
		}
	}
}

func (h *History) carry(ctx context.Context) {
	job := h.newJob()
	defer h.jobs.Delete(job)
	var since time.Time
	for {
		now := time.Now()
		if job.Do(ctx, func() error { return h.store.CarryRoutes(ctx, since, now) }) != nil {
			return
		}
		job.Moved()
		if since = now; !retry.Sleep(ctx, carryInterval) {
			return
		}
	}
}

// write stores a partition's changes from its committed offset on, until it fails.
func (h *History) write(a group.Assignment, takeover *exactlyonce.Takeover, job *retry.Retrier) error {
	ctx := a.Finishing
	start, err := takeover.Locate(ctx)
	if err == nil {
		err = a.Write(ctx, start.Commit)
	}
	if err != nil {
		return err
	}
	h.expired.Add(start.Expired)
	w := newWriter(h, job, start.Offset)
	from := start.Offset
	if from > 0 {
		saved, routers, err := checkpoint.Restore(ctx, h.log, w.tracker, a.Partition, func(m checkpoint.Manifest) bool { return m.To <= start.Offset })
		if err != nil {
			return err
		}
		if saved.To > start.Offset { // only later ones are left: take their capabilities, and skip no record
			for _, r := range routers {
				r.Locked((*tracker.Router).Rewind)
			}
		}
		from = min(from, saved.From)
	}
	w.in = h.log.Reader(a.Partition, from)
	defer w.in.Close()
	loop := exactlyonce.Loop{
		Partition: a.Partition, Offsets: a, Input: w, Sinks: []exactlyonce.Sink{w},
		Retry: func(try func() error) error { return job.Do(ctx, try) },
	}
	return loop.Run(ctx, ctx, start)
}
