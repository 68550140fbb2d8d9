package clickhouse_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/rewrite"
	"github.com/weirflow/weir/schemas"
)

// inFirstHour returns one flow for each offset of a range, in the hour after midnight.
func inFirstHour(s *clickhouse.Store, r clickhouse.Range, dstAS uint32) *batch.Flows {
	b := s.NewBatch()
	for offset := r.From; offset < r.To; offset++ {
		b.Append([]schemas.Flow{{
			Time: schemas.At(midnight.Add(time.Duration(offset%60) * time.Minute)), DstAS: dstAS,
			Bytes: 100, Packets: 1, SamplingRate: 10, KafkaPartition: r.Partition, KafkaOffset: offset,
		}})
	}
	return b
}

// rewriteFirstHour replaces the rows of ranges that start at offset 0, one for each partition.
func rewriteFirstHour(ctx context.Context, s *clickhouse.Store, dstAS uint32, ranges ...clickhouse.Range) error {
	return rewrite.Run(ctx, s, rewrite.LogIDs{{}}, func(ctx context.Context, w *rewrite.Rewriter) error {
		err := w.Begin(ctx)
		var ends []int64
		for _, r := range ranges {
			err = errors.Join(err, w.Stage(ctx, r.Partition, inFirstHour(s, r, dstAS)))
			ends = append(ends, r.To)
		}
		if err != nil {
			return err
		}
		return errors.Join(w.Commit(ctx, midnight, ends), w.Compact(ctx, midnight, midnight.Add(time.Hour)))
	})
}

func TestRewriteReplacesAnHour(t *testing.T) {
	t.Parallel()
	s, old, later := clickhousetest.Open(t), clickhouse.Range{To: 100}, clickhouse.Range{From: 100, To: 101}
	must(t, errors.Join(s.Insert(t.Context(), inFirstHour(s, old, 1), old), s.Insert(t.Context(), inFirstHour(s, later, 9), later)))
	must(t, rewriteFirstHour(t.Context(), s, 2, old))
	expect(t, s, "SELECT dst_as, sum(flows) FROM flows_1h GROUP BY ALL ORDER BY ALL", "2\t100\n9\t1")
	expectRollupsMatch(t, s, "dst_as")
}

func TestRewriteBesideAWorkerAndAReader(t *testing.T) {
	t.Parallel()
	s, old := clickhousetest.Open(t), clickhouse.Range{To: 100}
	must(t, s.Insert(t.Context(), inFirstHour(s, old, 1), old))
	var (
		others sync.WaitGroup
		stop   atomic.Bool
		next   = old.To
	)
	others.Go(func() {
		for ; !stop.Load(); next++ {
			r := clickhouse.Range{From: next, To: next + 1}
			for err := s.Insert(t.Context(), inFirstHour(s, r, 9), r); err != nil; err = s.Reconcile(t.Context(), inFirstHour(s, r, 9), r, nil) {
				t.Log(err)
			}
		}
	})
	others.Go(func() {
		for ; !stop.Load(); time.Sleep(20 * time.Millisecond) {
			expect(t, s, "SELECT (SELECT count() FROM flows WHERE dst_as < 9), sum(flows) FROM flows_5m WHERE dst_as < 9", "100\t100")
		}
	})
	err := errors.Join(rewriteFirstHour(t.Context(), s, 2, old), rewriteFirstHour(t.Context(), s, 3, old))
	stop.Store(true)
	others.Wait()
	must(t, err)
	want := fmt.Sprintf("3\t100\n9\t%d", next-old.To)
	expect(t, s, "SELECT dst_as, count() FROM flows GROUP BY ALL ORDER BY ALL", want)
	expect(t, s, "SELECT dst_as, sum(flows) FROM flows_1m GROUP BY ALL ORDER BY ALL", want)
	expectRollupsMatch(t, s, "dst_as")
	expectProjectionsMatch(t, s)
	expect(t, s, "SHOW TABLES LIKE 'replay%'", "")
}

func TestRewriteCompletesOneThatFailedAfterItsSwap(t *testing.T) {
	t.Parallel()
	s, old := clickhousetest.Open(t), clickhouse.Range{To: 100}
	must(t, s.Insert(t.Context(), inFirstHour(s, old, 1), old))
	clickhousetest.Query(t, s, "ALTER TABLE flows_5m ADD CONSTRAINT broken CHECK dst_as = 0")
	expectError(t, rewrite.Run(t.Context(), s, rewrite.LogIDs{old.TopicID}, func(ctx context.Context, w *rewrite.Rewriter) error {
		must(t, errors.Join(w.Begin(ctx), w.Stage(ctx, 0, inFirstHour(s, old, 2))))
		return w.Commit(ctx, midnight, []int64{old.To})
	}), "rebuilding flows_5m")
	clickhousetest.Query(t, s, "ALTER TABLE flows_5m DROP CONSTRAINT broken")
	must(t, rewrite.Run(t.Context(), s, rewrite.LogIDs{old.TopicID}, func(ctx context.Context, _ *rewrite.Rewriter) error {
		if err := rewriteFirstHour(ctx, s, 3, old); !errors.Is(err, rewrite.ErrRunning) {
			t.Errorf("a second rewrite at once gives %v", err)
		}
		return nil
	}))
	expect(t, s, "SELECT dst_as, count() FROM flows GROUP BY ALL", "2\t100")
	expectRollupsMatch(t, s, "dst_as")
}

func TestRewriteRestoresRowsThatASwapDiscarded(t *testing.T) {
	t.Parallel()
	s, kept := clickhousetest.Open(t), clickhouse.Range{To: 5}
	must(t, s.Insert(t.Context(), inFirstHour(s, kept, 1), kept))
	// A replay died after its swap. It had caught offsets 3 to 5, and the last is not in flows.
	for _, sql := range []string{
		"CREATE TABLE replay_late AS flows ENGINE = MergeTree ORDER BY tuple() SETTINGS allow_suspicious_low_cardinality_types = 1",
		"INSERT INTO replay_late SELECT * REPLACE (kafka_offset + 3 AS kafka_offset) FROM (SELECT * FROM flows WHERE kafka_offset < 3)",
		"ALTER TABLE flows ADD COLUMN added UInt64 SETTINGS allow_suspicious_low_cardinality_types = 1",
	} {
		clickhousetest.Query(t, s, sql)
	}
	must(t, rewrite.Run(t.Context(), s, rewrite.LogIDs{kept.TopicID}, func(context.Context, *rewrite.Rewriter) error { return nil }))
	expect(t, s, "SELECT arraySort(groupArray(kafka_offset)), (SELECT sum(flows) FROM flows_1m) FROM flows", "[0,1,2,3,4,5]\t5")
}
