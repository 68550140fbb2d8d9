// Package rewrite replaces whole hours of stored flows, for a replay.
package rewrite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

// The scratch tables of a rewrite. They exist only during one, or after one was cut short.
const (
	stagedTable = "replay_staged"      // the hour as it will be; its comment has the ends that were committed
	lateTable   = "replay_late"        // what workers insert into the hour while it is swapped
	lateView    = "replay_late_view"   // feeds lateTable
	beforeTable = "replay_rollup_copy" // a rollup's hour at one instant
)

// endsLabel tells that comment from one that the staged table has inherited from flows.
const endsLabel = "Weir replays up to offsets "

// ErrRunning means that another process is rewriting the database.
var ErrRunning = errors.New("another replay is running on this database")

// Rewriter replaces whole hours of flows, beside workers that go on inserting.
// For each hour, call Begin, then Stage for its new rows, then Commit.
type Rewriter struct {
	s    *clickhouse.Store
	logs LogIDs
}

// Run calls f while no other process may rewrite this database. First it
// completes whatever an earlier rewrite left half done.
func Run(ctx context.Context, s *clickhouse.Store, logs LogIDs, f func(context.Context, *Rewriter) error) error {
	if s.Cloud() { // the lock and the wait for inserts each see only one of its servers
		return errors.New("a replay cannot be made safe on ClickHouse Cloud, where inserts run on servers that it cannot watch; nothing was replaced")
	}
	g, ctx := errgroup.WithContext(ctx)
	lockCtx, release := context.WithCancel(ctx)
	defer release()
	locked := make(chan struct{})
	g.Go(func() error { return holdLock(lockCtx, s, locked) })
	g.Go(func() error {
		defer release()
		select {
		case <-locked:
		case <-ctx.Done():
			return ctx.Err()
		}
		w := &Rewriter{s, logs}
		if err := w.eachShard(ctx, w.finish); err != nil {
			return fmt.Errorf("completing an interrupted replay: %w", err)
		}
		return f(ctx, w)
	})
	return g.Wait()
}

// holdLock runs an endless query under a fixed id, which the server lets only
// one client do. Unlike a row or a table, it goes when its holder dies.
func holdLock(ctx context.Context, s *clickhouse.Store, locked chan<- struct{}) error {
	const heartbeat, attempts = 200 * time.Millisecond, 6 // a dead holder's query ends at its next heartbeat
	lock := clickhousego.Context(ctx, clickhousego.WithQueryID(s.Database()+":replay"),
		clickhousego.WithSettings(map[string]any{"max_block_size": 1, "max_execution_time": 0}))
	taken := clickhouse.HasCode(proto.ErrQueryWithSameIDIsAlreadyRunning)
	err := retry.UpTo(ctx, attempts, taken, func() error {
		rows, err := s.Shards()[0].Replicas[0].SQL.Query(lock, fmt.Sprintf("SELECT sleepEachRow(%v) FROM system.numbers", heartbeat.Seconds()))
		if err != nil {
			return clickhouse.Explain(err)
		}
		defer rows.Close()
		close(locked)
		for rows.Next() { // reading the heartbeats is what holds the lock
		}
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("lost the connection to ClickHouse that holds the replay's lock; run the replay again: %w", clickhouse.Explain(rows.Err()))
	})
	if taken(err) {
		return ErrRunning
	}
	return err
}

func (w *Rewriter) eachShard(ctx context.Context, f func(context.Context, *clickhouse.Shard) error) error {
	for _, h := range w.s.Shards() {
		if err := f(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

// Begin starts an hour with no rows.
func (w *Rewriter) Begin(ctx context.Context) error {
	return w.eachShard(ctx, func(ctx context.Context, h *clickhouse.Shard) error {
		flows := w.s.Table(schemas.TableFlows)
		tables, err := w.s.Definitions(ctx, h.Replicas[0]) // the order is that of the release that made the table
		if err != nil {
			return err
		}
		return h.Replicas[0].Define(ctx, w.drop(stagedTable),
			fmt.Sprintf("CREATE TABLE %s AS %s ENGINE = MergeTree PARTITION BY %s ORDER BY (%s) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1",
				w.s.Qualified(stagedTable), w.s.Local(schemas.TableFlows), flows.PartitionKey(), tables[w.s.LocalName(flows.Name)].Key))
	})
}

// Abandon drops the staged rows.
func (w *Rewriter) Abandon(ctx context.Context) error {
	return w.eachShard(ctx, func(ctx context.Context, h *clickhouse.Shard) error {
		return h.Replicas[0].Define(ctx, w.drop(stagedTable))
	})
}

// Stage adds new rows of one partition. Many goroutines may call it. After a
// failure the hour must begin again.
func (w *Rewriter) Stage(ctx context.Context, partition int32, b *batch.Flows) error {
	if b.Len() == 0 {
		return nil
	}
	query := clickhouse.InsertQuery(w.s.Qualified(stagedTable), b, clickhouse.Range{TopicID: w.logs.Of(partition)}, w.plainInsert())
	return clickhouse.Explain(w.s.ShardOf(partition).Replicas[0].Send(ctx, query))
}

// plainInsert returns the settings of an insert that is one block, is never
// taken for a duplicate, and does not reach the rollups.
func (w *Rewriter) plainInsert() map[string]any {
	return map[string]any{
		"insert_deduplicate": 0, "async_insert": 0, "max_insert_threads": 1,
		"min_insert_block_size_rows": clickhouse.OneBlock, "min_insert_block_size_bytes": 0,
		"log_comment": w.s.SkipViews(),
	}
}

// Commit swaps the staged rows for the hour's rows of partition p below offset
// ends[p], which workers must have acknowledged. The hour's other rows stay,
// also those that arrive meanwhile. Then it makes the rollups agree.
func (w *Rewriter) Commit(ctx context.Context, hour time.Time, ends []int64) error {
	return w.eachShard(ctx, func(ctx context.Context, h *clickhouse.Shard) error {
		err := h.Replicas[0].Define(ctx, fmt.Sprintf("ALTER TABLE %s MODIFY COMMENT '%s%s'", w.s.Qualified(stagedTable), endsLabel, strings.Trim(fmt.Sprint(ends), "[]")))
		if err != nil {
			return err
		}
		if err := w.swap(ctx, h, hour, ends); err != nil {
			return err
		}
		return w.finish(ctx, h)
	})
}

// swap uses REPLACE PARTITION, which readers see as one step but which discards
// rows inserted since they were copied. So a view catches those first.
func (w *Rewriter) swap(ctx context.Context, h *clickhouse.Shard, hour time.Time, ends []int64) error {
	s, flows := w.s, w.s.Table(schemas.TableFlows)
	kept := fmt.Sprintf("SELECT * FROM %s AS f WHERE %s AND NOT (%s)", s.Local(schemas.TableFlows), flows.During(hour, hour.Add(time.Hour)), below(w.logs, ends))
	for _, v := range h.Replicas {
		err := v.Define(ctx, fmt.Sprintf("CREATE TABLE %s AS %s ENGINE = MergeTree PARTITION BY %s ORDER BY tuple() SETTINGS non_replicated_deduplication_window = %d, fsync_after_insert = 1",
			s.Qualified(lateTable), s.Local(schemas.TableFlows), flows.PartitionKey(), clickhouse.DeduplicationWindow),
			fmt.Sprintf("CREATE MATERIALIZED VIEW %s TO %s AS %s", s.Qualified(lateView), s.Qualified(lateTable), kept))
		if err != nil {
			return err
		}
	}
	if err := awaitInserts(ctx, s, h); err != nil { // those that began before the view do not feed it
		return err
	}
	v := h.Replicas[0]
	if err := s.SyncReplica(ctx, h, v, schemas.TableFlows); err != nil {
		return err
	}
	if err := v.Exec(ctx, w.plainInsert(), "INSERT INTO "+s.Qualified(stagedTable)+" "+kept); err != nil {
		return err
	}
	staged, err := w.scratchHours(ctx, v, stagedTable)
	if err != nil || len(staged) == 0 { // an empty hour would leave finish no trace of it
		return err
	}
	return v.Exec(ctx, map[string]any{"alter_sync": 2},
		fmt.Sprintf("ALTER TABLE %s REPLACE PARTITION %d FROM %s", s.Local(schemas.TableFlows), hour.Unix(), s.Qualified(stagedTable)))
}

// below is the condition that selects the rows of each partition p before offset ends[p].
func below(logs LogIDs, ends []int64) string {
	return fmt.Sprintf("%s AND kafka_offset < arrayElement(CAST(%s, 'Array(UInt64)'), kafka_partition + 1)",
		logs.rows(), strings.ReplaceAll(fmt.Sprint(ends), " ", ", "))
}

// finish does all that follows a swap. It goes by the scratch tables alone, and
// drops them last, so it is right whether or not the swap happened, and however
// often it was interrupted.
func (w *Rewriter) finish(ctx context.Context, h *clickhouse.Shard) error {
	s := w.s
	for _, v := range h.Replicas {
		if err := v.Define(ctx, w.drop(lateView)); err != nil {
			return err
		}
	}
	if err := awaitInserts(ctx, s, h); err != nil {
		return err
	}
	for _, v := range h.Replicas {
		if err := w.restoreLate(ctx, h, v); err != nil {
			return err
		}
	}
	hours, err := w.scratchHours(ctx, h.Replicas[0], stagedTable)
	if err != nil {
		return err
	}
	for _, hour := range hours {
		for _, rollup := range s.Rollups() {
			if err := w.correct(ctx, h, rollup, hour); err != nil {
				return fmt.Errorf("rebuilding %s: %w", rollup.Name, err)
			}
		}
	}
	return h.Replicas[0].Define(ctx, w.drop(beforeTable), w.drop(stagedTable))
}

// restoreLate puts back the caught rows that the swap discarded. One record's
// rows of one hour are stored together, so the offset tells which those are.
func (w *Rewriter) restoreLate(ctx context.Context, h *clickhouse.Shard, v *clickhouse.Server) error {
	s := w.s
	hours, err := w.scratchHours(ctx, v, lateTable)
	if err != nil {
		return err
	}
	// The flows table may have gained a column since an interrupted replay.
	names, err := clickhouse.Values[string](ctx, v, fmt.Sprintf("SELECT name FROM system.columns WHERE database = '%s' AND table = '%s' AND default_kind != 'ALIAS'",
		s.Database(), lateTable))
	if err != nil {
		return err
	}
	for _, hour := range hours {
		if err := s.SyncReplica(ctx, h, v, schemas.TableFlows); err != nil {
			return err
		}
		err := v.Exec(ctx, h.WithQuorum(w.plainInsert()), fmt.Sprintf(
			"INSERT INTO %[1]s (`%[5]s`) SELECT `%[5]s` FROM %[2]s WHERE (%[3]s) NOT IN (SELECT %[3]s FROM %[1]s AS f WHERE %[4]s AND (%[3]s) IN (SELECT %[3]s FROM %[2]s))",
			s.Local(schemas.TableFlows), s.Qualified(lateTable), "kafka_topic_id, kafka_partition, kafka_offset",
			s.Table(schemas.TableFlows).During(hour, hour.Add(time.Hour)), strings.Join(names, "`, `")))
		if err != nil {
			return err
		}
	}
	return v.Define(ctx, w.drop(lateTable))
}

// scratchHours lists the hours in a scratch table, which need not exist.
func (w *Rewriter) scratchHours(ctx context.Context, v *clickhouse.Server, name string) ([]time.Time, error) {
	hours, err := clickhouse.Values[time.Time](ctx, v, "SELECT DISTINCT toStartOfHour(toDateTime(time, 'UTC')) FROM "+w.s.Qualified(name))
	if clickhouse.ErrorCode(err) == proto.ErrUnknownTable {
		return nil, nil
	}
	return hours, err
}

func (w *Rewriter) drop(name string) string {
	return "DROP TABLE IF EXISTS " + w.s.Qualified(name) + " SYNC"
}
