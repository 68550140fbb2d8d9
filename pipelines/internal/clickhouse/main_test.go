package clickhouse_test

import (
	"testing"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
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
