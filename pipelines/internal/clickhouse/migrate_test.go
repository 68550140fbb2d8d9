package clickhouse_test

import (
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
)

func TestMigrateInManyProcessesAtOnce(t *testing.T) {
	t.Parallel()
	database := "clickhouse.database=crowded"
	for _, set := range []string{"site=a", "clickhouse.retention.flows=0", "enrich.custom_columns=[{name: app, field: 95}]"} {
		var processes sync.WaitGroup
		for range 5 {
			env := clickhousetest.Env(t, database, set)
			processes.Go(func() {
				if err := migrateWith(t, env); err != nil {
					t.Error(err)
				}
			})
		}
		processes.Wait()
	}
	expect(t, clickhousetest.Open(t, database), "SELECT (SELECT max(version) FROM migrations), count(app) FROM flows", "2\t0")
}

func TestMigrateRefuses(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t, "enrich.custom_columns=[{name: app, field: 95}]")
	same := "clickhouse.database=" + s.Database()
	expectError(t, migrateWith(t, clickhousetest.Env(t, same, "enrich.custom_columns=[{name: app, field: 96, type: text}]")),
		"column app of table flows is UInt64")
	clickhousetest.Query(t, s, "INSERT INTO migrations (version) SELECT 99")
	expectError(t, migrateWith(t, clickhousetest.Env(t, same)), "version 99")
}

func TestMigrateAgainKeepsTheTokens(t *testing.T) {
	t.Parallel()
	c := newFixture(t, clickhousetest.Open(t))
	c.insert()
	must(t, migrate.Run(t.Context(), c.s))
	c.insert()
	c.expectOnce()
}

func TestMigrateAddsARollupToADatabaseInUse(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	insertAged(t, s, time.Hour)
	for _, sql := range []string{"DROP TABLE flows_5m_view", "DROP TABLE flows_5m", "ALTER TABLE flows RESET SETTING fsync_after_insert"} {
		clickhousetest.Query(t, s, sql)
	}
	s, _ = remigrate(t, s, false)
	b, r := aged(s, 0, 1)
	must(t, s.Insert(t.Context(), b, r))
	expect(t, s, "SELECT (SELECT sum(flows) FROM flows_1h), sum(flows) FROM flows_5m", "2\t1")
	if now := time.Now(); !s.Oldest("flows_5m", now).After(now.Add(-time.Minute)) || now.Sub(s.Oldest("flows_1h", now)) != 1825*day {
		t.Errorf("queries trust the new rollup from %v, and the old from %v", s.Oldest("flows_5m", now), s.Oldest("flows_1h", now))
	}
	expect(t, s, "SELECT engine_full LIKE '%fsync_after_insert = 1%' FROM system.tables WHERE database = currentDatabase() AND name = 'flows'", "1")
}
