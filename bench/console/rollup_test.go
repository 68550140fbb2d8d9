// Package console_test times a day's top-ten graph from the rollups, beside the
// same graph from the raw table.
package console_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/stages/console"
)

var flows = flag.Int("flows", 50_000_000, "how many flows the day has")

func TestMain(m *testing.M) { clickhousetest.Main(m) }

const (
	dimensions = "exporter, proto, src_as, dst_as, dst_as_path, src_country, dst_country, in_if, out_if, in_if_boundary, out_if_boundary, kafka_partition"
	filled     = "kafka_offset, time, src_addr, dst_addr, bytes, packets, sampling_rate, " + dimensions
)

// dayOfFlows is the traffic of four routers, half of it inbound. Remote ASes follow a
// power law: ten have 70% of the flows, and the tail runs to 60,000. Each has
// its own path, country and link. Arguments: the day's start, the number of
// flows, and the part of them to make.
const dayOfFlows = `INSERT INTO flows (` + filled + `)
WITH intHash64(number) AS h, h %% 2 AS inbound, 64496 AS own,
  toUInt32(1 + (pow((intHash32(number) + 1) / 4294967296, -2) - 1) %% 60000) AS remote,
  toIPv6(toIPv4(remote * 65536 + bitShiftRight(h, 48))) AS far, toIPv6(toIPv4(167772160 + bitShiftRight(h, 32) %% 65536)) AS near,
  char(65 + remote %% 13, 65 + remote %% 7) AS country, 2 + remote %% 8 AS link
SELECT intDiv(number, 80), fromUnixTimestamp64Milli(toInt64(%d + number * 86400000 / %d)),
  if(inbound, far, near), if(inbound, near, far), 40 + intDiv(h, 64) %% 1460, 1, 1000,
  toIPv6(toIPv4(3221225985 + intDiv(h, 2) %% 4)), if(intDiv(h, 8) %% 5 = 0, 17, 6),
  if(inbound, remote, own), if(inbound, own, remote), if(inbound, [], [link, remote]), if(inbound, country, 'NL'), if(inbound, 'NL', country),
  if(inbound, link, 1), if(inbound, 1, link), 'external', 'external', intDiv(h, 2) %% 4
FROM numbers_mt(%d, %d)`

// load fills the tables many times faster than the pipeline could, in ways that
// do not change what the graph reads. The raw table loses the columns that stay
// empty, and each rollup is summed in bulk instead of by its view.
func load(b *testing.B, store *clickhouse.Store, start time.Time) {
	run := func(sql string, args ...any) string { return clickhousetest.Query(b, store, fmt.Sprintf(sql, args...)) }
	for view := range strings.Lines(run("SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'MaterializedView'")) {
		run("DROP VIEW %s", view)
	}
	run("ALTER TABLE flows DROP INDEX IF EXISTS by_src_addr, DROP COLUMN src_prefix, DROP COLUMN dst_prefix")
	const read = "flow_start, flow_end, flow_type, direction, forwarding_status, site, etype, ip_bytes, ip_bytes_diff, frame_bytes, frame_bytes_diff, "
	run("ALTER TABLE flows %s", run(`SELECT arrayStringConcat(groupArray('DROP COLUMN ' || name), ', ') FROM system.columns
		WHERE database = currentDatabase() AND table = 'flows' AND NOT has(splitByString(', ', '%s'), name)`, read+filled))
	run("SYSTEM STOP MERGES flows")
	for hour := range 24 {
		from, to := *flows*hour/24, *flows*(hour+1)/24
		run(dayOfFlows, start.UnixMilli(), *flows, from, to-from)
	}
	const rollUp = `INSERT INTO %s (time, %s, bytes, packets, flows)
		SELECT toStartOfInterval(toDateTime(time), INTERVAL %d SECOND) AS bucket, %[2]s, %[4]s FROM %[5]s GROUP BY ALL SETTINGS optimize_on_insert = 0`
	const scaled = "sum(bytes * sampling_rate), sum(packets * sampling_rate), count()"
	for hour := range int64(24) {
		source := fmt.Sprintf("flows WHERE time >= toDateTime64(%d, 3) AND time < toDateTime64(%[1]d + 3600, 3)", start.Unix()+hour*3600)
		run(rollUp, "flows_5m", dimensions, 300, scaled, source)
		if hour == 0 || hour == 23 { // only the ends of the range are read by the minute
			run(rollUp, "flows_1m", dimensions, 60, scaled, source)
		}
	}
	run(rollUp, "flows_1h", dimensions, 3600, "sum(bytes), sum(packets), sum(flows)", "flows_5m")
	run("SYSTEM STOP MERGES") // they would compete with the timed queries
}

type answer struct {
	Tables  []string
	Forward struct{ Rows []any }
}

func BenchmarkTopTen(b *testing.B) {
	env := clickhousetest.Env(b, "console.query_timeout=5m")
	store := clickhousetest.OpenEnv(b, env)
	start := time.Now().Truncate(time.Hour).Add(-25 * time.Hour)
	load(b, store, start)
	b.Log("loaded in", b.Elapsed())
	console := console.New(env, store)

	// The range is ragged, as "the last 24 hours" is, so its ends need finer tables.
	url := fmt.Sprintf("http://localhost/api/v1/series?by=dst_as&limit=10&from=%d&to=%d", start.Unix()+97, start.Unix()+86400-23)
	graph := func(more string, cost *costs) (a answer) {
		w, before, began := httptest.NewRecorder(), result.QueryCPU(b, store), time.Now()
		console.ServeHTTP(w, httptest.NewRequestWithContext(b.Context(), http.MethodGet, url+more, nil))
		cost.wall = append(cost.wall, time.Since(began))
		cost.cpu = append(cost.cpu, result.QueryCPU(b, store)-before)
		if err := json.Unmarshal(w.Body.Bytes(), &a); err != nil || len(a.Forward.Rows) != 11 {
			b.Fatalf("%v: %.500s", err, w.Body)
		}
		return a
	}
	var fast, slow costs
	for range 3 {
		raw, rolled := graph("&raw=true", &slow), graph("", &fast)
		if !reflect.DeepEqual(rolled.Forward, raw.Forward) || len(raw.Tables) != 1 || !slices.Contains(rolled.Tables, "flows_5m") {
			b.Fatalf("the answer from %v differs from that from %v", rolled.Tables, raw.Tables)
		}
	}
	result.AtLeast(b, "console: a day's top ten, rollups against raw flows", median(slow.wall).Seconds()/median(fast.wall).Seconds(), 20,
		"%v against %v; %s flows, %s rows in flows_5m", median(fast.wall), median(slow.wall),
		clickhousetest.Query(b, store, "SELECT count() FROM flows"), clickhousetest.Query(b, store, "SELECT count() FROM flows_5m"))
	result.Report(b, "console: the same, in ClickHouse's CPU time", median(slow.cpu).Seconds()/median(fast.cpu).Seconds(),
		"%v against %v", median(fast.cpu), median(slow.cpu))
}

type costs struct{ wall, cpu []time.Duration }

func median(times []time.Duration) time.Duration {
	return result.Median(times).Round(time.Millisecond)
}
