package clickhouse_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/go-cmp/cmp"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/rewrite"
	"github.com/weirflow/weir/schemas"
)

// lasting returns a flow that was received some time after midnight, from a router whose clock is a day slow.
func lasting(received, duration time.Duration, bytes uint64) schemas.Flow {
	at := schemas.At(midnight.Add(received))
	return schemas.Flow{Time: at, FlowStart: at.Add(-24*time.Hour - duration), FlowEnd: at.Add(-24 * time.Hour), Bytes: bytes, Packets: 1, SamplingRate: 1}
}

// batchOf gives the flows the offsets of a range, in turn.
func batchOf(s *clickhouse.Store, r clickhouse.Range, flows ...schemas.Flow) *batch.Flows {
	for i := range flows {
		flows[i].KafkaPartition, flows[i].KafkaOffset = r.Partition, r.From+int64(i)%(r.To-r.From)
	}
	b := s.NewBatch()
	b.Append(flows)
	return b
}

// bytesByMinute lists a rollup's bytes, by the minutes from midnight to each bucket.
func bytesByMinute(rollup string) string {
	return fmt.Sprintf("SELECT arrayStringConcat(groupArray(concat(m, ':', b)), ' ') FROM "+
		"(SELECT intDiv(toInt64(time) - %d, 60) AS m, sum(bytes) AS b FROM %s GROUP BY m HAVING b > 0 ORDER BY m)", midnight.Unix(), rollup)
}

func TestRollupsShowASteadyFlowAtItsRate(t *testing.T) {
	t.Parallel()
	const timeout, bytesPerSecond = 120, 125_000_000
	s, r := clickhousetest.Open(t), clickhouse.Range{To: 100}
	var flows []schemas.Flow
	for at := 17; at < 3*3600; at += timeout {
		f := lasting(time.Duration(at)*time.Second, timeout*time.Second, timeout*bytesPerSecond/1000)
		f.SamplingRate = 1000
		flows = append(flows, f)
	}
	must(t, s.Insert(t.Context(), batchOf(s, r, flows...), r))
	for _, rollup := range s.Rollups() {
		expect(t, s, fmt.Sprintf("SELECT groupUniqArray(bps) FROM (SELECT toUInt64(sum(ip_bytes) * 8 / %.0f) AS bps FROM %s AS f WHERE %s GROUP BY time)",
			rollup.Bucket.Seconds(), rollup.Name, rollup.During(midnight, midnight.Add(2*time.Hour))), "[1000000000]")
	}
}

func TestRollupsSpreadInWholeBytesThatSumExactly(t *testing.T) {
	t.Parallel()
	s, r, rng := clickhousetest.Open(t), clickhouse.Range{To: 100}, rand.New(rand.NewPCG(1, 1))
	var flows []schemas.Flow
	var total uint64
	for range 500 {
		f := lasting(time.Duration(rng.IntN(7200))*time.Second, time.Duration(rng.IntN(2*7200e3)-7200e3)*time.Millisecond, rng.Uint64()>>(9+rng.IntN(55)))
		f.DstAS, f.Packets = rng.Uint32N(5), rng.Uint64N(100)
		flows, total = append(flows, f), total+f.Bytes
	}
	must(t, s.Insert(t.Context(), batchOf(s, r, flows...), r))
	expectRollupsMatch(t, s, "dst_as")
	expectProjectionsMatch(t, s)
	expect(t, s, fmt.Sprintf("SELECT sum(bytes), sum(flows), max(bytes) < %d, min(time) >= %d FROM flows_1m", total, midnight.Unix()-3600), fmt.Sprint(total, "\t500\t1\t1"))
}

func TestRollupsGetOneRowForEachKeyAndBucket(t *testing.T) {
	t.Parallel()
	s, r := clickhousetest.Open(t), clickhouse.Range{To: 2}
	long := lasting(30*time.Minute+30*time.Second, time.Hour, 7200)
	must(t, s.Insert(t.Context(), batchOf(s, r, long, long), r))
	for rollup, rows := range map[string]string{"flows_1m": "61", "flows_5m": "13", "flows_1h": "2"} {
		expect(t, s, "SELECT count(), sum(bytes), sum(flows) FROM "+rollup, rows+"\t14400\t2")
	}
	expect(t, s, bytesByMinute("flows_1h"), "-60:7080 0:7320")
}

func TestRollupsKeepLayersDropsAndVRFsApart(t *testing.T) {
	t.Parallel()
	s, r := clickhousetest.Open(t), clickhouse.Range{To: 1}
	tagged, dropped := lasting(0, 0, 1522), lasting(0, 0, 40)
	tagged.Type, tagged.IPBytes, tagged.FrameBytes, tagged.InVRF = schemas.SFlow5, 1500, 1522, 7
	dropped.SetIPBytes(40)
	dropped.ForwardingStatus, dropped.OutVRF = 129, 8
	must(t, s.Insert(t.Context(), batchOf(s, r, tagged, dropped), r))
	clickhousetest.Query(t, s, "INSERT INTO flows (time, flow_type, bytes, packets, sampling_rate, in_vrf) SELECT now(), 'sflow5', 118, 1, 10, 9")
	expect(t, s, "SELECT in_vrf, out_vrf, forwarding_status, sum(bytes), sum(ip_bytes), sum(frame_bytes) FROM flows_1h GROUP BY ALL ORDER BY ALL",
		"0\t8\t129\t40\t40\t64\n7\t0\t0\t1522\t1500\t1522\n9\t0\t0\t1180\t1000\t1180")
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

// replayHour replaces the hour after midnight with flows of the range.
func replayHour(t *testing.T, s *clickhouse.Store, r clickhouse.Range, flows ...schemas.Flow) {
	t.Helper()
	must(t, rewrite.Run(t.Context(), s, rewrite.LogIDs{r.TopicID}, func(ctx context.Context, w *rewrite.Rewriter) error {
		return errors.Join(w.Begin(ctx), w.Stage(ctx, 0, batchOf(s, r, flows...)), w.Commit(ctx, midnight, []int64{r.To}), w.Compact(ctx, midnight, midnight.Add(time.Hour)))
	}))
}

func TestRewriteLeavesWhatOtherHoursSpread(t *testing.T) {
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

// openFormat1 returns a store that is not migrated, on the tables and views of format 1.
func openFormat1(t *testing.T) *clickhouse.Store {
	ddl, err := os.ReadFile("../../../test/formats/testdata/1/schema.txt")
	must(t, err)
	s, err := open(t, clickhousetest.Env(t, "enrich.disabled_columns=[in_vrf_name, out_vrf_name]")) // which format 1 lacks
	must(t, err)
	must(t, s.Entry().Define(t.Context(), "CREATE DATABASE "+s.Database()))
	statistics := ""
	if clickhousetest.Query(t, s, "SELECT count() FROM system.merge_tree_settings WHERE name = 'auto_statistics_types'") == "1" {
		statistics = ", auto_statistics_types = ''"
	}
	for _, kind := range []string{"CREATE TABLE", "CREATE MATERIALIZED VIEW"} {
		for statement := range strings.Lines(strings.NewReplacer("weir.", s.Database()+".", ", auto_statistics_types = ''", statistics).Replace(string(ddl))) {
			if strings.HasPrefix(statement, kind) {
				must(t, s.Entry().Define(t.Context(), statement))
			}
		}
	}
	clickhousetest.Query(t, s, "INSERT INTO migrations (version) SELECT 1")
	return s
}

func TestMigrateFormat1ThroughKillsBesideInserts(t *testing.T) {
	t.Parallel()
	s, r := openFormat1(t), clickhouse.Range{To: 1}
	old := lasting(time.Minute, 3*time.Minute, 318)
	old.Type = schemas.SFlow5
	must(t, clickhousetest.InsertAsFormat1(t.Context(), s, batchOf(s, r, old), r))
	for _, sql := range []string{
		"CREATE MATERIALIZED VIEW own ENGINE = Memory AS SELECT in_if_name, bytes FROM flows",
		"ALTER TABLE flows_1h ADD PROJECTION by_proto (SELECT proto, sum(bytes) GROUP BY proto)",
	} {
		clickhousetest.Query(t, s, sql)
	}
	inserted := 0
	for limit := 40 * time.Millisecond; ; limit *= 2 {
		ctx, kill := context.WithTimeout(t.Context(), limit)
		began, err := time.Now(), migrate.Run(ctx, s)
		if kill(); err != nil && time.Since(began) < limit*9/10 {
			t.Fatal(err)
		}
		clickhousetest.Query(t, s, fmt.Sprintf("INSERT INTO flows (time, bytes, packets, sampling_rate, dst_port) SELECT %d, 100, 1, 1, %d", midnight.Unix()-7200, inserted))
		if inserted++; err == nil {
			break
		}
	}
	expectRollupsMatch(t, s, "flow_type")
	expect(t, s, "SELECT count(), (SELECT countIf(name = 'by_proto') FROM system.projections WHERE database = currentDatabase()) FROM own", fmt.Sprint(inserted, "\t1"))
	expect(t, s, "SELECT ip_bytes, frame_bytes, packet_size FROM flows WHERE flow_type = 'sflow5'", "300\t318\t300")
	for _, rollup := range allRollups {
		clickhousetest.Query(t, s, "ALTER TABLE "+rollup+" DELETE WHERE 0 SETTINGS mutations_sync = 1") // waits for the projections
	}
	expectProjectionsMatch(t, s)
	clickhousetest.Query(t, s, "OPTIMIZE TABLE flows_5m FINAL")
	expectRollupsMatch(t, s, "flow_type")

	// The range was declared before the upgrade, and its bytes are not to be spread again.
	must(t, s.Reconcile(t.Context(), batchOf(s, r, old), r, nil))
	expect(t, s, bytesByMinute("flows_1m"), fmt.Sprintf("-120:%d 1:318", 100*inserted))
	replayHour(t, s, r, old)
	expect(t, s, bytesByMinute("flows_1m"), fmt.Sprintf("-120:%d -2:106 -1:106 0:106", 100*inserted))
	expectRollupsMatch(t, s, "flow_type")
}

func TestMigrateAgainKeepsTheTokens(t *testing.T) {
	t.Parallel()
	c := newFixture(t, clickhousetest.Open(t))
	c.insert()
	must(t, migrate.Run(t.Context(), c.s))
	c.insert()
	c.expectOnce()
}

func TestReconcileFinishesAFormat1InsertThatCrossedMidnight(t *testing.T) {
	t.Parallel()
	s, r := openFormat1(t), clickhouse.Range{To: 2}
	b := batchOf(s, r, lasting(-time.Second, 0, 70), lasting(time.Minute, 3*time.Minute, 300))
	must(t, clickhousetest.InsertAsFormat1(t.Context(), s, b, r))
	c := fixture{t, s, r}
	c.run(fmt.Sprint("ALTER TABLE flows_1m DROP PARTITION ", midnight.Unix()), fmt.Sprint("ALTER TABLE flows_5m DROP PARTITION ", midnight.Unix()-86400))
	must(t, migrate.Run(t.Context(), s))
	must(t, s.Reconcile(t.Context(), b, r, nil))
	expect(t, s, bytesByMinute("flows_1m"), "-1:70 1:300")
	expect(t, s, bytesByMinute("flows_5m"), "-5:70 0:300")

	// The old release's worker had only been paused, and sends the range as it would.
	expectError(t, clickhousetest.InsertAsFormat1(t.Context(), s, b, r), "upgrade it")
	expect(t, s, "SELECT count() FROM flows", "2")
	expectRollupsMatch(t, s, "proto")
}

// pausing is a column that holds an insert up, after the server has planned it.
type pausing struct {
	proto.ColInput
	pause func()
}

func (c pausing) WriteColumn(w *proto.Writer) {
	c.pause()
	c.ColInput.WriteColumn(w)
}

func TestReconcileWaitsForAFormat1InsertThatBeganBeforeTheMigration(t *testing.T) {
	t.Parallel()
	s, r := openFormat1(t), clickhouse.Range{To: 1}
	b := batchOf(s, r, lasting(time.Minute, 0, 300))
	query, planned, wake, done := clickhousetest.Format1Insert(s, b, r), make(chan struct{}), make(chan struct{}), make(chan error, 1)
	query.Input[0].Data = pausing{query.Input[0].Data, func() { close(planned); <-wake }}
	go func() { done <- s.Entry().Send(t.Context(), query) }()
	<-planned
	migrated := migrate.Run(t.Context(), s)
	early := s.Reconcile(t.Context(), b, r, nil)
	close(wake)
	must(t, errors.Join(migrated, <-done))
	weirtest.Eventually(t, func() error { return s.Reconcile(t.Context(), b, r, nil) })
	expect(t, s, "SELECT count() FROM flows", "1")
	expectRollupsMatch(t, s, "proto")
	expectError(t, early, "an earlier release")
}

func TestRollupsPutNothingBefore1970InTheFuture(t *testing.T) {
	t.Parallel()
	s, r := clickhousetest.Open(t, "clickhouse.retention.flows=0", "clickhouse.retention.flows_1m=0", "clickhouse.retention.flows_5m=0", "clickhouse.retention.flows_1h=0"), clickhouse.Range{To: 1}
	f := lasting(0, 5*time.Minute, 300)
	f.Time = schemas.At(time.Unix(30, 0)) // as in a capture from a host with no clock
	must(t, s.Insert(t.Context(), batchOf(s, r, f), r))
	must(t, s.Reconcile(t.Context(), batchOf(s, r, f), r, nil))
	for _, rollup := range allRollups {
		expect(t, s, "SELECT toUInt32(time) AS t, sum(bytes) FROM "+rollup+" GROUP BY t", "0\t300")
	}
}

// A worker and the views each have the arithmetic, and a repair or a replay mixes their rows.
func TestRollupsGetTheSameRowsFromAWorkerAndFromTheViews(t *testing.T) {
	t.Parallel()
	s, r, rng := clickhousetest.Open(t), clickhouse.Range{To: 100}, rand.New(rand.NewPCG(3, 1))
	models := make([]schemas.Flow, 300) // past one-byte dictionary keys
	for i := range models {
		randomize(rng, reflect.ValueOf(&models[i]).Elem())
	}
	var flows []schemas.Flow
	for range 1000 {
		f, times := models[rng.IntN(len(models))], lasting(time.Duration(rng.IntN(400))*20*time.Second, time.Duration(rng.IntN(3)*rng.IntN(200e3))*time.Millisecond, 0)
		f.Time, f.FlowStart, f.FlowEnd, f.Bytes, f.SamplingRate = times.Time, times.FlowStart, times.FlowEnd, rng.Uint64()>>(20+rng.IntN(44)), rng.Uint32N(1000)
		f.Packets, f.IPBytes, f.FrameBytes, f.SrcPrefix, f.DstPrefix = rng.Uint64N(1000), f.Bytes/2, f.Bytes*rng.Uint64N(3), netip.Prefix{}, netip.Prefix{}
		flows = append(flows, f)
	}
	must(t, s.Insert(t.Context(), batchOf(s, r, flows...), r))
	rows := func() (all []string) {
		for _, rollup := range allRollups {
			clickhousetest.Query(t, s, "OPTIMIZE TABLE "+rollup+" FINAL")
			all = append(all, strings.Split(clickhousetest.Query(t, s, "SELECT * EXCEPT kafka_offset FROM "+rollup+" ORDER BY ALL"), "\n")...)
			clickhousetest.Query(t, s, "TRUNCATE TABLE "+rollup)
		}
		return all
	}
	byWorker := rows()
	clickhousetest.Query(t, s, "INSERT INTO flows SELECT * FROM flows")
	if diff := cmp.Diff(byWorker, rows()); diff != "" || len(byWorker) < len(flows) {
		t.Errorf("%d rows (-worker +views):\n%.3000s", len(byWorker), diff)
	}
}

func TestRollupsMergeOnlyRowsThatAgreeInEveryDimension(t *testing.T) {
	t.Parallel()
	s := clickhousetest.Open(t)
	var rows []string
	for _, c := range s.Columns() {
		value := map[schemas.Kind]string{schemas.KindNumber: "1", schemas.KindEnum: "1", schemas.KindText: "'a'", schemas.KindAddress: "'::1'", schemas.KindNumberList: "[1]"}[c.Kind]
		if c.Rollup {
			rows = append(rows, fmt.Sprintf(`{"%s": %s, "flows": #, "time": %d}`, c.Name, strings.ReplaceAll(value, "'", `"`), midnight.Unix()))
		}
	}
	for _, flows := range []string{"1", "2"} {
		clickhousetest.Query(t, s, "INSERT INTO flows_1h FORMAT JSONEachRow "+strings.ReplaceAll(strings.Join(rows, " "), "#", flows))
	}
	clickhousetest.Query(t, s, "OPTIMIZE TABLE flows_1h FINAL")
	expect(t, s, "SELECT count(), groupUniqArray(flows) FROM flows_1h", fmt.Sprint(len(rows), "\t[3]"))
}
