// Package clickhousetest gives a package's tests a real ClickHouse: one embedded
// engine for them all, and a database for each.
package clickhousetest

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/ch-go"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/embedded"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

var (
	shared    func() (address string, err error)
	databases atomic.Int32
)

// Main must be the package's TestMain. The engine's process is the test binary,
// run again, and Main gives it that part in place of the tests.
func Main(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == embedded.ChildCommand {
		if err := embedded.RunChild(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	shared = sync.OnceValues(func() (string, error) { return start(ctx, &running) })
	m.Run()
	stop()
	running.Wait()
}

func start(ctx context.Context, running *sync.WaitGroup) (string, error) {
	if address := os.Getenv("WEIR_TEST_CLICKHOUSE"); address != "" { // test/clickhouse serves other versions
		return address, nil
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	l.Close()
	dir, err := os.MkdirTemp("", "weir-clickhouse")
	if err != nil {
		return "", err
	}
	e, err := embedded.NewClickHouse(ctx, embedded.ClickHouseOptions{Dir: dir, Listen: l.Addr().String(), Progress: os.Stderr})
	running.Go(func() {
		defer os.RemoveAll(dir)
		if err == nil {
			_ = e.Run(ctx) // the tests see its death for themselves
		}
	})
	return l.Addr().String(), err
}

// Env returns default settings that name a new database on the shared engine,
// then changed by "key=value" pairs.
func Env(tb testing.TB, sets ...string) *stage.Env {
	tb.Helper()
	address, err := shared()
	if err != nil {
		tb.Fatal(err)
	}
	return EnvAt(tb, address, sets...)
}

// EnvAt is Env for the server at an address.
func EnvAt(tb testing.TB, address string, sets ...string) *stage.Env {
	tb.Helper()
	source := config.Source{Sets: append([]string{
		"clickhouse.addresses=" + address, fmt.Sprint("clickhouse.database=test", os.Getpid(), "_", databases.Add(1)), "http.listen=",
	}, sets...)}
	loaded, err := source.Load()
	if err != nil {
		tb.Fatal(err)
	}
	return stage.NewEnv("test", config.NewLive(source, loaded), tb.Output())
}

// Open returns the store of a new Env, with its tables made.
func Open(tb testing.TB, sets ...string) *clickhouse.Store {
	tb.Helper()
	return OpenEnv(tb, Env(tb, sets...))
}

// OpenEnv returns env's store, with its tables made.
func OpenEnv(tb testing.TB, env *stage.Env) *clickhouse.Store {
	tb.Helper()
	store, err := clickhouse.Open(tb.Context(), env.Config, env.Telemetry)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { store.Close() })
	if err := migrate.Run(tb.Context(), store); err != nil {
		tb.Fatal(err)
	}
	return store
}

// Query runs a statement and returns its rows as TSV, with no header or last newline.
func Query(tb testing.TB, store *clickhouse.Store, sql string) string {
	tb.Helper()
	result, err := store.Query(tb.Context(), sql, nil, nil)
	if err != nil {
		tb.Fatalf("%s: %v", sql, err)
	}
	var out strings.Builder
	w := output.New(&out, output.TSV, result.Names...)
	if err := result.Each(func(row []any) error { return w.Row(row...) }); err != nil {
		tb.Fatalf("%s: %v", sql, err)
	}
	_ = w.Close() // a strings.Builder never fails
	_, rows, _ := strings.Cut(out.String(), "\n")
	return strings.TrimSuffix(rows, "\n")
}

// InsertAsFormat1 stores a range as the first release's worker does, which leaves the rollups to the views.
func InsertAsFormat1(ctx context.Context, store *clickhouse.Store, b clickhouse.Batch, r clickhouse.Range) error {
	return store.Entry().Send(ctx, Format1Insert(store, b, r))
}

// Format1Insert is the query of InsertAsFormat1.
func Format1Insert(store *clickhouse.Store, b clickhouse.Batch, r clickhouse.Range) ch.Query {
	return clickhouse.InsertQuery(store.Local(b.Table()), b, r, map[string]any{
		"insert_deduplication_token":                         fmt.Sprintf("%s:%d:%d:%d", clickhouse.TopicText(r.TopicID), r.Partition, r.From, r.To),
		"deduplicate_blocks_in_dependent_materialized_views": 1,
		"async_insert":                       0,
		"max_block_size":                     1 << 22,
		"group_by_two_level_threshold":       0,
		"group_by_two_level_threshold_bytes": 0,
		"optimize_on_insert":                 0,
		"max_insert_threads":                 1,
		"max_insert_block_size":              clickhouse.OneBlock,
		"min_insert_block_size_rows":         clickhouse.OneBlock,
		"min_insert_block_size_bytes":        0,
	})
}
