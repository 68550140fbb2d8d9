package clickhouse

import (
	"context"
	"fmt"
	"math"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/schemas"
)

// layOutSavedViews has a row for each change to a view or dashboard, until a merge drops all but the last.
func (t *Table) layOutSavedViews() {
	const packed = "CODEC(ZSTD(1))"
	t.Engine, t.Keys = "ReplacingMergeTree(version)", "ORDER BY (tenant, slot)"
	t.Columns = []Column{
		{"tenant", "String", packed}, {"slot", "UInt32", packed}, {"version", "UInt64", packed}, {"time", "DateTime('UTC')", packed},
		{"id", "String", packed}, {"owner", "String", packed}, {"format", "UInt8", packed}, {"body", "String", packed},
	}
}

// SavedViews returns the present row of each of a tenant's slots.
func (s *Store) SavedViews(ctx context.Context, tenant string) ([]savedview.Row, error) {
	return s.savedViews(ctx, s.Entry(), s.Qualified(schemas.TableSavedViews), tenant)
}

func (s *Store) savedViews(ctx context.Context, v *Server, table, tenant string) (rows []savedview.Row, err error) {
	err = v.SQL.Select(ctx, &rows, "SELECT slot, version, time, id, owner, format, body FROM "+table+" FINAL WHERE tenant = ? ORDER BY slot", tenant)
	if code := ErrorCode(err); code == proto.ErrUnknownTable || code == proto.ErrUnknownDatabase {
		return nil, fmt.Errorf("there is no table %s yet; start a worker, or run `weir migrate`: %w", schemas.TableSavedViews, Explain(err))
	}
	return rows, Explain(err)
}

// SaveView adds the row that decide makes of a tenant's present ones. Only one client at a time changes a tenant's views.
func (s *Store) SaveView(ctx context.Context, tenant string, decide func([]savedview.Row) (savedview.Row, error)) error {
	const table = schemas.TableSavedViews
	err := s.insertLocked(ctx, table, "save-view:"+tenant, math.MaxInt, func(ctx context.Context, v *Server, rows driver.Batch) error {
		present, err := s.savedViews(ctx, v, s.Local(table), tenant)
		if err != nil {
			return err
		}
		r, err := decide(present)
		if err != nil {
			return err
		}
		return rows.Append(tenant, r.Slot, r.Version, r.Time, r.ID, r.Owner, r.Format, r.Body)
	})
	if code := ErrorCode(err); code == errAccessDenied || code == proto.ErrReadonly {
		return fmt.Errorf("%w: the console cannot write to its database; its ClickHouse user needs INSERT on %s", savedview.ErrForbidden, s.LocalName(table))
	}
	return err
}
