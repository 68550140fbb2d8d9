package console

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
)

// TestBillsTellSilenceFromIdleness bills one day. Each router has a case of its own, and the last is heard throughout.
func TestBillsTellSilenceFromIdleness(t *testing.T) {
	const routers, day = 12, 288
	first := time.Date(2025, 10, 1, 0, 0, 0, 0, time.UTC).Unix()
	var accounts []map[string]string
	for _, name := range strings.Fields("sparse idle back dead gone old lossy relabelled unlabelled unsampled moved") {
		accounts = append(accounts, map[string]string{"name": name, "filter": "in_if_provider = " + name})
	}
	accounts[len(accounts)-1]["source"] = "counters"
	f := newFixture(t, heardForTwoHours(), append(billingOf(accounts...),
		"enrich.exporters=[{subnet: 192.0.2.12, interfaces: [{index: 8, provider: unlabelled}, {index: 40, provider: spare, boundary: external}]}]")...)

	// Each of these stores rows for the samples n of the day, and of the 20 days before it, that meet a condition.
	insert := func(table, columns string, router int, values, when string) {
		f.sql("INSERT INTO %s (time, site, exporter, %s) SELECT %d + n * 300, 'ams', toIPv6('::ffff:192.0.2.%d'), %s FROM (SELECT toInt64(number) - %d AS n FROM numbers(%d)) WHERE %s",
			table, columns, first, router, values, 20*day, 21*day, when)
	}
	const columns = "in_if, out_if, in_if_provider, out_if_provider, ip_bytes, flows"
	flows := func(router, port int, provider, when string) {
		insert("flows_5m", columns, router, fmt.Sprintf("arrayJoin([%d, 99]) AS Port, %[1]d + 99 - Port, if(Port = 99, '', '%s'), if(Port = 99, '%[2]s', ''), if(Port = 99, 1, 10) * %d, 1", port, provider, perMbps), when)
	}
	health := func(router int, values, when string) {
		insert("exporter_health", "datagrams, flows, missed", router, values, when)
	}
	counters := func(port int, provider, when string) {
		insert("interface_counters", "if_index, source, seconds, in_octets, if_provider", routers, fmt.Sprintf("%d, 'snmp', 300, 7 * %d, '%s'", port, perMbps, provider), when)
	}
	flows(1, 1, "sparse", "n >= 0 AND n % 24 != 5") // two records a sample, and no health

	flows(2, 1, "idle", "n >= 0 AND n NOT BETWEEN 100 AND 109") // it goes on sending templates, but for a loss and a busy port
	health(2, "1, 0, n = 102", "n BETWEEN 99 AND 110")
	insert("interface_counters", "if_index, source, in_packets", 2, "7, 'snmp', 1000000", "n = 105")

	const early = "n BETWEEN -3200 AND -3000" // over ten days before
	for port, name := range []string{"back", "dead", "gone"} {
		flows(routers, 1+port, name, "n >= 0")
	}
	flows(3, 1, "back", early+" OR n >= 96")
	flows(4, 1, "dead", early)
	health(4, "1, 1, 0", early)
	flows(5, 1, "gone", early)
	health(5, "1, 1, 0", early)
	insert("exporter_health", "forgotten, last_seen", 5, fmt.Sprint("true, ", first), "n = 0")

	flows(7, 1, "old", "n BETWEEN 0 AND 199") // it is retired, though only flows know it
	flows(routers, 4, "old", "n >= 0")

	flows(6, 1, "lossy", "n >= 0")
	health(6, "1, 1, n % 100 = 0", "n >= 0")

	flows(routers, 7, "", "n BETWEEN 0 AND 143")
	flows(routers, 7, "relabelled", "n >= 144")
	flows(routers, 8, "", "n >= 0")
	counters(9, "unsampled", "n >= 0")

	flows(routers, 10, "moved", "n BETWEEN -400 AND -300") // this interface is then deleted
	counters(10, "moved", "n BETWEEN -400 AND -300")
	flows(routers, 11, "moved", "n > -300")
	counters(11, "moved", "n > -300")
	f.sql("INSERT INTO flows_1h (time, site, exporter, %s) SELECT toStartOfHour(time), site, exporter, %[1]s FROM flows_5m WHERE time < '2025-11-01'", columns)

	old, err := f.store.ExportersInFlows(t.Context(), netip.MustParseAddr("192.0.2.7"))
	if err != nil || len(old) != 1 {
		t.Fatal(old, err)
	}
	if err := f.store.Forget(t.Context(), &old[0], time.Now()); err != nil {
		t.Fatal(err)
	}

	period := []string{"from", "2025-10-01", "to", "2025-10-02"}
	bills := f.bills(period...)
	bills["spare"] = f.bills(append(period, "account", "spare")...)["spare"]
	for name, want := range map[string][2]string{
		"sparse":     {"10 1 10 276 12", "Nothing came from 192.0.2.1"},
		"idle":       {"10 1 10 286 2"},
		"back":       {"20 2 20 192 96", "Nothing came from 192.0.2.3"},
		"dead":       {"If 192.0.2.4 is gone for good"},
		"gone":       {"10 1 10 288 0"},
		"old":        {"20 2 20 288 0"},
		"lossy":      {"10 1 10 288 0", "3 of the samples may be too low"},
		"relabelled": {"10 1 10 288 0", "Some traffic of 192.0.2.12 ifIndex 7 is stored under labels"},
		"unlabelled": {"stored with other labels"},
		"unsampled":  {"counted 7 Mbit/s on average"},
		"moved":      {"7 0 7 288 0"},
		"spare":      {"0 0 0 288 0"},
	} {
		b := bills[name]
		if got := billText(b); got != want[0] && (b.Problem == "" || !strings.Contains(got, want[0])) || !strings.Contains(fmt.Sprint(b.Notes), want[1]) {
			t.Errorf("%s: %s, %q; want %q", name, got, b.Notes, want)
		}
	}
}
