package clickhouse_test

import (
	"testing"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
)

func TestNamesAreUsableFromSQL(t *testing.T) {
	store := clickhousetest.Open(t)
	for _, names := range []map[uint32]string{{64500: "Old", 64501: "Kept"}, {64500: `O'Neil <b>`}, {64500: `O'Neil <b>`}} {
		must(t, store.AddASNames(t.Context(), names))
	}
	must(t, migrate.Run(t.Context(), store))
	got := clickhousetest.Query(t, store, `SELECT concatWithSeparator('|',
		joinGet('as_names', 'name', toUInt32(64500)), joinGet('as_names', 'name', toUInt32(64501)), joinGet('as_names', 'name', toUInt32(1)),
		joinGet('protocol_names', 'name', toUInt8(17)), joinGet('port_names', 'name', toUInt16(179)),
		(SELECT toString(count()) FROM port_names WHERE port = 53)) = 'O\'Neil <b>|Kept||UDP|bgp|1'`)
	if got != "1" {
		t.Errorf("the names differ; as_names holds:\n%s", clickhousetest.Query(t, store, "SELECT * FROM as_names"))
	}
}
