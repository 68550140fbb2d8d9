// Package worker decodes and enriches flows from Kafka, and hands them to its
// sinks. One goroutine runs an exactlyonce.Loop for each assigned partition.
package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/routes/follower"
	"github.com/weirflow/weir/pipelines/internal/routes/vrpfeed"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// worker is what the partitions of one process share.
type worker struct {
	env        *stage.Env
	admin      *kgo.Client
	columns    schemas.Columns
	store      *clickhouse.Store  // nil with worker.output_only
	ledger     exactlyonce.Ledger // likewise
	metadata   *metadata.Service
	routes     *follower.Follower
	vrps       *vrpfeed.Feed
	processors *processor.Factory
	metrics    *metrics
	known      atomic.Pointer[knownExporters]
	problems   status.Problems // of counters

	mu       sync.Mutex
	owned    map[int32]*partition
	spares   []*rowBatch // empty batches that no partition has
	borrowed int         // how many others are in use
}

// Start connects to Kafka and, unless worker.output_only is set, ClickHouse. It
// creates what is missing there.
func Start(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	w := &worker{env: env, owned: map[int32]*partition{}, metrics: newMetrics(env)}
	if err := w.open(ctx); err != nil {
		w.close()
		return nil, err
	}
	w.processors = processor.NewFactory(env.Telemetry, env.Live, processor.Sources{
		RIB: w.routes.RIB(), Metadata: w.metadata, AwaitRoutes: w.routes.Wait,
	})
	env.Status.Add(w.report)
	env.Metrics.MustRegister(exporterMetrics{w})
	return w, nil
}

// StartSharing is Start for a worker that lends its routes and metadata to later
// stages of its process.
func StartSharing(with *processor.Sources) stage.Starter {
	return func(ctx context.Context, env *stage.Env) (stage.Runner, error) {
		runner, err := Start(ctx, env)
		if w, ok := runner.(*worker); ok {
			*with = processor.Sources{RIB: w.routes.RIB(), Metadata: w.metadata}
		}
		return runner, err
	}
}

func (w *worker) open(ctx context.Context) (err error) {
	if w.admin, err = w.env.Kafka.NewClient(ctx); err != nil {
		return err
	}
	if err := w.env.Kafka.EnsureCoreTopics(ctx, w.admin, w.env.Config); err != nil {
		return err
	}
	if err := w.openStore(ctx); err != nil {
		return err
	}
	if w.metadata, err = metadata.Open(ctx, w.env.Live, w.env.Kafka, w.env.Telemetry); err != nil {
		return err
	}
	if w.routes, err = follower.New(ctx, w.env.Kafka, w.env.Config, w.env.Telemetry); err != nil {
		return err
	}
	w.vrps, err = vrpfeed.Open(ctx, w.env.Config, w.env.Kafka, w.env.Telemetry, func(t *rpki.Table) { w.routes.RIB().SetVRPs(t) })
	return err
}

func (w *worker) openStore(ctx context.Context) (err error) {
	conf := w.env.Config
	if w.columns, err = schemas.FlowColumns(conf.Enrich.CustomColumns(), conf.Enrich.DisabledColumns); err != nil || conf.Worker.OutputOnly {
		return err
	}
	if w.store, err = clickhouse.Open(ctx, w.env.Config, w.env.Telemetry); err != nil {
		return err
	}
	w.ledger = w.store.FlowLedger()
	return migrate.Run(ctx, w.store)
}

func (w *worker) close() {
	if w.admin != nil {
		w.admin.Close()
	}
	if w.store != nil {
		_ = w.store.Close()
	}
}

// Run takes flows once the routes are loaded, until ctx ends.
func (w *worker) Run(ctx context.Context) error {
	defer w.close()
	// The last batches still need routes, so the helpers outlive the partitions.
	helpersCtx, stopHelpers := context.WithCancel(context.WithoutCancel(ctx))
	helpers, helpersCtx := errgroup.WithContext(helpersCtx)
	helpers.Go(func() error { return w.routes.Run(helpersCtx) })
	helpers.Go(func() error { return w.metadata.Run(helpersCtx) })
	helpers.Go(func() error { return w.vrps.Run(helpersCtx) })
	if w.store != nil {
		helpers.Go(func() error { return w.metadata.ExportASNames(helpersCtx, w.store.AddASNames) })
		helpers.Go(func() error { return w.carryNAT(helpersCtx) })
		helpers.Go(func() error { return w.watchKnown(helpersCtx) })
		helpers.Go(func() error { return w.watchMismatches(helpersCtx) })
	}
	helpers.Go(func() error { return w.watchLag(helpersCtx) })
	helpers.Go(func() error { return w.pollCounters(helpersCtx) })

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(helpersCtx, stop)
	var err error
	select {
	case <-w.vrps.Ready():
	case <-ctx.Done():
	}
	select {
	case <-w.routes.Ready():
		err = w.runInGroup(ctx)
	case <-ctx.Done():
	}
	stopHelpers()
	if failure := helpers.Wait(); !errors.Is(failure, context.Canceled) {
		err = errors.Join(err, failure)
	}
	return err
}
