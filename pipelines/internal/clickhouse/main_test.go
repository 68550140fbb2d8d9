package clickhouse_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/embedded"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func TestMain(m *testing.M) { clickhousetest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, s *clickhouse.Store, sql, want string) {
	t.Helper()
	if got := clickhousetest.Query(t, s, sql); got != want {
		t.Errorf("%s\n got: %q\nwant: %q", sql, got, want)
	}
}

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

const day = 24 * time.Hour

// remigrate migrates a store's database as another process would, with other settings.
func remigrate(t *testing.T, s *clickhouse.Store, deleteOlder bool, sets ...string) (other *clickhouse.Store, kept string) {
	t.Helper()
	other, err := open(t, clickhousetest.Env(t, append(sets, "clickhouse.database="+s.Database())...))
	must(t, err)
	messages, err := migrate.Apply(t.Context(), other, deleteOlder)
	must(t, err)
	return other, strings.Join(messages, "\n")
}

// saveView fills the slot after those that the store knows.
func saveView(t *testing.T, s *clickhouse.Store) error {
	return s.SaveView(t.Context(), "", func(rows []savedview.Row) (savedview.Row, error) {
		return savedview.Row{Slot: uint32(len(rows)), Version: 1, Time: time.Now(), ID: "a"}, nil
	})
}

// runEngine starts an engine of the test's own. Wait returns its result once it has died.
func runEngine(t *testing.T, dir, address string) (pid int, wait func() error) {
	e, err := embedded.NewClickHouse(t.Context(), embedded.ClickHouseOptions{Dir: dir, Listen: address, Progress: t.Output()})
	must(t, err)
	result := make(chan error, 1)
	go func() { result <- e.Run(t.Context()) }()
	wait = sync.OnceValue(func() error { return <-result })
	t.Cleanup(func() { _ = wait() })
	return e.PID(), wait
}
