package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

// correct makes one hour of a rollup agree with the raw rows.
//
// A rollup's partition spans days and workers keep adding to it, so it cannot be
// swapped. Instead this inserts the difference as one block, with negative sums
// where the rollup has too much. They wrap around in UInt64, and so does sum().
//
// The rollup's rows are copied first, and the raw rows are taken only up to the
// highest offset in that copy, or in the staged hour, whichever is higher. Later
// ranges are on neither side of the difference, so they come out once.
func (w *Rewriter) correct(ctx context.Context, h *shard, rollup *table, hour time.Time) error {
	s, v, next := w.s, h.replicas[0], hour.Add(time.Hour)
	ofTopic := fmt.Sprintf("kafka_topic_id = '%s'", topicText(w.topicID))
	// Each staged row's own insert has then had its turn at the rollup.
	if err := s.awaitInserts(ctx, h); err != nil {
		return err
	}
	if err := s.catchUp(ctx, h, v, rollup.name); err != nil {
		return err
	}
	err := define(ctx, v, w.drop(beforeTable), fmt.Sprintf("CREATE TABLE %s ENGINE = MergeTree ORDER BY tuple() AS SELECT * FROM %s AS f WHERE %s AND %s",
		s.qualified(beforeTable), s.local(rollup.name), rollup.during(hour, next), ofTopic))
	if err != nil {
		return err
	}
	if err := s.awaitInserts(ctx, h); err != nil { // and each copied row's at the raw table
		return err
	}
	if err := s.catchUp(ctx, h, v, "flows"); err != nil {
		return err
	}
	highest, err := column[[]uint64](ctx, v, fmt.Sprintf("SELECT [toUInt64(kafka_partition), max(o)] FROM (SELECT kafka_partition, toUInt64(kafka_offset) AS o FROM %s "+
		"UNION ALL SELECT kafka_partition, kafka_offset FROM %s WHERE %s) GROUP BY kafka_partition ORDER BY kafka_partition",
		s.qualified(beforeTable), s.qualified(stagedTable), ofTopic))
	if err != nil || len(highest) == 0 {
		return err
	}
	ends := make([]int64, highest[len(highest)-1][0]+1)
	for _, pair := range highest {
		ends[pair[0]] = int64(pair[1]) + 1
	}
	raw := s.rollUpStored(rollup, s.flowsTable().during(hour, next)+" AND "+below(w.topicID, ends))
	return v.exec(ctx, plainInsert(), fmt.Sprintf("INSERT INTO %[1]s SELECT time, %[2]s, toUInt64(sum(b)), toUInt64(sum(p)), toUInt64(sum(n)), max(o) FROM ("+
		"SELECT time, %[2]s, toInt64(bytes) AS b, toInt64(packets) AS p, toInt64(flows) AS n, kafka_offset AS o FROM (%[3]s) UNION ALL "+
		"SELECT time, %[2]s, -toInt64(bytes), -toInt64(packets), -toInt64(flows), toUInt64(kafka_offset) FROM %[4]s"+
		") GROUP BY time, %[2]s HAVING sum(b) != 0 OR sum(p) != 0 OR sum(n) != 0",
		s.local(rollup.name), s.dimensionList(), raw, s.qualified(beforeTable)))
}

// Tidy merges away the negative rows that Commit left in the rollups of
// [from, to), with the rows that they cancel. Sums are right without it.
func (w *Rewriter) Tidy(ctx context.Context, from, to time.Time) error {
	wait := map[string]any{"mutations_sync": 2, "alter_sync": 2}
	return w.eachShard(ctx, func(ctx context.Context, h *shard) error {
		v := h.replicas[0]
		for _, rollup := range w.s.rollups() {
			name := w.s.local(rollup.name)
			untidy, err := column[uint32](ctx, v, fmt.Sprintf(
				"SELECT DISTINCT %s FROM %s AS f WHERE %s AND (toInt64(flows) <= 0 OR toInt64(bytes) < 0 OR toInt64(packets) < 0)",
				rollup.partitionOf(), name, rollup.during(from, to)))
			for _, partition := range untidy {
				if err == nil {
					err = v.exec(ctx, wait, fmt.Sprintf("OPTIMIZE TABLE %s PARTITION %d FINAL", name, partition))
				}
				if err == nil {
					err = v.exec(ctx, wait, fmt.Sprintf("ALTER TABLE %s DELETE IN PARTITION %d WHERE flows = 0 AND bytes = 0 AND packets = 0", name, partition))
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
func (s *Store) awaitInserts(ctx context.Context, h *shard) error {
	running := fmt.Sprintf("SELECT query_id FROM system.processes WHERE query_kind IN ('Insert', 'Alter') AND "+
		"(current_database = '%[1]s' OR position(query, '`%[1]s`.') > 0)", s.config.Database)
	for _, v := range h.replicas {
		ids, err := column[string](ctx, v, running)
		for start := time.Now(); err == nil && len(ids) > 0; {
			if time.Since(start) > 10*time.Second {
				s.seldom.Do(func() { s.log.Info("waiting for an insert to end", "query_id", ids[0]) })
			}
			if !retry.Sleep(ctx, 50*time.Millisecond) {
				return ctx.Err()
			}
			var now []string
			now, err = column[string](ctx, v, running)
			ids = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(now, id) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Holding is the stored flows of one hour that came from one Kafka partition.
type Holding struct {
	Hour        time.Time `ch:"hour"`
	Foreign     bool      `ch:"foreign"` // from another topic than the one asked about, or from none
	Partition   uint32    `ch:"kafka_partition"`
	First, Last uint64    // offsets
	Rows        uint64
}

// Holdings describes the stored flows of [from, to).
func (s *Store) Holdings(ctx context.Context, topicID [16]byte, from, to time.Time) ([]Holding, error) {
	var holdings []Holding
	err := s.entry.sql.Select(ctx, &holdings, fmt.Sprintf("SELECT toStartOfHour(toDateTime(time, 'UTC')) AS hour, toBool(kafka_topic_id != '%s') AS foreign, "+
		"kafka_partition, min(kafka_offset) AS First, max(kafka_offset) AS Last, count() AS Rows FROM %s AS f WHERE %s GROUP BY ALL ORDER BY ALL",
		topicText(topicID), s.qualified("flows"), s.flowsTable().during(from, to)))
	return holdings, Explain(err)
}

// CountBelow counts an hour's stored flows of each partition p before offset ends[p].
func (s *Store) CountBelow(ctx context.Context, topicID [16]byte, hour time.Time, ends []int64) (uint64, error) {
	n, err := column[uint64](ctx, s.entry, fmt.Sprintf("SELECT count() FROM %s AS f WHERE %s AND %s",
		s.qualified("flows"), s.flowsTable().during(hour, hour.Add(time.Hour)), below(topicID, ends)))
	if err != nil {
		return 0, err
	}
	return n[0], nil
}
