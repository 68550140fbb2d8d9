package migrate

import (
	"context"
	"fmt"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
)

// CheckRetention fails if a table keeps its rows for another time than the settings say.
func CheckRetention(_ context.Context, s *clickhouse.Store) error {
	for _, t := range s.Tables() {
		if s.Retention(t.Name) != t.Retention {
			return fmt.Errorf("table %s has another retention than clickhouse.retention gives it here; use the workers' settings", t.Name)
		}
	}
	return nil
}
