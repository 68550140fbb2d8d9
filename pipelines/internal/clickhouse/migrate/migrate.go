// Package migrate creates and upgrades the ClickHouse tables.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

// migrations take a server from each version of the schema to the next. Every
// statement may run twice, or in two processes at once, with the same result.
// That is why no lock is needed.
var migrations = []func(*clickhouse.Store, *clickhouse.Shard) []string{
	createTables,
}

// Open returns the configured store, after Run.
func Open(ctx context.Context, c *config.Config, t *telemetry.Telemetry) (*clickhouse.Store, error) {
	s, err := clickhouse.Open(ctx, c, t)
	if err != nil {
		return nil, err
	}
	if err := Run(ctx, s); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Run creates or upgrades the tables on every server, and makes their
// retention and custom columns follow the settings. It refuses a schema that a
// later release has made.
func Run(ctx context.Context, s *clickhouse.Store) error {
	for _, h := range s.Shards() {
		var missed []error
		for _, v := range h.Replicas {
			if err := v.SQL.Ping(ctx); err != nil {
				missed = append(missed, fmt.Errorf("cannot reach ClickHouse at %s: %w", v.Addresses[0], err))
			} else if err := migrateServer(ctx, s, h, v); err != nil {
				return fmt.Errorf("migrating database %s: %w", s.Database(), err)
			}
		}
		if len(missed) == len(h.Replicas) {
			return missed[0]
		}
		if len(missed) > 0 {
			s.Log().Warn("a replica was not migrated; run `weir migrate` when it is back", "error", errors.Join(missed...))
		}
	}
	return nil
}

func migrateServer(ctx context.Context, s *clickhouse.Store, h *clickhouse.Shard, v *clickhouse.Server) error {
	versions := s.Qualified("migrations")
	err := v.Define(ctx, "CREATE DATABASE IF NOT EXISTS `"+s.Database()+"`",
		"CREATE TABLE IF NOT EXISTS "+versions+" (version UInt32, applied DateTime('UTC') DEFAULT now()) ENGINE = ReplacingMergeTree ORDER BY version")
	if err != nil {
		return err
	}
	latest, err := clickhouse.Values[uint32](ctx, v, "SELECT max(version) FROM "+versions)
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
			if err := v.Define(ctx, statements(s, h)...); err != nil {
				return err
			}
		}
		if version > int(latest[0]) {
			if err := v.Exec(ctx, map[string]any{"async_insert": 0}, fmt.Sprintf("INSERT INTO %s (version) SELECT %d", versions, version)); err != nil {
				return err
			}
		}
	}
	for _, t := range s.Tables() {
		if err := update(ctx, s, v, t); err != nil {
			return err
		}
	}
	return createNames(ctx, s, v)
}

// CheckRetention fails if Run would change how long a table keeps its rows.
func CheckRetention(ctx context.Context, s *clickhouse.Store) error {
	for _, t := range s.Tables() {
		differs, err := retentionDiffers(ctx, s, s.Shards()[0].Replicas[0], t)
		if err != nil {
			return err
		}
		if differs {
			return fmt.Errorf("table %s.%s has another retention than clickhouse.retention gives it here (%v); "+
				"use the workers' settings, or change the table with `weir migrate` first", s.Database(), t.Name, t.Retention)
		}
	}
	return nil
}

// retentionDiffers is false for a table that does not exist.
func retentionDiffers(ctx context.Context, s *clickhouse.Store, v *clickhouse.Server, t *clickhouse.Table) (bool, error) {
	engine, err := clickhouse.Values[string](ctx, v, fmt.Sprintf("SELECT engine_full FROM system.tables WHERE database = '%s' AND name = '%s'",
		s.Database(), s.LocalName(t.Name)))
	if err != nil || len(engine) == 0 {
		return false, err
	}
	if t.Retention == 0 {
		return strings.Contains(engine[0], " TTL "), nil
	}
	return !strings.Contains(engine[0], ttl(t)), nil
}

// update makes an existing table match the settings.
func update(ctx context.Context, s *clickhouse.Store, v *clickhouse.Server, t *clickhouse.Table) error {
	differs, err := retentionDiffers(ctx, s, v, t)
	switch {
	case differs && t.Retention == 0:
		if err = v.Define(ctx, "ALTER TABLE "+s.Local(t.Name)+" REMOVE TTL"); clickhouse.ErrorCode(err) == proto.ErrBadArguments {
			err = nil // another process has just removed it
		}
	case differs:
		s.Log().Info("changing a table's retention", "table", t.Name, "retention", t.Retention)
		err = v.Define(ctx, "ALTER TABLE "+s.Local(t.Name)+" MODIFY "+ttl(t))
	}
	for _, name := range slices.Compact([]string{s.LocalName(t.Name), t.Name}) {
		if err == nil {
			err = addColumns(ctx, s, v, name, t.Columns)
		}
	}
	return err
}

// addColumns never drops or converts a column, so no setting can lose data.
func addColumns(ctx context.Context, s *clickhouse.Store, v *clickhouse.Server, name string, wanted []clickhouse.Column) error {
	types, err := columnTypes(ctx, s, v, name)
	if err != nil {
		return err
	}
	for _, c := range wanted {
		if typ, exists := types[c.Name]; !exists {
			if err := v.Define(ctx, fmt.Sprintf("ALTER TABLE %s ADD COLUMN IF NOT EXISTS %s", s.Qualified(name), c)); err != nil {
				return err
			}
		} else if typ != c.Type {
			return fmt.Errorf("column %s of table %s is %s, and the settings need %s; drop the column, or give a custom column another name", c.Name, name, typ, c.Type)
		}
	}
	return nil
}

func columnTypes(ctx context.Context, s *clickhouse.Store, v *clickhouse.Server, name string) (map[string]string, error) {
	pairs, err := clickhouse.Values[[]string](ctx, v, fmt.Sprintf("SELECT [name, type] FROM system.columns WHERE database = '%s' AND table = '%s'", s.Database(), name))
	types := map[string]string{}
	for _, pair := range pairs {
		types[pair[0]] = pair[1]
	}
	return types, err
}
