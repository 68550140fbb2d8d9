package rewrite

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// correct makes a rollup agree with the raw rows of one hour, which it spreads into
// the hour before too.
//
// A rollup's partition spans days and workers keep adding to it, so it cannot be
// swapped. Instead this inserts the difference as one block, with negative sums
// where the rollup has too much. They wrap around in UInt64, and so does sum().
//
// A range reaches a rollup's partitions one after the other, so each is corrected by itself.
func (w *Rewriter) correct(ctx context.Context, h *clickhouse.Shard, rollup *clickhouse.Table, hour time.Time) error {
	for start := hour.Add(-spread.Longest).Truncate(rollup.Partition); !start.After(hour); start = start.Add(rollup.Partition) {
		if err := w.correctPartition(ctx, h, rollup, hour, fmt.Sprintf("%s = %d", rollup.PartitionKey(), start.Unix())); err != nil {
			return err
		}
	}
	return nil
}

// correctPartition copies the rollup's rows first, and takes the raw rows only up to the highest
// offset in that copy, or up to the committed end, whichever is higher. A worker stores
// raw rows before it sums them, so all of those are there. Later ranges are on neither
// side of the difference, so they come out once.
func (w *Rewriter) correctPartition(ctx context.Context, h *clickhouse.Shard, rollup *clickhouse.Table, hour time.Time, inPartition string) error {
	s, v := w.s, h.Replicas[0]
	if err := s.SyncReplica(ctx, h, v, rollup.Name); err != nil {
		return err
	}
	err := v.Define(ctx, w.drop(beforeTable), fmt.Sprintf("CREATE TABLE %s ENGINE = MergeTree ORDER BY tuple() AS SELECT * FROM %s AS f WHERE %s AND %s AND %s",
		s.Qualified(beforeTable), s.Local(rollup.Name), rollup.ReceivedIn(hour), inPartition, w.logs.rows()))
	if err != nil {
		return err
	}
	if err := s.SyncReplica(ctx, h, v, schemas.TableFlows); err != nil {
		return err
	}
	ends, err := w.summedEnds(ctx, v)
	if err != nil || len(ends) == 0 {
		return err
	}
	oldKeys, newKeys, err := w.keys(ctx, v, rollup)
	if err != nil {
		return err
	}
	raw := s.RollUpStored(rollup, s.Table(schemas.TableFlows).During(hour, hour.Add(time.Hour))+" AND "+below(w.logs, ends))
	return v.Exec(ctx, h.WithQuorum(w.plainInsert()), fmt.Sprintf("INSERT INTO %[1]s (%[2]s, %[3]s, kafka_offset) SELECT %[2]s, %[4]s, max(Record) FROM ("+
		"SELECT %[5]s, %[6]s, kafka_offset AS Record FROM (%[7]s) WHERE %[8]s UNION ALL SELECT %[2]s, %[9]s, toUInt64(kafka_offset) FROM %[10]s"+
		") GROUP BY %[2]s HAVING %[11]s",
		s.Local(rollup.Name), oldKeys, eachCounter("#", ", "), eachCounter("toUInt64(sum(Signed_#))", ", "),
		newKeys, eachCounter("toInt64(#) AS Signed_#", ", "), raw, inPartition, eachCounter("-toInt64(#)", ", "), s.Qualified(beforeTable),
		eachCounter("sum(Signed_#) != 0", " OR ")))
}

// summedEnds returns, by Kafka partition, the offset after the copied rows or the committed end.
func (w *Rewriter) summedEnds(ctx context.Context, v *clickhouse.Server) ([]int64, error) {
	highest, err := clickhouse.Values[[]uint64](ctx, v, fmt.Sprintf("SELECT [toUInt64(Partition), max(End)] FROM ("+
		"SELECT kafka_partition AS Partition, toUInt64(kafka_offset + 1) AS End FROM %s UNION ALL "+
		"SELECT Place - 1, toUInt64(Text) FROM (SELECT extractAll(comment, '[0-9]+') AS Ends FROM system.tables WHERE database = '%s' AND name = '%s' AND startsWith(comment, '%s')) "+
		"ARRAY JOIN Ends AS Text, arrayEnumerate(Ends) AS Place) GROUP BY Partition ORDER BY Partition",
		w.s.Qualified(beforeTable), w.s.Database(), stagedTable, endsLabel))
	if err != nil || len(highest) == 0 {
		return nil, err
	}
	ends := make([]int64, highest[len(highest)-1][0]+1)
	for _, pair := range highest {
		ends[pair[0]] = int64(pair[1])
	}
	return ends, nil
}

// keys lists the columns that a rollup is grouped by, as its stored rows have them and as new
// rows get them. Those of a lookup that has left the settings stay, and are empty in new rows.
func (w *Rewriter) keys(ctx context.Context, v *clickhouse.Server, rollup *clickhouse.Table) (stored, fresh string, err error) {
	columns, err := clickhouse.Values[[]string](ctx, v, fmt.Sprintf("SELECT [name, type] FROM system.columns WHERE database = '%s' AND table = '%s' AND is_in_sorting_key",
		w.s.Database(), w.s.LocalName(rollup.Name)))
	stored = "`" + strings.Join(rollup.GroupedBy, "`, `") + "`"
	fresh = stored
	for _, c := range columns {
		if !slices.Contains(rollup.GroupedBy, c[0]) {
			stored += ", `" + c[0] + "`"
			fresh += fmt.Sprintf(", defaultValueOfTypeName('%s') AS `%s`", strings.ReplaceAll(c[1], "'", `\'`), c[0])
		}
	}
	return stored, fresh, err
}

// eachCounter writes an expression for each of a rollup's counters, whose name replaces #.
func eachCounter(expression, separator string) string {
	var all []string
	for _, name := range spread.Counters {
		all = append(all, strings.ReplaceAll(expression, "#", name))
	}
	return strings.Join(all, separator)
}

// Compact merges away the negative rows that Commit left in the rollups of
// [from, to), with the rows that they cancel. Sums are right without it.
func (w *Rewriter) Compact(ctx context.Context, from, to time.Time) error {
	empty := eachCounter("# = 0", " AND ")
	wait := map[string]any{"mutations_sync": 2, "alter_sync": 2}
	return w.eachShard(ctx, func(ctx context.Context, h *clickhouse.Shard) error {
		v := h.Replicas[0]
		for _, rollup := range w.s.Rollups() {
			name := w.s.Local(rollup.Name)
			partitions, err := clickhouse.Values[uint32](ctx, v, fmt.Sprintf(
				"SELECT DISTINCT %s FROM %s AS f WHERE %s AND (%s OR %s)",
				rollup.PartitionKey(), name, rollup.During(from.Add(-spread.Longest), to), eachCounter("toInt64(#) < 0", " OR "), empty))
			for _, partition := range partitions {
				if err == nil {
					err = v.Exec(ctx, wait, fmt.Sprintf("OPTIMIZE TABLE %s PARTITION %d FINAL", name, partition))
				}
				if err == nil {
					err = v.Exec(ctx, wait, fmt.Sprintf("ALTER TABLE %s DELETE IN PARTITION %d WHERE %s", name, partition, empty))
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// awaitInserts waits for the changes to this database that run on a shard now.
func awaitInserts(ctx context.Context, s *clickhouse.Store, h *clickhouse.Shard) error {
	running := fmt.Sprintf("SELECT query_id FROM system.processes WHERE query_kind IN ('Insert', 'Alter') AND "+
		"(current_database = '%[1]s' OR position(query, '`%[1]s`.') > 0)", s.Database())
	logLimit := retry.Occasionally()
	for _, v := range h.Replicas {
		ids, err := clickhouse.Values[string](ctx, v, running)
		for start := time.Now(); err == nil && len(ids) > 0; {
			if time.Since(start) > 10*time.Second {
				logLimit.Do(func() { s.Log().Info("waiting for an insert to end", "query_id", ids[0]) })
			}
			if !retry.Sleep(ctx, 50*time.Millisecond) {
				return ctx.Err()
			}
			var now []string
			now, err = clickhouse.Values[string](ctx, v, running)
			ids = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(now, id) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
