package clickhouse_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

// midnight is where the tests' ranges cross, so that every table stores two parts.
// It starts a Monday, as the weekly partitions do, and is one to eight days ago.
var midnight = time.Now().UTC().Add(-day).Truncate(7 * day)

// enriched returns a range's batch as a worker would who thinks that the flows go to dstAS.
func enriched(s *clickhouse.Store, r clickhouse.Range, dstAS uint32) clickhouse.Batch {
	b := s.NewBatch()
	for offset := r.From; offset < r.To; offset++ {
		b.Append([]schemas.Flow{{
			Time: schemas.At(midnight.Add(time.Duration(offset-r.From-4) * time.Second)), DstAS: dstAS,
			Bytes: uint64(offset), Packets: 1, SamplingRate: 10, KafkaPartition: r.Partition, KafkaOffset: offset,
		}})
	}
	return b
}

// fixture is a store in which a range is about to be stored badly.
type fixture struct {
	*testing.T
	s *clickhouse.Store
	r clickhouse.Range
}

func (c fixture) run(statements ...string) {
	for _, sql := range statements {
		clickhousetest.Query(c.T, c.s, sql)
	}
}

func (c fixture) insert() { must(c.T, c.s.Insert(c.Context(), enriched(c.s, c.r, 1), c.r)) }

// insertUntil stores the range as a worker does that dies before it reaches a rollup and the coarser ones.
func (c fixture) insertUntil(rollup string) {
	closed := allRollups[slices.Index(allRollups, rollup):]
	for _, name := range closed {
		c.run("ALTER TABLE " + name + " ADD CONSTRAINT closed CHECK flows < 0")
	}
	expectError(c.T, c.s.Insert(c.Context(), enriched(c.s, c.r, 1), c.r), "closed")
	for _, name := range closed {
		c.run("ALTER TABLE " + name + " DROP CONSTRAINT closed")
	}
}

// lose removes rows and leaves their token logged, as a crash can.
func (c fixture) lose(where string, tables ...string) {
	for _, name := range tables {
		c.run(fmt.Sprintf("ALTER TABLE %s DELETE WHERE kafka_partition = %d AND %s SETTINGS mutations_sync = 1", name, c.r.Partition, where))
	}
}

var (
	allRollups    = []string{"flows_1m", "flows_5m", "flows_1h"}
	afterMidnight = fmt.Sprint("time >= ", midnight.Unix())
)

var faults = map[string]func(fixture){
	"nothing was stored":     func(fixture) {},
	"only the reply is lost": func(c fixture) { c.insert() },
	"no rollup was reached":  func(c fixture) { c.insertUntil("flows_1m") },
	"one rollup was reached": func(c fixture) { c.insertUntil("flows_5m") },
	"the raw token is logged but the parts are lost": func(c fixture) {
		c.insertUntil("flows_1m")
		c.lose("1", "flows")
	},
	"the second hour's token is logged but its part is lost": func(c fixture) {
		c.insertUntil("flows_1m")
		c.lose(afterMidnight, "flows")
	},
	"the second hour never came": func(c fixture) {
		c.insertUntil("flows_1m")
		c.run(fmt.Sprint("ALTER TABLE flows DROP PARTITION ", midnight.Unix()))
	},
	"a rollup's token is logged but one part is lost": func(c fixture) {
		c.insertUntil("flows_1h")
		c.lose(afterMidnight, "flows_5m")
	},
	"a rollup's second day never came": func(c fixture) {
		c.insertUntil("flows_5m")
		c.run(fmt.Sprint("ALTER TABLE flows_1m DROP PARTITION ", midnight.Unix()))
	},
	"the raw table has forgotten the token": func(c fixture) {
		c.run("ALTER TABLE flows MODIFY SETTING non_replicated_deduplication_window = 0")
		c.insertUntil("flows_1m")
		c.run("ALTER TABLE flows MODIFY SETTING non_replicated_deduplication_window = 100")
	},
}

func newFixture(t *testing.T, s *clickhouse.Store) fixture {
	c := fixture{t, s, clickhouse.Range{TopicID: [16]byte{1}, Partition: 1, From: 100, To: 110}}
	for _, name := range append(allRollups, "flows") {
		// Removing a part that lose has emptied would also remove its token.
		c.run("TRUNCATE TABLE "+name, "ALTER TABLE "+name+" MODIFY SETTING remove_empty_parts = 0")
	}
	return c
}

func (c fixture) expectOnce() {
	c.Helper()
	expect(c.T, c.s, "SELECT count(), uniqExact(kafka_offset), sum(bytes) FROM flows WHERE kafka_partition = 1", "10\t10\t1045")
	expectRollupsMatch(c.T, c.s, "dst_as")
}

func TestReconcileSurvivesEachFaultAndACrashAtEachWrite(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	crash := errors.New("crash")
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			c := newFixture(t, s)
			fault(c)
			// Each attempt gets one write further than the last.
			for allowed, err := 1, crash; errors.Is(err, crash); allowed++ {
				writes := 0
				err = s.Reconcile(t.Context(), enriched(s, c.r, 2), c.r, func(context.Context) error {
					if writes++; writes > allowed {
						return crash
					}
					return nil
				})
				if !errors.Is(err, crash) {
					must(t, err)
				}
			}
			c.expectOnce()
			if !strings.Contains(name, "forgotten") { // a deposed worker wakes up
				must(t, s.Insert(t.Context(), enriched(s, c.r, 3), c.r))
				c.expectOnce()
			}
		})
	}
}

func TestReconcileByManyWorkersAtOnceStoresOnce(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	for _, name := range []string{"nothing was stored", "no rollup was reached", "the raw token is logged but the parts are lost", "a rollup's token is logged but one part is lost"} {
		t.Run(name, func(t *testing.T) {
			c := newFixture(t, s)
			faults[name](c)
			var workers sync.WaitGroup
			for range 3 {
				workers.Go(func() {
					if err := s.Reconcile(t.Context(), enriched(s, c.r, 1), c.r, nil); err != nil {
						t.Error(err)
					}
				})
			}
			workers.Wait()
			c.expectOnce()
		})
	}
}

func TestReconcileBesideAnInsertThatStillRuns(t *testing.T) {
	c := newFixture(t, clickhousetest.Open(t))
	c.run("ALTER TABLE flows_5m ADD CONSTRAINT slow CHECK sleepEachRow(0.05) = 0")
	done := make(chan error)
	go func() { done <- c.s.Insert(t.Context(), enriched(c.s, c.r, 1), c.r) }()
	for clickhousetest.Query(t, c.s, "SELECT (SELECT count() FROM system.processes WHERE query_kind = 'Insert') + count() FROM flows") == "0" {
		time.Sleep(10 * time.Millisecond)
	}
	must(t, c.s.Reconcile(t.Context(), enriched(c.s, c.r, 2), c.r, nil))
	must(t, <-done)
	c.expectOnce()
}

func TestReconcileFinishesRowsThatItsOwnBatchLacks(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	for _, kept := range []int64{0, 2} { // the new owner rejects the other flows, or all
		c := newFixture(t, s)
		c.insertUntil("flows_5m")
		must(t, s.Reconcile(t.Context(), enriched(s, clickhouse.Range{Partition: 1, From: 100, To: 100 + kept}, 2), c.r, nil))
		c.expectOnce()
	}
}

func TestReconcileIgnoresOtherRanges(t *testing.T) {
	t.Parallel()
	c := newFixture(t, clickhousetest.Open(t))
	otherTopic, otherPartition, earlier := c.r, c.r, c.r
	otherTopic.TopicID[0], otherPartition.Partition, earlier.From, earlier.To = 2, 2, 90, 100
	for _, r := range []clickhouse.Range{otherTopic, otherPartition, earlier} {
		must(t, c.s.Insert(t.Context(), enriched(c.s, r, 1), r))
	}
	must(t, c.s.Reconcile(t.Context(), enriched(c.s, c.r, 1), c.r, nil))
	expect(t, c.s, "SELECT count() FROM flows", "40")
	expectRollupsMatch(t, c.s, "dst_as")
}

func TestReconcileWritesNothingOnceFenced(t *testing.T) {
	t.Parallel()
	c := newFixture(t, clickhousetest.Open(t))
	deposed := errors.New("deposed")
	if err := c.s.Reconcile(t.Context(), enriched(c.s, c.r, 1), c.r, func(context.Context) error { return deposed }); !errors.Is(err, deposed) {
		t.Errorf("Reconcile = %v", err)
	}
	expect(t, c.s, "SELECT count() FROM flows", "0")
}

func TestReconcileRollsUpFlowsPastRetention(t *testing.T) {
	t.Parallel()
	c := newFixture(t, clickhousetest.Open(t, "clickhouse.retention.flows=1h"))
	for range 2 {
		must(t, c.s.Reconcile(t.Context(), enriched(c.s, c.r, 1), c.r, nil))
		c.run("OPTIMIZE TABLE flows FINAL")
		expect(t, c.s, "SELECT (SELECT count() FROM flows), sum(flows) FROM flows_5m", "0\t10")
	}
	if highest := highestOffset(t, c.s, c.r.TopicID, c.r.Partition); highest != c.r.To-1 {
		t.Errorf("a worker without offsets would resume after %d, and add the flows to the rollups again", highest)
	}
}

func TestReconcileRepairsRollupsOfFlowsPastRetention(t *testing.T) {
	t.Parallel()
	c := newFixture(t, clickhousetest.Open(t, "clickhouse.retention.flows=1h"))
	c.insertUntil("flows_1h")
	c.run("OPTIMIZE TABLE flows FINAL")
	c.lose(afterMidnight, "flows_5m")
	must(t, c.s.Reconcile(t.Context(), enriched(c.s, c.r, 1), c.r, nil))
	for _, rollup := range allRollups {
		expect(t, c.s, "SELECT sum(flows), sum(bytes) FROM "+rollup, "10\t10450")
	}
}

func TestReconcileSeesRowsInAMinutesLastSecond(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	b := s.NewBatch()
	b.Append([]schemas.Flow{{Time: schemas.At(midnight.Add(-time.Millisecond)), Bytes: 1, SamplingRate: 1}})
	must(t, s.Reconcile(t.Context(), b, clickhouse.Range{To: 1}, nil))
	expect(t, s, "SELECT count() FROM flows", "1")
}

func TestReconcileRepairsWhatWasSpreadIntoTheDayBefore(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	beforeMidnight := fmt.Sprint("time < ", midnight.Unix())
	neverCame := func(c fixture, day time.Time) { c.run(fmt.Sprint("ALTER TABLE flows_1m DROP PARTITION ", day.Unix())) }
	for name, fault := range map[string]func(*fixture){
		"its token is logged": func(c *fixture) { c.lose(beforeMidnight, "flows_1m") },
		"it never came":       func(c *fixture) { neverCame(*c, midnight.Add(-24*time.Hour)) },
		"only it came, and the offsets were lost": func(c *fixture) {
			neverCame(*c, midnight)
			c.r.From-- // another token
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newFixture(t, s)
			b := batchOf(s, c.r, lasting(time.Minute, 3*time.Minute, 300), lasting(time.Minute, 0, 7))
			must(t, s.Insert(t.Context(), b, c.r))
			fault(&c)
			must(t, s.Reconcile(t.Context(), b, c.r, nil))
			expect(t, s, bytesByMinute("flows_1m"), "-2:100 -1:100 0:100 1:7")
			expect(t, s, bytesByMinute("flows_5m"), "-5:200 0:107")
			if c.r.From == 100 { // a deposed worker wakes up
				must(t, s.Insert(t.Context(), b, c.r))
			}
			expectRollupsMatch(t, s, "dst_as")
		})
	}
}
