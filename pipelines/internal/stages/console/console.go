// Package console connects the console to ClickHouse, the looking glass and the
// deployment's status.
package console

import (
	"context"
	"errors"
	"net"

	"github.com/weirflow/weir/console"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
)

// Enabled reports whether the settings allow a console.
func Enabled(c *config.Config) bool { return c.Console.Enabled && c.HTTP.Listen != "" }

// Start serves the console on the process's HTTP listener. Metrics and probes
// have more specific paths, so the console's access rules do not touch them.
func Start(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	store, err := clickhouse.Open(ctx, env.Config, env.Telemetry)
	if err != nil {
		return nil, err
	}
	// A real server's tables are the workers' to make, so that the console can have a read-only user.
	if env.Config.ClickHouse.Embedded() {
		if err := migrate.Run(ctx, store); err != nil {
			return nil, errors.Join(err, store.Close())
		}
	}
	env.Mux.Handle("/", New(env, store))
	env.Log.Info("the console is up", "url", "http://"+env.Config.HTTP.Listen+"/")
	return stage.RunFunc(func(ctx context.Context) error {
		<-ctx.Done()
		return store.Close()
	}), nil
}

// New makes a console on a store.
func New(env *stage.Env, store *clickhouse.Store) *console.Console {
	c := env.Config.Console
	access := console.Access{Hosts: c.Hosts, Password: string(c.Password), ProxyHeader: c.ProxyHeader}
	if host, _, _ := net.SplitHostPort(env.Config.HTTP.Listen); host != "" {
		access.Hosts = append([]string{host}, c.Hosts...)
	}
	for _, subnet := range c.ProxyAddresses {
		access.Proxies = append(access.Proxies, subnet.Prefix)
	}
	lookUp := lookingglass.New(env.Config, store)
	return console.New(console.Config{
		Database: store,
		Columns:  store.Columns(),
		Oldest:   store.Oldest,
		Routes: func(ctx context.Context, q console.RouteQuery) (any, error) {
			answer, err := lookUp(ctx, routeview.Query{Addr: q.Addr, At: q.At, Exporter: q.Exporter, RD: q.RD, VRF: q.VRF})
			return &answer, err
		},
		Status: func(ctx context.Context) (any, error) {
			overview, err := statusreport.Overview(ctx, env.Kafka, env.Config)
			return &overview, err
		},
		Access:     access,
		Log:        env.Log,
		Timeout:    c.QueryTimeout,
		MaxQueries: c.MaxQueries,
		MaxRows:    uint64(c.MaxRows),
	})
}
