// Package clickhouse keeps flows and routes in ClickHouse: it connects, stores
// each range of Kafka offsets exactly once, and runs queries. Package migrate makes
// the tables, and package rewrite replaces past hours. This folder tests all three,
// on one engine.
package clickhouse

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"golang.org/x/time/rate"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/internal/enginesecret"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

// Store is one database of Weir's tables. Any number of goroutines may use it.
type Store struct {
	settings  *config.Config
	telemetry *telemetry.Telemetry
	config    config.ClickHouse
	tls       *tls.Config
	logLimit  *rate.Sometimes
	all       schemas.Columns // every column that the flows table needs
	written   schemas.Columns // those not turned off
	layout    []*Table
	entry     *Server     // the configured addresses
	conn      driver.Conn // the same, in the store's database
	shards    []*Shard
	unchecked []string
	cloud     bool

	coverage   atomic.Pointer[map[string]coverage] // by table
	stop       context.CancelFunc
	refreshing sync.WaitGroup
}

// Open connects to the configured servers, or to the embedded engine. It changes
// nothing; migrate.Run makes the tables.
func Open(ctx context.Context, c *config.Config, t *telemetry.Telemetry) (*Store, error) {
	return OpenDatabase(ctx, c, t, c.ClickHouse.Database)
}

// OpenDatabase is Open for another database than the configured one.
func OpenDatabase(ctx context.Context, c *config.Config, t *telemetry.Telemetry, database string) (_ *Store, err error) {
	s := &Store{settings: c, config: c.ClickHouse, telemetry: t, logLimit: retry.Occasionally(), stop: func() {}}
	s.config.Database = database
	enrich := &c.Enrich
	if s.written, err = schemas.FlowColumns(enrich.CustomColumns(), enrich.DisabledColumns); err != nil {
		return nil, err
	}
	s.all, _ = schemas.FlowColumns(enrich.CustomColumns(), nil) // checked by the call above
	batch.NewFlows(s.all)                                       // so that a badly declared column fails now, and not at the first flow
	s.layout = layOut(s.all, c)
	if s.tls, err = s.config.TLS.Client(); err != nil {
		return nil, fmt.Errorf("clickhouse.tls.%w", err)
	}
	var noSecret error
	if s.config.Embedded() {
		var secret string
		secret, noSecret = c.EngineSecret(s.config.EmbeddedListen)
		s.config.Username, s.config.Password = enginesecret.User, config.Secret(secret)
	}
	addresses, err := s.probe(ctx)
	if noSecret != nil && ErrorCode(err) != 0 { // if no engine runs, that is the better message
		return nil, noSecret
	} else if err != nil {
		return nil, err
	}
	if s.conn, err = s.dial(addresses, database, nil); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.entry, err = s.newServer(addresses...); err != nil {
		return nil, err
	}
	if err := s.findShards(ctx); err != nil {
		return nil, err
	}
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.refreshing.Go(func() { s.keepFresh(ctx) })
	return s, nil
}

func (s *Store) unreachable(err error) error {
	where := strings.Join(s.config.Servers(), ", ")
	switch {
	case ErrorCode(err) != 0 && s.config.Embedded():
		return fmt.Errorf("the ClickHouse at %s refused the secret in data_dir; give the data_dir of the `weir up` that runs it, or set clickhouse.addresses: %w", where, err)
	case ErrorCode(err) != 0:
		return fmt.Errorf("ClickHouse at %s refused user %q; check clickhouse.username and clickhouse.password: %w", where, s.config.Username, Explain(err))
	case s.config.Embedded() && s.settings.Worker.OutputOnly:
		return fmt.Errorf("with worker.output_only, flows go only to worker.output_topic and no ClickHouse runs at %s: %w", where, err)
	case s.config.Embedded():
		return fmt.Errorf("cannot reach ClickHouse at %s; start `weir up` with the same settings, or set clickhouse.addresses: %w", where, err)
	}
	return fmt.Errorf("cannot reach ClickHouse at %s; check clickhouse.addresses, which takes the native port, and clickhouse.tls: %w", where, err)
}

// Close ends the connections.
func (s *Store) Close() error {
	s.stop()
	s.refreshing.Wait()
	err := errors.Join(s.conn.Close(), s.entry.close())
	for _, shard := range s.shards {
		for _, replica := range shard.Replicas {
			if replica != s.entry {
				err = errors.Join(err, replica.close())
			}
		}
	}
	return err
}

// Database returns the database's name.
func (s *Store) Database() string { return s.config.Database }

// Cluster returns the name of the cluster, or "" for one server.
func (s *Store) Cluster() string { return s.config.Cluster }

// Log returns where the store logs.
func (s *Store) Log() *slog.Logger { return s.telemetry.Log }

// Columns returns the flow columns that are filled, custom ones included.
func (s *Store) Columns() schemas.Columns { return s.written }

// Entry returns the server at the configured addresses.
func (s *Store) Entry() *Server { return s.entry }

// Conn returns connections whose default database is the store's. They work
// once migrate.Run has run, here or in another process.
func (s *Store) Conn() driver.Conn { return s.conn }

// NewBatch returns an empty batch of flows.
func (s *Store) NewBatch() *batch.Flows { return batch.NewFlows(s.written) }

// NewRouteBatch returns an empty batch of route changes.
func (*Store) NewRouteBatch() *batch.Routes { return &batch.Routes{} }
