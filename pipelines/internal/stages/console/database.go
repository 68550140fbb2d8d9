package console

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/vrplog"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
)

const watchInterval = 2 * time.Second

// database is ClickHouse, which may be down at the start or at any time after.
type database struct {
	env   *stage.Env
	store atomic.Pointer[clickhouse.Store] // nil until it has answered once
	down  atomic.Pointer[status.DownError] // never nil while store is
	vrps  vrplog.OnDemand

	badAccounts atomic.Pointer[status.Problem]
}

// open connects, or records why it cannot.
func (d *database) open(ctx context.Context) error {
	store, err := clickhouse.Open(ctx, d.env.Config, d.env.Telemetry)
	// A real server's tables are the workers' to make, so that the console can have a read-only user.
	if err == nil && d.env.Config.ClickHouse.Embedded() {
		if err = migrate.Run(ctx, store); err != nil {
			err = errors.Join(err, store.Close())
		}
	}
	if err == nil {
		d.store.Store(store)
	}
	_ = d.record(err) // callers of open want the cause itself
	return err
}

func (d *database) record(err error) (down *status.DownError) {
	if err != nil {
		down = statusreport.ClickHouseDown(d.env.Config, err)
		if !statusreport.Unreachable(err) {
			down.What = clickhouse.Explain(err).Error()
		}
	}
	switch before := d.down.Swap(down); {
	case before == nil && down != nil:
		d.env.Log.Warn("the console cannot reach ClickHouse; will keep trying", "error", err)
	case before != nil && down == nil:
		d.env.Log.Info("the console has reached ClickHouse")
	}
	return down
}

// check returns nil if ClickHouse answers now.
func (d *database) check(ctx context.Context) *status.DownError {
	down, store := d.down.Load(), d.store.Load()
	if store == nil {
		return down
	}
	ping, cancel := context.WithTimeout(ctx, statusreport.PingTimeout)
	defer cancel()
	if err := store.Entry().SQL.Ping(ping); ctx.Err() == nil {
		return d.record(err)
	}
	return down
}

// Run connects once it can, and keeps the process's report current.
func (d *database) Run(ctx context.Context) error {
	var checking sync.WaitGroup
	defer checking.Wait()
	checking.Go(func() { d.checkAccounts(ctx) })
	for retry.Sleep(ctx, watchInterval) {
		if d.store.Load() == nil {
			_ = d.open(ctx) // it is recorded
		} else {
			_ = d.check(ctx)
		}
	}
	if store := d.store.Load(); store != nil {
		return store.Close()
	}
	return nil
}

func (d *database) report(r *status.Report) {
	if down := d.down.Load(); down != nil {
		r.Problems = append(r.Problems, down.Problem)
	}
	if problem := d.badAccounts.Load(); problem != nil {
		r.Problems = append(r.Problems, *problem)
	}
}

// use runs work, and reports its failure as an outage if it is one.
func (d *database) use(ctx context.Context, work func(*clickhouse.Store) error) error {
	down, store := d.down.Load(), d.store.Load()
	if store == nil {
		return down
	}
	err := work(store)
	if err != nil && clickhouse.ErrorCode(err) == 0 && ctx.Err() == nil {
		if down := d.check(ctx); down != nil {
			return down
		}
	}
	return err
}

func (d *database) Select(ctx context.Context, sql string, params map[string]string, settings map[string]any, row func([]any) error) error {
	return d.use(ctx, func(store *clickhouse.Store) error { return store.Select(ctx, sql, params, settings, row) })
}

func (d *database) oldest(table string, now time.Time) time.Time {
	if store := d.store.Load(); store != nil {
		return store.Oldest(table, now)
	}
	return time.Time{} // the query fails anyway
}
