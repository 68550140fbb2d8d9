package clickhouse

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

// The small tables are written a row at a time, and need no deduplication tokens.

// insertStatement inserts into every column of a shard's table.
func (s *Store) insertStatement(table string) string {
	return "INSERT INTO " + s.Local(table) + " (" + NameList(s.Table(table).Columns) + ")"
}

// saveRows stores n rows of a table in which a row that is stored again replaces itself.
func (s *Store) saveRows(ctx context.Context, table string, partition int32, n int, row func(i int) []any) error {
	if n == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	h := s.ShardOf(partition)
	ctx = clickhousego.Context(ctx, clickhousego.WithSettings(h.WithQuorum(map[string]any{"async_insert": 0, "max_partitions_per_insert_block": 0})))
	return Explain(h.try(func(v *Server) error {
		rows, err := v.SQL.PrepareBatch(ctx, s.insertStatement(table))
		if err != nil {
			return err
		}
		defer rows.Close()
		for i := range n {
			if err := rows.Append(row(i)...); err != nil {
				return err
			}
		}
		return rows.Send()
	}))
}

// insertLocked inserts the rows that fill appends, while no other client holds the same lock.
//
// Every client inserts on the same server, with the lock's name as its query id, and the
// server gives an id to one client at a time. Fill runs while the insert is open, so what it
// reads stays true until the insert ends. A client that loses the lock also loses its insert.
func (s *Store) insertLocked(ctx context.Context, table, lock string, attempts int, fill func(context.Context, *Server, driver.Batch) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	h := s.shards[0]
	v := h.Replicas[0]
	if err := s.SyncReplica(ctx, h, v, table); err != nil {
		return err
	}
	insert := clickhousego.Context(ctx, clickhousego.WithQueryID(s.Database()+":"+lock),
		clickhousego.WithSettings(h.WithQuorum(map[string]any{"async_insert": 0, "replace_running_query": 0})))
	return Explain(retry.UpTo(ctx, attempts, HasCode(proto.ErrQueryWithSameIDIsAlreadyRunning), func() error {
		rows, err := v.SQL.PrepareBatch(insert, s.insertStatement(table))
		if err != nil {
			return err
		}
		defer rows.Close()
		if err := fill(ctx, v, rows); err != nil {
			return err
		}
		return rows.Send()
	}))
}

func asIPv6(a netip.Addr) netip.Addr { return netip.AddrFrom16(a.As16()) }

// readShard reads what a partition has stored in a table, for which the query has a %s.
func (s *Store) readShard(ctx context.Context, partition int32, table string, into any, query string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	h := s.ShardOf(partition)
	return Explain(h.try(func(v *Server) error {
		if err := s.SyncReplica(ctx, h, v, table); err != nil {
			return err
		}
		return v.SQL.Select(ctx, into, fmt.Sprintf(query, s.Local(table)), args...)
	}))
}
