package clickhouse_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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

// replayHour replaces the hour after midnight with flows of the range.
func replayHour(t *testing.T, s *clickhouse.Store, r clickhouse.Range, flows ...schemas.Flow) {
	t.Helper()
	must(t, rewrite.Run(t.Context(), s, rewrite.LogIDs{r.TopicID}, func(ctx context.Context, w *rewrite.Rewriter) error {
		return errors.Join(w.Begin(ctx), w.Stage(ctx, 0, batchOf(s, r, flows...)), w.Commit(ctx, midnight, []int64{r.To}), w.Compact(ctx, midnight, midnight.Add(time.Hour)))
	}))
}

func TestRewriteKeepsBytesSpreadFromOtherHours(t *testing.T) {
	t.Parallel()
	s, r := clickhousetest.Open(t), clickhouse.Range{To: 3}
	must(t, s.Insert(t.Context(), batchOf(s, r, lasting(-time.Second, 0, 1), lasting(61*time.Minute, 2*time.Minute, 20), lasting(time.Minute, 2*time.Minute, 2000)), r))
	clickhousetest.Query(t, s, "ALTER TABLE flows DELETE WHERE bytes < 100 SETTINGS mutations_sync = 1") // only the rollups know the neighbours
	replayHour(t, s, r, lasting(time.Minute, 2*time.Minute, 200))
	expect(t, s, bytesByMinute("flows_1m"), "-1:101 0:100 59:10 60:10")
	expect(t, s, bytesByMinute("flows_1h"), "-60:101 0:110 60:10")
	expect(t, s, "SELECT max(bytes) <= 101 FROM flows_5m", "1")
}

// A range's insert into a rollup stores its two days one after the other.
func TestRewriteBesideARangeThatHasReachedOneDayOfARollup(t *testing.T) {
	t.Parallel()
	s, old := clickhousetest.Open(t), clickhouse.Range{To: 1}
	for i, lacking := range []time.Time{midnight, midnight.Add(-day)} {
		c := newFixture(t, s)
		c.r.Partition, c.r.TopicID[1] = 0, byte(i) // tokens outlive a replay's parts
		b := batchOf(s, c.r, lasting(-time.Second, 0, 7), lasting(time.Minute, 2*time.Minute, 200))
		must(t, s.Insert(t.Context(), b, c.r))
		c.run(fmt.Sprint("ALTER TABLE flows_1m DROP PARTITION ", lacking.Unix())) // which forgets the token
		old.TopicID = c.r.TopicID
		replayHour(t, s, old, lasting(5*time.Minute, 0, 1))
		if lacking.Equal(midnight) {
			must(t, s.Insert(t.Context(), b, c.r)) // the insert goes on
		}
		must(t, s.Reconcile(t.Context(), b, c.r, nil))
		expect(t, s, bytesByMinute("flows_1m"), "-1:107 0:100 5:1")
	}
}

func TestRewriteTakesNoOffsetsFromTheCommentOfFlows(t *testing.T) {
	t.Parallel()
	c := newFixture(t, clickhousetest.Open(t))
	c.run("ALTER TABLE flows MODIFY COMMENT 'Complete from 2026-01-01 00:00:00 UTC.'")
	c.r.Partition = 0
	c.insertUntil("flows_1m")
	logs, killed := rewrite.LogIDs{c.r.TopicID}, errors.New("killed")
	expectError(t, rewrite.Run(t.Context(), c.s, logs, func(ctx context.Context, w *rewrite.Rewriter) error {
		return errors.Join(w.Begin(ctx), w.Stage(ctx, 0, inFirstHour(c.s, clickhouse.Range{To: 1}, 2)), killed)
	}), killed.Error())
	must(t, rewrite.Run(t.Context(), c.s, logs, func(context.Context, *rewrite.Rewriter) error { return nil }))
	c.insert() // the worker was only slow
	expectRollupsMatch(t, c.s, "dst_as")
}

func TestRewriteCancelsRowsOfALookupColumnThatIsGone(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "services.csv")
	must(t, os.WriteFile(file, []byte("proto,service,tier\ntcp,web,gold\n"), 0o600))
	lookup := "enrich.lookups=[{file: " + file + ", keys: [proto], rollup: true, columns: [%s]}]"
	first, r := clickhousetest.Open(t, fmt.Sprintf(lookup, "service")), clickhouse.Range{To: 1} // which puts it into the hash
	with, _ := remigrate(t, first, false, fmt.Sprintf(lookup, "service, tier"))
	f := lasting(0, 0, 100)
	f.DstAS, f.Custom = 1, []schemas.CustomValue{{Bytes: []byte("web")}, {Bytes: []byte("gold")}}
	must(t, with.Insert(t.Context(), batchOf(with, r, f), r))
	expect(t, with, "SELECT service, tier FROM flows_1h", "web\tgold")
	s, _ := remigrate(t, first, false)
	replayHour(t, s, r, lasting(0, 0, 70))
	for _, rollup := range allRollups {
		expect(t, s, "SELECT dst_as, service, tier, bytes FROM "+rollup, "0\t\t\t70")
	}
}
