// Package replay enriches past hours again from Kafka, with today's settings and
// the routes and templates of their time, and replaces them in ClickHouse.
package replay

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/nat"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/rewrite"
	"github.com/weirflow/weir/pipelines/internal/flow/checkpoint"
	"github.com/weirflow/weir/pipelines/internal/flow/gaps"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/routes/follower"
	"github.com/weirflow/weir/pipelines/internal/routes/vrplog"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// stageRows is how many flows go to ClickHouse at a time.
const stageRows = 200_000

// Options say what to replay. The range grows to whole hours.
type Options struct {
	From, To time.Time
	Into     string              // a database to write to in place of the configured one
	Force    bool                // replace an hour even if the result may be poorer
	Progress func(Hour) Progress // called as Run starts on each hour
}

// Progress follows the work on one hour, such as in a progress bar.
type Progress interface {
	Add64(datagrams int64) error // called from several goroutines
	Exit() error                 // called if the hour fails
}

// Replay is a checked plan, and the connections to carry it out.
type Replay struct {
	Hours []Hour // those with anything in Kafka, oldest first

	env         *stage.Env
	options     Options
	client      *kgo.Client
	limits      []int64 // how far the workers had come, by partition
	logs        rewrite.LogIDs
	checkpoints *checkpoint.Log
	live        *clickhouse.Store
	target      *clickhouse.Store // live, or the database of Options.Into
}

// Open plans a replay and changes nothing. It fails if Kafka no longer holds
// one of the hours whole.
func Open(ctx context.Context, env *stage.Env, o Options) (_ *Replay, err error) {
	if o.Into == env.Config.ClickHouse.Database {
		o.Into = ""
	}
	r := &Replay{env: env, options: o}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	if r.client, err = env.Kafka.NewClient(ctx); err != nil {
		return nil, err
	}
	if r.checkpoints, err = checkpoint.Open(ctx, env.Kafka, env.Log); err != nil {
		return nil, err
	}
	if r.live, err = clickhouse.Open(ctx, env.Config, env.Telemetry); err != nil {
		return nil, err
	}
	r.target = r.live
	if o.Into != "" {
		if r.target, err = clickhouse.OpenDatabase(ctx, env.Config, env.Telemetry, o.Into); err != nil {
			return nil, err
		}
	}
	r.Hours, err = r.plan(ctx)
	return r, err
}

// Close disconnects.
func (r *Replay) Close() {
	if r.client != nil {
		r.client.Close()
	}
	if r.checkpoints != nil {
		r.checkpoints.Close()
	}
	if r.live != nil {
		r.live.Close()
	}
	if r.target != nil && r.target != r.live {
		r.target.Close()
	}
}

// Run replaces the hours one at a time, and calls done with the number of flows
// that each yielded. Running it again after a failure is safe.
func (r *Replay) Run(ctx context.Context, done func(h Hour, flows uint64)) error {
	if err := migrate.Run(ctx, r.target); err != nil { // today's settings may have new columns
		return err
	}
	base, err := metadata.ReadOnly(ctx, r.env.Live, r.env.Kafka, r.env.Telemetry)
	if err != nil {
		return err
	}
	vrps := vrplog.New(r.env.Kafka, r.client, r.env.Telemetry)
	if err := vrps.CatchUp(ctx); err != nil {
		return err
	}
	return rewrite.Run(ctx, r.target, r.logs, func(ctx context.Context, w *rewrite.Rewriter) error {
		past, err := follower.OpenPast(ctx, r.env.Kafka, r.env.Config, r.env.Log, schemas.At(r.Hours[0].Start))
		if err != nil {
			return err
		}
		defer past.Close()
		past.RIB().SetVRPs(vrps.Table())
		j := &job{r, w, past, processor.NewFactory(r.env.Telemetry, r.env.Live, processor.Sources{RIB: past.RIB(), Metadata: base})}
		for _, h := range r.Hours {
			flows, err := j.replace(ctx, h)
			if err != nil {
				return fmt.Errorf("the hour of %s: %w", formatHour(h.Start), err)
			}
			done(h, flows)
		}
		r.tellWorkers(ctx)
		return w.Compact(ctx, r.Hours[0].Start, r.Hours[len(r.Hours)-1].end())
	})
}

// tellWorkers lets them stop asking for this replay in `weir status`.
func (r *Replay) tellWorkers(ctx context.Context) {
	if r.options.Into != "" {
		return
	}
	from, to := r.options.From.Truncate(time.Hour), r.options.To.Add(time.Hour-1).Truncate(time.Hour)
	for p, limit := range r.limits {
		offsets := group.Offsets{Client: r.client, Group: r.env.Config.Worker.Group, Topic: schemas.TopicFlows, Partition: int32(p)}
		if err := gaps.Replayed(ctx, offsets, r.logs[p], from, to, limit); err != nil {
			r.env.Log.Warn("cannot tell the workers about this replay, so `weir status` may still ask for it", "error", err)
			return
		}
	}
}

type job struct {
	*Replay
	rewriter   *rewrite.Rewriter
	past       *follower.Past
	processors *processor.Factory
}

func (j *job) replace(ctx context.Context, h Hour) (uint64, error) {
	if err := j.past.Advance(ctx, schemas.At(h.end().Add(j.env.Config.RIB.Settle))); err != nil { // a first table serves earlier flows
		return 0, err
	}
	defer j.past.Release(schemas.At(h.end()))
	if !j.past.Exact() {
		j.env.Log.Warn("Kafka lacks part of some router's routes for this hour", "hour", formatHour(h.Start))
	}
	flows, err := j.stage(ctx, h)
	if err != nil {
		return 0, err
	}
	stored, err := rewrite.CountBelow(ctx, j.live, j.logs, h.Start, h.ends())
	switch {
	case err != nil:
		return 0, err
	case flows < stored && j.options.Into == "" && !j.options.Force:
		return 0, errors.Join(fmt.Errorf("it yields %d flows where %d are stored, so it is left as it was. "+
			"A new reject rule or rate_limit does that too. Compare them with --into, or replace the hour anyway with --force", flows, stored), j.rewriter.Abandon(ctx))
	case flows == 0:
		return 0, j.rewriter.Abandon(ctx)
	}
	return flows, j.rewriter.Commit(ctx, h.Start, h.ends())
}

// stage enriches an hour's partitions side by side, and returns how many flows they gave.
func (j *job) stage(ctx context.Context, h Hour) (uint64, error) {
	if err := j.rewriter.Begin(ctx); err != nil {
		return 0, err
	}
	bar := j.options.Progress(h)
	var flows atomic.Uint64
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for partition := range h.spans {
		g.Go(func() error {
			n, err := j.stagePartition(ctx, h, int32(partition), bar)
			flows.Add(n)
			return err
		})
	}
	err := g.Wait()
	if err != nil {
		_ = bar.Exit()
	}
	return flows.Load(), err
}

func (j *job) stagePartition(ctx context.Context, h Hour, partition int32, bar Progress) (flows uint64, err error) {
	span := h.spans[partition]
	if span.Start >= span.End {
		return 0, nil
	}
	rows, from, to := j.live.NewBatch(), schemas.At(h.Start), schemas.At(h.end())
	processor := j.processors.New(func(enriched []schemas.Flow) {
		for len(enriched) > 0 { // append each run of the hour's flows
			n := 0
			for n < len(enriched) && enriched[n].Time >= from && enriched[n].Time < to {
				n++
			}
			rows.Append(enriched[:n])
			enriched = enriched[min(n+1, len(enriched)):]
		}
	})
	processor.FindRoutes = j.past.NewReader().Enrich
	if _, err := j.checkpoints.Restore(ctx, processor, checkpoint.Position{TopicID: j.logs.Of(partition), Partition: partition, Offset: span.Start}); err != nil {
		return 0, err
	}
	var events []nat.Event // stored at once, since each replaces itself
	if j.env.Live.Current().StoresNAT() {
		processor.OnNAT = func(more []schemas.NATEvent) { events = nat.Append(events, more...) }
	}
	shown := span.Start
	send := func(next int64) error {
		processor.Flush(ctx)
		err := errors.Join(j.rewriter.Stage(ctx, partition, rows), j.target.SaveNAT(ctx, events))
		events = events[:0]
		flows += uint64(rows.Len())
		rows.Reset()
		_ = bar.Add64(next - shown)
		shown = next
		return err
	}
	err = j.env.Kafka.Scan(ctx, schemas.TopicFlows, partition, span, func(record *kgo.Record) error {
		if processor.Record(ctx, record); rows.Len()+len(events) >= stageRows {
			return send(record.Offset + 1)
		}
		return nil
	})
	if err == nil {
		err = send(span.End)
	}
	return flows, err
}

func formatHour(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") }
