package detect

import (
	"context"
	"sync"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// database is ClickHouse, which the detector connects to only once an alert or a rule needs it.
type database struct {
	env *stage.Env

	mu     sync.Mutex
	store  *clickhouse.Store
	engine *query.Engine
}

func (d *database) open(ctx context.Context) (_ *query.Engine, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.engine == nil {
		if d.store, err = clickhouse.Open(ctx, d.env.Config, d.env.Telemetry); err != nil {
			return nil, err
		}
		c := &d.env.Config.Console
		d.engine = &query.Engine{Database: d.store, Columns: d.store.Columns(), Oldest: d.store.Oldest, Timeout: c.QueryTimeout, MaxRows: uint64(c.MaxRows)}
	}
	return d.engine, nil
}

func (d *database) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.engine != nil {
		_ = d.store.Close() // it has only read
		d.engine = nil
	}
}
