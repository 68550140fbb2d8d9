// Package console connects the console to ClickHouse, the looking glass and the
// deployment's status.
package console

import (
	"context"

	"github.com/weirflow/weir/console"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
)

// Enabled reports whether the settings allow a console.
func Enabled(c *config.Config) bool { return c.Console.Enabled && c.HTTP.Listen != "" }

// Start serves the console on the process's HTTP listener. Metrics and probes
// have more specific paths, so the console's access rules do not touch them.
func Start(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	d := &database{env: env}
	// An outage ends by itself, and a wrong setting does not.
	if err := d.open(ctx); err != nil && !statusreport.Unreachable(err) {
		return nil, err
	}
	a, err := newAttacks(env)
	if err != nil {
		return nil, err
	}
	env.Status.Add(d.report)
	env.Mux.Handle("/", newConsole(d, withAttacks{d, a}))
	env.Log.Info("the console is up", "url", env.Config.HTTP.URL()+"/")
	return withAttacks{d, a}, nil
}

// New makes a console on a store, for tests and benchmarks. It lists no attacks, since those need Kafka.
func New(env *stage.Env, store *clickhouse.Store) *console.Console {
	d := &database{env: env}
	d.store.Store(store)
	return newConsole(d, d)
}

// newConsole makes a console that asks services, which is d with or without the attacks.
func newConsole(d *database, services console.Database) *console.Console {
	env, c := d.env, d.env.Config.Console
	columns, _ := env.Config.Enrich.Columns() // clickhouse.Open checks them first
	return console.New(console.Config{
		Database: services,
		Columns:  columns,
		Oldest:   d.oldest,
		Routes: func(ctx context.Context, q console.RouteQuery) (any, error) {
			answer, err := d.lookUp(ctx, routeview.Query{
				Addr: q.Addr, At: q.At, Exporter: q.Exporter, ExporterName: q.ExporterName, Site: q.Site, RD: q.RD, VRF: q.VRF, NextHop: q.NextHop,
			})
			return &answer, err
		},
		Status: func(ctx context.Context) (any, error) {
			down := d.check(ctx)
			overview, err := statusreport.Overview(ctx, env.Kafka, env.Config)
			if down != nil {
				overview.Lead(down.Problem)
			}
			return &overview, err
		},
		Health: func(ctx context.Context) (any, error) {
			health := &status.Health{Down: statusreport.PingKafka(ctx, env.Kafka, env.Config)}
			if down := d.check(ctx); down != nil {
				health.Down = append(health.Down, down.Problem)
			}
			return health, nil
		},
		Access:     console.Access(env.Config.Access()),
		Log:        env.Log,
		Timeout:    c.QueryTimeout,
		MaxQueries: c.MaxQueries,
		MaxRows:    uint64(c.MaxRows),
	})
}
