package routes

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

const (
	historyGroup  = "routes"
	carryInterval = time.Hour
	// troubleAfter is how long the history may stall before `weir status` says so.
	troubleAfter = 30 * time.Second
)

// history writes weir.routes. It parses the log for itself and holds no routes,
// so it may fall behind, as when ClickHouse is away, and stall nothing else.
type history struct {
	env     *stage.Env
	log     *bmpLog
	store   *clickhouse.Store
	stored  prometheus.Counter
	expired *stage.Counter
	jobs    sync.Map // a set of *retry.Retrier
}

// StartHistory is the stage that writes each route change to ClickHouse, once.
func StartHistory(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	store, err := clickhouse.Open(ctx, env)
	if err != nil {
		return nil, err
	}
	h := &history{env: env, store: store}
	if err = store.Migrate(ctx); err == nil {
		h.log, err = openLog(ctx, env)
	}
	if err != nil {
		_ = store.Close() // the first error is the one to tell
		return nil, err
	}
	h.stored = promauto.With(env.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "weir_route_changes_stored_total", Help: "Rows written to the routes table.",
	})
	h.expired = env.Dropped("routes", "history_expired",
		"Retention removed BMP records before they reached the routes table. Keep ClickHouse outages shorter than kafka.retention.")
	env.Status.Add(h.report)
	return h, nil
}

func (h *history) Run(ctx context.Context) error {
	defer h.log.client.Close()
	defer h.store.Close()
	return sharePartitions(ctx, h.env, historyGroup, func(turn group.Assignment) {
		var carrier sync.WaitGroup
		defer carrier.Wait()
		if turn.Partition == 0 { // one process is enough
			carrier.Go(func() { h.carry(turn.Finishing) })
		}
		job := h.newJob()
		defer h.jobs.Delete(job)
		_ = job.Do(turn.Finishing, func() error { return h.write(turn, job) }) // it ends only with the turn
	})
}

// newJob returns a Retrier whose stalls show in `weir status` until it is deleted from h.jobs.
func (h *history) newJob() *retry.Retrier {
	job := newRetrier(h.env, "write the route history")
	h.jobs.Store(job, true)
	return job
}

func (h *history) report(r *status.Report) {
	for job := range h.jobs.Range {
		if s := job.(*retry.Retrier).Stall(); s != nil && time.Since(s.Since) > troubleAfter {
			r.Problems = append(r.Problems, status.Problem{
				Subject: "route history",
				What:    fmt.Sprintf("it cannot be written: %v", s.Err),
				Advice:  "Flows still get their routes. The changes wait in Kafka, and `weir route` is out of date until they are stored.",
			})
			return
		}
	}
}

func (h *history) carry(ctx context.Context) {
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
func (h *history) write(turn group.Assignment, job *retry.Retrier) error {
	ctx := turn.Finishing
	start, err := turn.Locate(h.log.client, h.log.topic.ID, h.store.HighestOffset)
	if err != nil {
		return err
	}
	h.expired.Add(start.Expired)
	w := newHistoryWriter(h, job, turn.Offsets, start.Commit)
	from := start.Offset
	if from > 0 {
		checkpoint, routers, err := h.log.resume(ctx, w.tracker, turn.Partition, func(m manifest) bool { return m.To <= start.Offset })
		if err != nil {
			return err
		}
		if checkpoint.To > start.Offset { // only later ones are left: take their capabilities, and skip no record
			for _, r := range routers {
				r.locked(func(r *router) { r.positions, r.Phase = nil, phaseSilent })
			}
		}
		from = min(from, checkpoint.From)
	}
	in := h.log.reader(turn.Partition, from)
	defer in.close()
	job.Moved()
	return w.run(ctx, in)
}
