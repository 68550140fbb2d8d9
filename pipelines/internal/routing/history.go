package routing

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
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
	trouble atomic.Pointer[trouble]
}

type trouble struct {
	since time.Time
	err   error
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
	return share(ctx, h.env, historyGroup, func(ctx context.Context, group *kgo.Client, partition int32) {
		var carrier sync.WaitGroup
		defer carrier.Wait()
		if partition == 0 { // one process is enough
			carrier.Go(func() { h.carry(ctx) })
		}
		marks := kafka.Marks{Client: group, Group: groupName(h.env, historyGroup), Topic: schemas.TopicBMP, Partition: partition}
		h.retry(ctx, func() error { return h.write(ctx, marks) })
	})
}

// retry is like the function of that name, and shows a stall in `weir status`.
func (h *history) retry(ctx context.Context, try func() error) bool {
	since := time.Time{}
	defer func() {
		if !since.IsZero() {
			h.trouble.Store(nil)
		}
	}()
	return retry(ctx, h.env, "write the route history", func() error {
		began := time.Now()
		err := try()
		if err != nil {
			if since.IsZero() || time.Since(began) > troubleAfter {
				since = time.Now()
			}
			h.trouble.Store(&trouble{since, err})
		}
		return err
	})
}

func (h *history) report(r *status.Report) {
	if t := h.trouble.Load(); t != nil && time.Since(t.since) > troubleAfter {
		r.Problems = append(r.Problems, status.Problem{
			Subject: "route history",
			What:    fmt.Sprintf("it cannot be written: %v", t.err),
			Advice:  "Flows still get their routes. The changes wait in Kafka, and `weir route` is out of date until they are stored.",
		})
	}
}

func (h *history) carry(ctx context.Context) {
	var since time.Time
	for {
		now := time.Now()
		if !h.retry(ctx, func() error { return h.store.CarryRoutes(ctx, since, now) }) || !stage.Sleep(ctx, carryInterval) {
			return
		}
		since = now
	}
}

// write stores a partition's changes from its committed offset on, until it fails.
func (h *history) write(ctx context.Context, marks kafka.Marks) error {
	start, err := h.locate(ctx, marks)
	if err != nil {
		return err
	}
	w := newHistoryWriter(h, marks, start)
	from := start.Offset
	if from > 0 {
		checkpoint, routers, err := h.log.resume(ctx, w.tracker, marks.Partition, func(m manifest) bool { return m.To <= start.Offset })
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
	in := h.log.reader(marks.Partition, from)
	defer in.close()
	return w.run(ctx, in)
}

// locate finds where to start, and any range that the last owner declared.
func (h *history) locate(ctx context.Context, marks kafka.Marks) (kafka.Mark, error) {
	m, err := marks.Read(ctx)
	if err != nil {
		return m, err
	}
	if m.Version == 0 || !bytes.Equal(m.Topic, h.log.topic.ID[:]) { // only ClickHouse knows what is stored
		highest, err := h.store.HighestOffset(ctx, h.log.topic.ID, marks.Partition)
		if err != nil {
			return m, err
		}
		m = kafka.Mark{Offset: highest + 1}
	}
	held, err := kafka.PartitionSpan(ctx, h.log.client, schemas.TopicBMP, marks.Partition)
	if err != nil {
		return m, err
	}
	start := kafka.Mark{Topic: h.log.topic.ID[:], Offset: min(max(m.Offset, held.Start), held.End)}
	start.Until = min(max(m.Until, start.Offset), held.End)
	if err := marks.Write(ctx, start); err != nil {
		return m, err
	}
	h.expired.Add(uint64(max(0, held.Start-m.Offset)))
	return start, nil
}
