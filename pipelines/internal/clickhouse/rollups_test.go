package clickhouse_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weirflow/weir/internal/batch"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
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

func TestRollupsClampTimesBefore1970(t *testing.T) {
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

// expectRollupsMatch compares each rollup with the raw rows, by another column and by
// when they were received: the flows by bucket, and the other counters by hour.
func expectRollupsMatch(t *testing.T, s *clickhouse.Store, by string) {
	t.Helper()
	expect(t, s, fmt.Sprintf(`SELECT seconds, part.1 AS at, %[1]s, sumForEach(part.2) AS excess FROM (
		SELECT arrayJoin([60, 300, 3600]) AS seconds, %[1]s, toUInt32(time) AS t, toUInt8(0) AS later,
			arrayMap(n -> -toInt64(n * sampling_rate), [bytes, ip_bytes, frame_bytes, packets]) AS sums, toInt64(-1) AS n FROM flows
		UNION ALL
		SELECT transform(_table, ['flows_1m', 'flows_5m'], [60, 300], 3600), %[1]s, toUInt32(time), toUInt8(received = 'next_hour'),
			[toInt64(bytes), toInt64(ip_bytes), toInt64(frame_bytes), toInt64(packets)], toInt64(flows) FROM merge('^flows_..$')
	) ARRAY JOIN [(toInt64(intDiv(t, seconds) * seconds), [n]), (-toInt64(intDiv(t, 3600) + later), sums)] AS part
	GROUP BY seconds, at, %[1]s HAVING arrayExists(x -> x != 0, excess) SETTINGS optimize_use_projections = 0`, by), "")
}

// expectProjectionsMatch compares each projection of the rollups with the raw rows.
func expectProjectionsMatch(t *testing.T, s *clickhouse.Store) {
	t.Helper()
	for _, rollup := range []string{"flows_5m", "flows_1h"} {
		for _, by := range []string{"src_as", "dst_as", "exporter"} {
			expect(t, s, fmt.Sprintf("SELECT %s, sum(bytes), sum(ip_bytes), sum(packets), sum(flows) FROM %s GROUP BY ALL ORDER BY ALL SETTINGS force_optimize_projection = 1", by, rollup),
				clickhousetest.Query(t, s, "SELECT "+by+", sum(bytes * sampling_rate), sum(ip_bytes * sampling_rate), sum(packets * sampling_rate), count() FROM flows GROUP BY ALL ORDER BY ALL"))
		}
	}
}
