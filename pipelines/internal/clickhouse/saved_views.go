package clickhouse

import (
	"context"
	"fmt"

	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/pipelines/internal/retry"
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

// SaveView adds the row that decide makes of a tenant's present ones. As in SaveBills, the insert is its own lock.
func (s *Store) SaveView(ctx context.Context, tenant string, decide func([]savedview.Row) (savedview.Row, error)) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	h, t := s.shards[0], s.Table(schemas.TableSavedViews)
	v := h.Replicas[0]
	insert := clickhousego.Context(ctx, clickhousego.WithQueryID(s.Database()+":save-view:"+tenant),
		clickhousego.WithSettings(h.WithQuorum(map[string]any{"async_insert": 0, "replace_running_query": 0})))
	err := s.SyncReplica(ctx, h, v, t.Name)
	if err == nil {
		err = retry.While(ctx, HasCode(proto.ErrQueryWithSameIDIsAlreadyRunning), func() error {
			batch, err := v.SQL.PrepareBatch(insert, "INSERT INTO "+s.Local(t.Name)+" ("+NameList(t.Columns)+")")
			if err != nil {
				return err
			}
			defer batch.Close()
			rows, err := s.savedViews(ctx, v, s.Local(t.Name), tenant)
			if err != nil {
				return err
			}
			r, err := decide(rows)
			if err != nil {
				return err
			}
			if err := batch.Append(tenant, r.Slot, r.Version, r.Time, r.ID, r.Owner, r.Format, r.Body); err != nil {
				return err
			}
			return batch.Send()
		})
	}
	if code := ErrorCode(err); code == errAccessDenied || code == proto.ErrReadonly {
		return fmt.Errorf("%w: the console cannot write to its database; its ClickHouse user needs INSERT on %s", savedview.ErrForbidden, s.LocalName(t.Name))
	}
	return Explain(err)
}
