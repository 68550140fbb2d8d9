// Package bill_test times a month's bills for 1,000 accounts on 5,000 interfaces, and for ten times as many.
package bill_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

var (
	days  = flag.Int("days", 31, "the length of the period")
	scale = flag.Int("scale", 10, "how many times larger the second network is; 0 leaves it out")
	parts = flag.Bool("profile", false, "log the CPU of each kind of statement")
)

func TestMain(m *testing.M) { clickhousetest.Main(m) }

var first = time.Date(2025, 10, 1, 0, 0, 0, 0, time.UTC)

const (
	portsPerAccount = 5
	portsPerRouter  = 100
	keys            = "time, site, exporter, etype, in_if, out_if, direction, in_if_boundary, out_if_boundary, forwarding_status"
	labels          = "exporter_name, in_if_name, out_if_name"

	// A port's bytes in a sample: 1 to 20 times a base of its own, each as often. So its 95th percentile is at 19 times.
	bytesSQL = "toUInt64(37500 * (1000 + intDiv(Port, 100) * 7 + Port %% 100) * (1 + (Sample * 7) %% 20))"
	portSQL  = "toIPv6(toIPv4(167772160 + intDiv(Port, 100))) AS Router, toUInt32(1 + Port %% 100) AS Index, toUInt32(1 + (Port + 1) %% 100) AS Next"
)

func base(port int) uint64 { return uint64(1000 + port/portsPerRouter*7 + port%portsPerRouter) }

// load stores a row of flows and one of counters for each port and sample. Each port sends to the next one of its
// router. To fill them quickly, the rollups keep only the columns that a bill reads. flows_5m is then
// what its projection by interface is in a real database, however many ASes and countries that has.
func load(b *testing.B, store *clickhouse.Store, ports int) {
	run := func(sql string, args ...any) string { return clickhousetest.Query(b, store, fmt.Sprintf(sql, args...)) }
	for view := range strings.Lines(run("SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'MaterializedView'")) {
		run("DROP VIEW %s", view)
	}
	for table, columns := range map[string]string{"flows_5m": keys, "flows_1h": keys + ", " + labels} {
		run("CREATE TABLE narrow ENGINE = MergeTree PARTITION BY toDate(time) ORDER BY time AS SELECT %s, ip_bytes, flows FROM %s LIMIT 0 "+
			"SETTINGS allow_suspicious_low_cardinality_types = 1", columns, table)
		run("DROP TABLE %s", table)
		run("RENAME TABLE narrow TO %s", table)
	}
	run("ALTER TABLE flows_5m ADD PROJECTION by_exporter (SELECT time, exporter, sum(ip_bytes), sum(flows) GROUP BY time, exporter)")
	const settings = " SETTINGS min_insert_block_size_rows = 20000000, min_insert_block_size_bytes = 0, insert_deduplicate = 0"
	for day := range *days {
		flows := "INSERT INTO %s (%s, ip_bytes, flows) WITH number %% %d AS Port, intDiv(number, %[3]d) * %d + %d AS Sample, " + portSQL +
			" SELECT %d + Sample * 300, 'ams', Router, 2048, Index, Next, 1, 'external', 'external', 0%s, " + bytesSQL + ", 10 FROM numbers(%d)" + settings
		run(flows, "flows_5m", keys, ports, 1, day*288, first.Unix(), "", ports*288)
		run(flows, "flows_1h", keys+", "+labels, ports, 12, day*288, first.Unix(),
			", 'r' || toString(intDiv(Port, 100)), 'et-' || toString(Index), 'et-' || toString(Next)", ports*24)
		run("INSERT INTO interface_counters (time, site, exporter, if_index, source, seconds, in_octets, out_octets) WITH intDiv(number, 288) AS Port, number %% 288 + %d AS Sample, "+
			portSQL+" SELECT %d + Sample * 300, 'ams', Router, Index, 3, 300, "+bytesSQL+" AS Octets, Octets FROM numbers(%d)"+settings, day*288, first.Unix(), ports*288)
	}
}

// profiler sums the engine's CPU by how statements begin, and by the table that they read.
type profiler struct {
	b       *testing.B
	store   *clickhouse.Store
	seconds map[string]float64
}

var table = regexp.MustCompile(`FROM \w+`)

func (p *profiler) Select(ctx context.Context, sql string, params map[string]string, settings map[string]any, row func([]any) error) error {
	if *parts {
		before := result.QueryCPU(p.b, p.store)
		defer func() {
			p.seconds[fmt.Sprintf("%.24q %s", sql, table.FindString(sql))] += (result.QueryCPU(p.b, p.store) - before).Seconds()
		}()
	}
	return p.store.Select(ctx, sql, params, settings, row)
}

// cost is the seconds that the bills took.
type cost struct{ wall, cpu float64 }

// measure bills accounts that have ports on five routers each, with counters to compare and then without.
func measure(b *testing.B, accounts int) (with, without cost) {
	store := clickhousetest.Open(b, "clickhouse.retention.flows_5m=0", "clickhouse.retention.flows_1h=0")
	defer clickhousetest.Query(b, store, "DROP DATABASE "+store.Database()+" SYNC")
	load(b, store, accounts*portsPerAccount)
	q := query.BillQuestion{From: first.Format(time.DateOnly), To: first.AddDate(0, 0, *days).Format(time.DateOnly)}
	want := map[string]uint64{}
	for n := range accounts {
		var ports []string
		name := fmt.Sprint("account", n)
		for port := n; port < accounts*portsPerAccount; port += accounts {
			ports = append(ports, fmt.Sprintf("exporter_name = r%d and in_if_name = et-%d", port/portsPerRouter, 1+port%portsPerRouter))
			want[name] += base(port) * 1000
		}
		q.List = append(q.List, billing.Terms{Name: name, Filter: strings.Join(ports, " or "), Commit: "10", Price: "0.35"})
	}
	samples, peaks := *days*288, 0
	for i := range samples {
		peaks += i * 7 % 20 / 19
	}
	times := map[bool]uint64{false: 19, true: 20}[peaks > samples/20]

	bill := func(counters bool) cost {
		profile := &profiler{b, store, map[string]float64{}}
		engine := &query.Engine{Database: profile, Columns: store.Columns(), Oldest: store.Oldest}
		inEngine, own, began := result.QueryCPU(b, store), result.OwnCPU(), time.Now()
		bills, err := engine.Bills(b.Context(), q, time.Now())
		own = result.OwnCPU() - own
		took := cost{time.Since(began).Seconds(), (result.QueryCPU(b, store) - inEngine + own).Seconds()}
		if *parts {
			fmt.Printf("%d accounts, counters %v:\n%6.2f s  Weir\n", accounts, counters, own.Seconds())
			for _, statement := range slices.Sorted(maps.Keys(profile.seconds)) {
				fmt.Printf("%6.2f s  %s\n", profile.seconds[statement], statement)
			}
		}
		if err != nil || len(bills.Bills) != accounts {
			b.Fatal(err)
		}
		for _, bill := range bills.Bills {
			if bill.Samples != samples || *bill.InP95 != times*want[bill.Account] || counters != (bill.CounterRatio != nil) {
				b.Fatalf("%+v; want %d in", bill, times*want[bill.Account])
			}
		}
		return took
	}
	with = bill(true)
	clickhousetest.Query(b, store, "TRUNCATE TABLE interface_counters")
	return with, bill(false)
}

func BenchmarkBills(b *testing.B) {
	with, without := measure(b, 1000)
	result.AtMost(b, "bills: seconds for 1,000 accounts on 5,000 interfaces", without.wall, 5, "%d days; %.1f s of CPU", *days, without.cpu)
	result.AtMost(b, "bills: the same, each compared with its counters", with.wall, 5, "%.1f s of CPU", with.cpu)
	if *scale > 0 {
		large, largeWithout := measure(b, 1000**scale)
		result.AtMost(b, fmt.Sprintf("bills: CPU for %d times as many", *scale), large.cpu/with.cpu, 1.2*float64(*scale),
			"%.1f s and %.1f s of CPU with counters; %.1f s and %.1f s without", large.wall, large.cpu, largeWithout.wall, largeWithout.cpu)
	}
}
