package result

import (
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

// QueryCPU returns the processor time that a ClickHouse has spent on queries.
func QueryCPU(tb testing.TB, store *clickhouse.Store) time.Duration {
	tb.Helper()
	const sql = "SELECT sum(value) FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')"
	spent, err := time.ParseDuration(clickhousetest.Query(tb, store, sql) + "us")
	if err != nil {
		tb.Fatal(err)
	}
	return spent
}
