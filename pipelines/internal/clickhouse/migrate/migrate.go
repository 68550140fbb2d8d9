// Package migrate creates and upgrades the ClickHouse tables. Every statement
// may run twice, or in two processes at once, with the same result. That is why
// no lock is needed.
package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
)

// steps take a server from each version of the schema to the next. New columns,
// indexes, settings and views need none, but a release that adds any needs a version.
var steps = [clickhouse.Format]func(*migration, context.Context, *server) error{
	(*migration).createTables,
	(*migration).keyCarriedRoutesByLink,
}

// Run is Apply for a process that must go on: it deletes nothing, and logs what it kept.
func Run(ctx context.Context, s *clickhouse.Store) error {
	kept, err := Apply(ctx, s, false)
	for _, sentence := range kept {
		s.Log().Warn(sentence, "advice", "only `weir migrate --delete-older-data` shortens a retention")
	}
	return err
}

// Apply creates or upgrades the tables on every server, adds custom columns, and
// applies each retention whose key is set. It shortens one only with deleteOlder,
// and returns a message for each that it left as it was. It refuses a schema that
// a later release has made.
func Apply(ctx context.Context, s *clickhouse.Store, deleteOlder bool) (kept []string, err error) {
	m := &migration{Store: s, deleteOlder: deleteOlder}
	err = m.inspect(ctx)
	for i := 0; err == nil && i < len(m.servers); i++ {
		err = m.migrate(ctx, m.servers[i])
	}
	if err != nil {
		return nil, fmt.Errorf("migrating database %s: %w", s.Database(), err)
	}
	return m.kept, s.Refresh(ctx)
}

type migration struct {
	*clickhouse.Store
	deleteOlder bool
	servers     []*server
	kept        []string
}

func (m *migration) migrate(ctx context.Context, v *server) error {
	versions := m.Qualified("migrations")
	err := v.Define(ctx,
		"CREATE DATABASE IF NOT EXISTS `"+m.Database()+"`",
		"CREATE TABLE IF NOT EXISTS "+versions+" (version UInt32, applied DateTime('UTC') DEFAULT now()) ENGINE = ReplacingMergeTree ORDER BY version")
	if err != nil {
		return err
	}
	latest, err := clickhouse.Values[uint32](ctx, v.Server, "SELECT max(version) FROM "+versions)
	if err != nil {
		return err
	}
	if int(latest[0]) > len(steps) {
		return fmt.Errorf("its schema is version %d, and this release knows up to %d; upgrade weir", latest[0], len(steps))
	}
	// The first step always runs, so that a table which is new or was dropped is made.
	for i, step := range steps {
		version := i + 1
		if version == 1 || version > int(latest[0]) {
			if err := step(m, ctx, v); err != nil {
				return err
			}
		}
		if version > int(latest[0]) {
			if err := v.Exec(ctx, map[string]any{"async_insert": 0}, fmt.Sprintf("INSERT INTO %s (version) SELECT %d", versions, version)); err != nil {
				return err
			}
		}
	}
	for _, t := range m.Tables() {
		if err := m.update(ctx, v, t); err != nil {
			return err
		}
	}
	if err := m.updateViews(ctx, v); err != nil {
		return err
	}
	if err := m.updateCountingViews(ctx, v); err != nil {
		return err
	}
	if v.tables, err = m.Definitions(ctx, v.Server); err != nil { // the next server may copy them
		return err
	}
	return createNames(ctx, m.Store, v.Server)
}

// update makes an existing table match the settings.
func (m *migration) update(ctx context.Context, v *server, t *clickhouse.Table) error {
	if err := m.addSettings(ctx, v, t); err != nil {
		return err
	}
	for _, name := range slices.Compact([]string{m.LocalName(t.Name), t.Name}) {
		if err := m.addColumns(ctx, v, name, t.Columns, t.GroupedBy); err != nil {
			return err
		}
	}
	if err := m.applyRetention(ctx, v, t); err != nil {
		return err
	}
	return m.updateIndexes(ctx, v, t) // last, since a later ALTER could wait for its work
}
