package clickhouse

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
)

// The scratch tables of a rewrite. They exist only during one, or after one was cut short.
const (
	stagedTable = "replay_staged"      // the hour as it will be
	lateTable   = "replay_late"        // what workers insert into the hour while it is swapped
	lateView    = "replay_late_view"   // feeds lateTable
	beforeTable = "replay_rollup_copy" // a rollup's hour at one instant
)

// ErrRewriteRunning means that another process is rewriting the database.
var ErrRewriteRunning = errors.New("another replay is running on this database")

// Rewriter replaces whole hours of flows, beside workers that go on inserting.
// For each hour, call Begin, then Stage for its new rows, then Commit.
type Rewriter struct {
	s       *Store
	topicID [16]byte
}

// Rewrite calls f while no other process may rewrite this database. First it
// completes whatever an earlier rewrite left half done.
func (s *Store) Rewrite(ctx context.Context, topicID [16]byte, f func(context.Context, *Rewriter) error) error {
	g, ctx := errgroup.WithContext(ctx)
	lockCtx, release := context.WithCancel(ctx)
	defer release()
	locked := make(chan struct{})
	g.Go(func() error { return s.holdLock(lockCtx, locked) })
	g.Go(func() error {
		defer release()
		select {
		case <-locked:
		case <-ctx.Done():
			return ctx.Err()
		}
		w := &Rewriter{s, topicID}
		if err := w.eachShard(ctx, w.finish); err != nil {
			return fmt.Errorf("completing an interrupted replay: %w", err)
		}
		return f(ctx, w)
	})
	return g.Wait()
}

// holdLock runs an endless query under a fixed id, which the server lets only
// one client do. Unlike a row or a table, it goes when its holder dies.
func (s *Store) holdLock(ctx context.Context, locked chan<- struct{}) error {
	const heartbeat, patience = 200 * time.Millisecond, 3 * time.Second
	lock := clickhousego.Context(ctx, clickhousego.WithQueryID(s.config.Database+":replay"),
		clickhousego.WithSettings(map[string]any{"max_block_size": 1, "max_execution_time": 0}))
	for start := time.Now(); ; time.Sleep(heartbeat) { // a dead holder's query ends at its next heartbeat
		rows, err := s.shards[0].replicas[0].sql.Query(lock, fmt.Sprintf("SELECT sleepEachRow(%v) FROM system.numbers", heartbeat.Seconds()))
		if errorCode(err) == proto.ErrQueryWithSameIDIsAlreadyRunning {
			if time.Since(start) < patience {
				continue
			}
			return ErrRewriteRunning
		} else if err != nil {
			return Explain(err)
		}
		defer rows.Close()
		close(locked)
		for rows.Next() { // reading the heartbeats is what holds the lock
		}
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("lost the connection that keeps other replays out: %w", Explain(rows.Err()))
	}
}

func (w *Rewriter) eachShard(ctx context.Context, f func(context.Context, *shard) error) error {
	for _, h := range w.s.shards {
		if err := f(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

// Begin starts an hour with no rows.
func (w *Rewriter) Begin(ctx context.Context) error {
	return w.eachShard(ctx, func(ctx context.Context, h *shard) error {
		flows := w.s.flowsTable()
		return define(ctx, h.replicas[0], w.drop(stagedTable),
			fmt.Sprintf("CREATE TABLE %s AS %s ENGINE = MergeTree PARTITION BY %s %s SETTINGS fsync_after_insert = 1, fsync_part_directory = 1",
				w.s.qualified(stagedTable), w.s.local("flows"), flows.partitionOf(), flows.keys))
	})
}

// Abandon drops the staged rows.
func (w *Rewriter) Abandon(ctx context.Context) error {
	return w.eachShard(ctx, func(ctx context.Context, h *shard) error { return define(ctx, h.replicas[0], w.drop(stagedTable)) })
}

// Stage adds new rows of one partition. Many goroutines may call it. After a
// failure the hour must begin again.
func (w *Rewriter) Stage(ctx context.Context, partition int32, b *batch.Flows) error {
	if b.Len() == 0 {
		return nil
	}
	query := insertQuery(w.s.qualified(stagedTable), b, Range{TopicID: w.topicID}, plainInsert())
	return Explain(w.s.shardOf(partition).replicas[0].send(ctx, query))
}

// plainInsert returns the settings of an insert that is one block, is never
// taken for a twin, and does not reach the rollups.
func plainInsert() map[string]any {
	return map[string]any{
		"insert_deduplicate": 0, "async_insert": 0, "max_insert_threads": 1,
		"min_insert_block_size_rows": oneBlock, "min_insert_block_size_bytes": 0,
		"log_comment": skip("flows_1m") + skip("flows_5m") + skip("flows_1h"),
	}
}

// Commit swaps the staged rows for the hour's rows of partition p below offset
// ends[p], which workers must have acknowledged. The hour's other rows stay,
// also those that arrive meanwhile. Then it makes the rollups agree.
func (w *Rewriter) Commit(ctx context.Context, hour time.Time, ends []int64) error {
	return w.eachShard(ctx, func(ctx context.Context, h *shard) error {
		if err := w.swap(ctx, h, hour, ends); err != nil {
			return err
		}
		return w.finish(ctx, h)
	})
}

// swap uses REPLACE PARTITION, which readers see as one step but which discards
// rows inserted since they were copied. So a view catches those first.
func (w *Rewriter) swap(ctx context.Context, h *shard, hour time.Time, ends []int64) error {
	s, flows := w.s, w.s.flowsTable()
	kept := fmt.Sprintf("SELECT * FROM %s AS f WHERE %s AND NOT (%s)", s.local("flows"), flows.during(hour, hour.Add(time.Hour)), below(w.topicID, ends))
	for _, v := range h.replicas {
		err := define(ctx, v,
			fmt.Sprintf("CREATE TABLE %s AS %s ENGINE = MergeTree PARTITION BY %s ORDER BY tuple() SETTINGS non_replicated_deduplication_window = %d, fsync_after_insert = 1",
				s.qualified(lateTable), s.local("flows"), flows.partitionOf(), deduplicationWindow),
			fmt.Sprintf("CREATE MATERIALIZED VIEW %s TO %s AS %s", s.qualified(lateView), s.qualified(lateTable), kept))
		if err != nil {
			return err
		}
	}
	if err := s.awaitInserts(ctx, h); err != nil { // those that began before the view do not feed it
		return err
	}
	v := h.replicas[0]
	if err := s.catchUp(ctx, h, v, "flows"); err != nil {
		return err
	}
	if err := v.exec(ctx, plainInsert(), "INSERT INTO "+s.qualified(stagedTable)+" "+kept); err != nil {
		return err
	}
	staged, err := w.scratchHours(ctx, v, stagedTable)
	if err != nil || len(staged) == 0 { // an empty hour would leave finish no trace of it
		return err
	}
	return v.exec(ctx, map[string]any{"alter_sync": 2},
		fmt.Sprintf("ALTER TABLE %s REPLACE PARTITION %d FROM %s", s.local("flows"), hour.Unix(), s.qualified(stagedTable)))
}

// below is the condition that selects the rows of each partition p before offset ends[p].
func below(topicID [16]byte, ends []int64) string {
	return fmt.Sprintf("kafka_topic_id = '%s' AND kafka_offset < arrayElement(CAST(%s, 'Array(UInt64)'), kafka_partition + 1)",
		topicText(topicID), strings.ReplaceAll(fmt.Sprint(ends), " ", ", "))
}

// finish does all that follows a swap. It goes by the scratch tables alone, and
// drops them last, so it is right whether or not the swap happened, and however
// often it was interrupted.
func (w *Rewriter) finish(ctx context.Context, h *shard) error {
	s := w.s
	for _, v := range h.replicas {
		if err := define(ctx, v, w.drop(lateView)); err != nil {
			return err
		}
	}
	if err := s.awaitInserts(ctx, h); err != nil {
		return err
	}
	for _, v := range h.replicas {
		if err := w.restoreLate(ctx, h, v); err != nil {
			return err
		}
	}
	hours, err := w.scratchHours(ctx, h.replicas[0], stagedTable)
	if err != nil {
		return err
	}
	for _, hour := range hours {
		for _, rollup := range s.rollups() {
			if err := w.correct(ctx, h, rollup, hour); err != nil {
				return fmt.Errorf("rebuilding %s: %w", rollup.name, err)
			}
		}
	}
	return define(ctx, h.replicas[0], w.drop(beforeTable), w.drop(stagedTable))
}

// restoreLate puts back the caught rows that the swap discarded. One record's
// rows of one hour are stored together, so the offset tells which those are.
func (w *Rewriter) restoreLate(ctx context.Context, h *shard, v *server) error {
	s := w.s
	hours, err := w.scratchHours(ctx, v, lateTable)
	if err != nil {
		return err
	}
	// The flows table may have gained a column since an interrupted replay.
	names, err := column[string](ctx, v, fmt.Sprintf("SELECT name FROM system.columns WHERE database = '%s' AND table = '%s' AND default_kind != 'ALIAS'",
		s.config.Database, lateTable))
	if err != nil {
		return err
	}
	for _, hour := range hours {
		if err := s.catchUp(ctx, h, v, "flows"); err != nil {
			return err
		}
		err := v.exec(ctx, plainInsert(), fmt.Sprintf(
			"INSERT INTO %[1]s (`%[5]s`) SELECT `%[5]s` FROM %[2]s WHERE (%[3]s) NOT IN (SELECT %[3]s FROM %[1]s AS f WHERE %[4]s AND (%[3]s) IN (SELECT %[3]s FROM %[2]s))",
			s.local("flows"), s.qualified(lateTable), "kafka_topic_id, kafka_partition, kafka_offset",
			s.flowsTable().during(hour, hour.Add(time.Hour)), strings.Join(names, "`, `")))
		if err != nil {
			return err
		}
	}
	return define(ctx, v, w.drop(lateTable))
}

// scratchHours lists the hours in a scratch table, which need not exist.
func (w *Rewriter) scratchHours(ctx context.Context, v *server, name string) ([]time.Time, error) {
	hours, err := column[time.Time](ctx, v, "SELECT DISTINCT toStartOfHour(toDateTime(time, 'UTC')) FROM "+w.s.qualified(name))
	if errorCode(err) == proto.ErrUnknownTable {
		return nil, nil
	}
	return hours, err
}

func (w *Rewriter) drop(name string) string {
	return "DROP TABLE IF EXISTS " + w.s.qualified(name) + " SYNC"
}
