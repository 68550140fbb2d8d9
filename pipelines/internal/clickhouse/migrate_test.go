package clickhouse_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, want)
	}
}

func open(t *testing.T, env *stage.Env) (*clickhouse.Store, error) {
	s, err := clickhouse.Open(t.Context(), env.Config, env.Telemetry)
	if err == nil {
		t.Cleanup(func() { s.Close() })
	}
	return s, err
}

func migrateWith(t *testing.T, env *stage.Env) error {
	s, err := open(t, env)
	if err != nil {
		return err
	}
	return migrate.Run(t.Context(), s)
}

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

func TestOpenSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	_, err := open(t, clickhousetest.Env(t, "clickhouse.addresses="+weirtest.FreeAddress(t)))
	expectError(t, err, "cannot reach ClickHouse at 127.0.0.1:")
	env := clickhousetest.Env(t, "worker.output_topic=enriched", "worker.output_only=true", "clickhouse.embedded_listen="+weirtest.FreeAddress(t))
	env.Config.ClickHouse.Addresses = nil
	_, err = open(t, env)
	expectError(t, err, "with worker.output_only")
	_, err = open(t, clickhousetest.Env(t, "clickhouse.username=nobody", "clickhouse.password=hunter2"))
	if expectError(t, err, `refused user "nobody"`); strings.Contains(err.Error(), "hunter2") {
		t.Error("the password is in the message")
	}
	_, err = open(t, clickhousetest.Env(t, "clickhouse.cluster=nowhere"))
	expectError(t, err, `no cluster "nowhere"`)
}
