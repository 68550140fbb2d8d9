package clickhouse_test

import (
	"errors"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

func TestDefinitionsStampChangesOnlyWithADefinition(t *testing.T) {
	s := clickhousetest.Open(t)
	after := func(sql string) (stamp uint64) {
		must(t, s.Conn().Exec(t.Context(), sql))
		weirtest.Eventually(t, func() error {
			if stamp = clickhouse.DefinitionsStamp(s, t.Context()); stamp == 0 {
				return errors.New("there is no stamp")
			}
			return nil
		})
		return stamp
	}
	first := after("SELECT 1")
	if after("INSERT INTO exporter_health (time) VALUES (now())") != first {
		t.Error("an insert changes the stamp")
	}
	if after("ALTER TABLE exporter_health MODIFY TTL time + INTERVAL 9 DAY") == first {
		t.Error("a new retention leaves the stamp as it was")
	}
}
