package clickhouse_test

import (
	"testing"
	"time"

	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
)

// saveView fills the slot after those that the store knows.
func saveView(t *testing.T, s *clickhouse.Store) error {
	return s.SaveView(t.Context(), "", func(rows []savedview.Row) (savedview.Row, error) {
		return savedview.Row{Slot: uint32(len(rows)), Version: 1, Time: time.Now(), ID: "a"}, nil
	})
}
