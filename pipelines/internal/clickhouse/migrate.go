package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// migrations take a server from each version of the schema to the next. Every
// statement may run twice, or in two processes at once, with the same result.
// That is why no lock is needed.
var migrations = []func(*Store, *shard) []string{
	(*Store).createTables,
}

func (s *Store) createTables(h *shard) []string {
	var statements []string
	for _, t := range s.tables() {
		statements = append(statements, s.createTable(t, h))
		if s.config.Cluster != "" {
			statements = append(statements, s.createDistributed(t))
		}
	}
	return append(statements, s.createViews()...)
}

// Migrate opens the configured database and brings it up to date.
func Migrate(ctx context.Context, env *stage.Env) error {
	s, err := Open(ctx, env)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.Migrate(ctx)
}

// Migrate creates or upgrades the tables on every server, and makes their
// retention and custom columns follow the settings. It refuses a schema that a
// later release has made.
func (s *Store) Migrate(ctx context.Context) error {
	for _, h := range s.shards {
		var missed []error
		for _, v := range h.replicas {
			if err := v.sql.Ping(ctx); err != nil {
				missed = append(missed, fmt.Errorf("cannot reach ClickHouse at %s: %w", v.addresses[0], err))
			} else if err := s.migrate(ctx, h, v); err != nil {
				return fmt.Errorf("migrating database %s: %w", s.config.Database, err)
			}
		}
		if len(missed) == len(h.replicas) {
			return missed[0]
		}
		if len(missed) > 0 {
			s.log.Warn("a replica was not migrated; run `weir migrate` when it is back", "error", errors.Join(missed...))
		}
	}
	return nil
}

func (s *Store) migrate(ctx context.Context, h *shard, v *server) error {
	versions := s.qualified("migrations")
	err := define(ctx, v,
		"CREATE DATABASE IF NOT EXISTS `"+s.config.Database+"`",
		"CREATE TABLE IF NOT EXISTS "+versions+" (version UInt32, applied DateTime('UTC') DEFAULT now()) ENGINE = ReplacingMergeTree ORDER BY version")
	if err != nil {
		return err
	}
	latest, err := column[uint32](ctx, v, "SELECT max(version) FROM "+versions)
	if err != nil {
		return err
	}
	if int(latest[0]) > len(migrations) {
		return fmt.Errorf("its schema is version %d, and this release knows up to %d; upgrade weir", latest[0], len(migrations))
	}
	// The first migration always runs, so that a table which was dropped comes back.
	for i, statements := range migrations {
		version := i + 1
		if version == 1 || version > int(latest[0]) {
			if err := define(ctx, v, statements(s, h)...); err != nil {
				return err
			}
		}
		if version > int(latest[0]) {
			if err := v.exec(ctx, map[string]any{"async_insert": 0}, fmt.Sprintf("INSERT INTO %s (version) SELECT %d", versions, version)); err != nil {
				return err
			}
		}
	}
	for _, t := range s.tables() {
		if err := s.follow(ctx, v, t); err != nil {
			return err
		}
	}
	return s.createNames(ctx, v)
}

// CheckRetention fails if Migrate would change how long a table keeps its rows.
func (s *Store) CheckRetention(ctx context.Context) error {
	for _, t := range s.tables() {
		differs, err := s.retentionDiffers(ctx, s.shards[0].replicas[0], t)
		if err != nil {
			return err
		}
		if differs {
			return fmt.Errorf("table %s.%s has another retention than clickhouse.retention gives it here (%v); "+
				"use the workers' settings, or change the table with `weir migrate` first", s.config.Database, t.name, t.retention)
		}
	}
	return nil
}

// retentionDiffers is false for a table that does not exist.
func (s *Store) retentionDiffers(ctx context.Context, v *server, t *table) (bool, error) {
	engine, err := column[string](ctx, v, fmt.Sprintf("SELECT engine_full FROM system.tables WHERE database = '%s' AND name = '%s'",
		s.config.Database, s.localName(t.name)))
	if err != nil || len(engine) == 0 {
		return false, err
	}
	if t.retention == 0 {
		return strings.Contains(engine[0], " TTL "), nil
	}
	return !strings.Contains(engine[0], t.ttl()), nil
}

// follow makes an existing table match the settings.
func (s *Store) follow(ctx context.Context, v *server, t *table) error {
	differs, err := s.retentionDiffers(ctx, v, t)
	switch {
	case differs && t.retention == 0:
		if err = define(ctx, v, "ALTER TABLE "+s.local(t.name)+" REMOVE TTL"); errorCode(err) == proto.ErrBadArguments {
			err = nil // another process has just removed it
		}
	case differs:
		s.log.Info("changing a table's retention", "table", t.name, "retention", t.retention)
		err = define(ctx, v, "ALTER TABLE "+s.local(t.name)+" MODIFY "+t.ttl())
	}
	for _, name := range slices.Compact([]string{s.localName(t.name), t.name}) {
		if err == nil {
			err = s.addColumns(ctx, v, name, t.columns)
		}
	}
	return err
}

// addColumns never drops or converts a column, so no setting can lose data.
func (s *Store) addColumns(ctx context.Context, v *server, name string, wanted []tableColumn) error {
	types, err := s.columnTypes(ctx, v, name)
	if err != nil {
		return err
	}
	for _, c := range wanted {
		if typ, exists := types[c.name]; !exists {
			if err := define(ctx, v, fmt.Sprintf("ALTER TABLE %s ADD COLUMN IF NOT EXISTS %s", s.qualified(name), c)); err != nil {
				return err
			}
		} else if typ != c.typ {
			return fmt.Errorf("column %s of table %s is %s, and the settings need %s; drop the column, or give a custom column another name", c.name, name, typ, c.typ)
		}
	}
	return nil
}

func (s *Store) columnTypes(ctx context.Context, v *server, name string) (map[string]string, error) {
	pairs, err := column[[]string](ctx, v, fmt.Sprintf("SELECT [name, type] FROM system.columns WHERE database = '%s' AND table = '%s'", s.config.Database, name))
	types := map[string]string{}
	for _, pair := range pairs {
		types[pair[0]] = pair[1]
	}
	return types, err
}

// define runs statements in order. Replicas refuse an ALTER while another is under way.
func define(ctx context.Context, v *server, statements ...string) error {
	const attempts = 8
	settings := map[string]any{"allow_suspicious_low_cardinality_types": 1} // for addresses with few values
	for _, statement := range statements {
		err := v.exec(ctx, settings, statement)
		for n := 1; errorCode(err) == errCannotAssignAlter && n < attempts && retry.Sleep(ctx, retry.Backoff(n)); n++ {
			err = v.exec(ctx, settings, statement)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
