package console

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

// longDay is when 26 October 2025 began in Berlin. It had 25 hours.
var longDay = time.Date(2025, 10, 25, 22, 0, 0, 0, time.UTC)

var (
	keptForEver = []string{"clickhouse.retention.flows=0", "clickhouse.retention.flows_1m=0", "clickhouse.retention.flows_5m=0", "clickhouse.retention.flows_1h=0"}
	thatDay     = []string{"from", "2025-10-26", "to", "2025-10-27", "tz", "Europe/Berlin"}
)

const perMbps = 37_500_000 // bytes in a sample

func billingOf(accounts ...map[string]string) []string {
	text, _ := json.Marshal(accounts)
	return append([]string{"billing.accounts=" + string(text)}, keptForEver...)
}

// billText writes a bill as: in, out and billed in Mbit/s, samples, missing samples.
func billText(b *query.Bill) string {
	if b.Problem != "" {
		return b.Problem
	}
	mbps := func(bps *uint64) any {
		if bps == nil {
			return "unknown"
		}
		return float64(*bps) / 1e6
	}
	return fmt.Sprintf("%v %v %v %d %d", mbps(b.InP95), mbps(b.OutP95), mbps(b.BilledBPS), b.Samples, b.MissingSamples)
}

func (f *fixture) bills(parameters ...string) map[string]*query.Bill {
	f.Helper()
	byName := map[string]*query.Bill{}
	for _, b := range ask[query.Bills](f, "bill", parameters...).Bills {
		byName[b.Account] = b
	}
	return byName
}

func (f *fixture) sql(format string, args ...any) string {
	f.Helper()
	return clickhousetest.Query(f.T, f.store, fmt.Sprintf(format, args...))
}

// workedDay is the long day on two routers, with an hour on each side. Port 1 of each is
// transit, and port 9 the link between them. Router 2 is silent for the samples from 100 up to 140.
func workedDay() (flows []schemas.Flow) {
	labels := map[uint32]string{1: "transit", 2: "slow", 3: "twice", 4: "dual", 5: "lag", 6: "idle", 7: "first", 8: "behind"}
	for i := -12; i < 312; i++ {
		add := func(router byte, in, out uint32, mbps uint64, change func(*schemas.Flow)) {
			port := func(index uint32) *schemas.Interface {
				p := &schemas.Interface{Name: fmt.Sprint("et-", index), Boundary: "external", Provider: labels[index]}
				if index == 9 {
					p.Boundary = "internal"
				} else if index == 7 && i >= 150 {
					p.Provider = "second"
				}
				return p
			}
			begin := longDay.Add(time.Duration(i) * 5 * time.Minute)
			end := schemas.At(begin.Add(5*time.Minute - time.Millisecond))
			f := schemas.Flow{
				Time: end, FlowStart: schemas.At(begin), FlowEnd: end, Site: "ams", Exporter: netip.AddrFrom4([4]byte{192, 0, 2, router}),
				Direction: schemas.Ingress, Bytes: mbps * perMbps / 100, Packets: mbps * perMbps / 100_000, SamplingRate: 100, Proto: 6,
				SrcAddr: netip.MustParseAddr("10.0.0.1"), DstAddr: netip.MustParseAddr("203.0.113.1"),
				InIf: in, InInterface: port(in), OutIf: out, OutInterface: port(out),
			}
			if change != nil {
				change(&f)
			}
			if router == 1 || i < 100 || i >= 140 {
				flows = append(flows, f)
			}
		}
		if (i+12)%6 == 0 { // a steady 60 Mbit/s, reported every half hour
			add(1, 2, 1, 6*60, func(f *schemas.Flow) {
				f.Time += schemas.Timestamp(25*time.Minute + time.Millisecond)
				f.FlowEnd = f.Time
			})
		}
		add(1, 1, 3, 80, nil) // sampled coming in, and again going out
		add(1, 1, 3, 80, func(f *schemas.Flow) { f.Direction = schemas.Egress })
		add(1, 3, 1, uint64(max(i, 0)+1), nil)
		// The account fails over between its routers, so their own percentiles add up to twice its own.
		add(byte(1+(i+12)/10%2), 4, 1, 500, nil)
		add(2, 1, 4, 20, nil)
		add(1, 5, 1, 300, nil)
		add(1, 9, 1, 1, nil) // so that every port is seen to be sampled
		add(2, 8, 1, 1, nil)
		add(1, 7, 1, map[bool]uint64{true: 70, false: 700}[i < 150], nil)
		if i < 0 {
			add(1, 6, 1, 5, nil)
		}
		// A customer's network is behind router 2, and both routers see what is sent to it.
		to := func(f *schemas.Flow) {
			f.DstNetwork, f.DstAddr = &schemas.Network{Name: "campus"}, netip.MustParseAddr("198.51.100.7")
		}
		add(1, 1, 9, 40, to)
		add(2, 9, 8, 40, to)
		add(1, 1, 9, 999, func(f *schemas.Flow) { to(f); f.ForwardingStatus = 128 })
	}
	return flows
}

// addCounters gives an interface of the long day a steady input of 1,000-byte packets.
func (f *fixture) addCounters(router, index, kind int, provider string, mbps int, when string) {
	f.sql(`INSERT INTO interface_counters (time, site, exporter, if_index, source, seconds, last_second, version, in_octets, in_packets, if_name, if_provider, if_type)
		SELECT %d + number * 300, 'ams', toIPv6('::ffff:192.0.2.%d'), %d, 'snmp', 300, 300, 1203, %d * 1018, %[4]d, 'et-%[3]d', '%[5]s', %d FROM numbers(300) WHERE %s`,
		longDay.Unix(), router, index, mbps*perMbps/1000, provider, kind, when)
}

func TestBillsOfAWorkedDay(t *testing.T) {
	type keys = map[string]string
	f := newFixture(t, workedDay(), append(billingOf(
		keys{"name": "long timeout", "filter": "in_if_provider = slow"},
		keys{"name": "two-way", "filter": "out_if_provider = twice", "commit": "100", "price": "0.35", "overage_price": "0.5"},
		keys{"name": "two routers", "filter": "in_if_provider = dual or out_if_provider = dual", "method": "sum"},
		keys{"name": "filled", "filter": "in_if_provider = dual and exporter = 192.0.2.2", "source": "fill", "method": "in"},
		keys{"name": "lag", "filter": `in_if_provider like "LAG*"`},
		keys{"name": "lag by counters", "filter": "in_if_provider = lag", "source": "counters"},
		keys{"name": "counters only", "filter": "in_if_provider = unsampled", "source": "counters", "layer": "ip"},
		keys{"name": "two levels", "filter": "in_if_provider = bundle", "source": "counters"},
		keys{"name": "idle", "filter": "in_if_provider = idle"},
		keys{"name": "never used", "filter": "in_if_provider = spare"},
		keys{"name": "first", "filter": "in_if_provider = first"},
		keys{"name": "second", "filter": "in_if_provider = second", "method": "volume", "price": "0.01"},
		keys{"name": "network", "filter": "dst_net_name = campus"},
		keys{"name": "prefix", "filter": "dst_addr in 198.51.100.0/24"},
		keys{"name": "=typo", "filter": "in_if_provider = acmee"},
	), `enrich.exporters=[{subnet: 192.0.2.1, interfaces: [{index: 40, provider: spare}]}]`)...)
	f.addCounters(1, 5, 161, "lag", 400, "number >= 10")
	f.addCounters(1, 51, 6, "lag", 200, "1") // its members
	f.addCounters(1, 52, 6, "lag", 200, "1")
	f.addCounters(2, 4, 6, "dual", 900, "number BETWEEN 100 AND 129")
	f.addCounters(3, 1, 6, "unsampled", 11, "1")
	f.addCounters(3, 2, 161, "bundle", 1, "1")
	f.addCounters(3, 3, 6, "bundle", 1, "1")
	f.sql(`INSERT INTO exporter_health (time, site, exporter, datagrams, flows, sampling_rate) VALUES (%d, 'ams', '::ffff:192.0.2.1', 1, 1, 100)`, longDay.Unix())

	bills := f.bills(thatDay...)
	for name, want := range map[string]string{
		"long timeout":    "60 0 60 300 0",
		"two-way":         "285 80 285 300 0", // 1 to 300, less the top 15
		"two routers":     "500 20 520 260 40",
		"filled":          "900 20 900 290 10",
		"lag":             "300 0 300 300 0",
		"lag by counters": "407.2 0 407.2 290 10",
		"counters only":   "11 0 11 300 0",
		"two levels":      "several types on 192.0.2.3",
		"idle":            "0 0 0 300 0",
		"never used":      "0 0 0 300 0",
		"first":           "70 0 70 300 0",
		"network":         "0 40 40 300 0",
		"prefix":          "0 40 40 300 0",
		"=typo":           "matches no interface",
	} {
		if got := billText(bills[name]); got != want && (bills[name].Problem == "" || !strings.Contains(got, want)) {
			t.Errorf("%s: %s, want %s; %q", name, got, want, bills[name].Notes)
		}
	}
	if t.Failed() {
		return
	}
	if b := bills["two-way"]; *b.Amount != "127.50" || *b.OutBytes != 300*80*perMbps || !b.From.Equal(longDay) || b.CounterRatio != nil {
		t.Errorf("two-way: %s for %d bytes from %v", *b.Amount, *b.OutBytes, b.From)
	}
	if b := bills["second"]; *b.BilledBytes != 150*700*perMbps || *b.Amount != "39.38" || b.BilledBPS != nil {
		t.Errorf("second: %s for %d bytes", *b.Amount, *b.BilledBytes)
	}
	// 300 Mbit/s is 75,000 samples of full packets.
	if b := bills["lag"]; *b.CounterRatio != 0.75 || math.Abs(*b.SamplingError-1.96/math.Sqrt(75_000)) > 1e-4 || !strings.Contains(fmt.Sprint(b.Notes), "75.0%") {
		t.Errorf("lag: ratio %v, error %v, %q", *b.CounterRatio, *b.SamplingError, b.Notes)
	}
	if b := bills["two routers"]; !strings.Contains(fmt.Sprint(b.Notes), "Nothing came from 192.0.2.2") || b.SamplingError != nil {
		t.Errorf("two routers: %q", b.Notes)
	}

	rows := strings.Split(f.request("bill", append(thatDay, "account", "FILLED", "samples", "true", "format", "csv")...).Body.String(), "\n")
	if got := strings.Join(rows[130:132], "\n"); len(rows) != 302 || got != "filled,2025-10-26T08:45:00Z,900000000,0,33750000000,0,counters\nfilled,2025-10-26T08:50:00Z,,,,,missing" {
		t.Errorf("%d rows of samples, with\n%s", len(rows), got)
	}
	if got := f.request("bill", append(thatDay, "account", "=typo", "format", "csv")...).Body.String(); !strings.Contains(got, "\n'=typo,2025-10-25T22:00:00Z,2025-10-26T23:00:00Z,,,,,,0,0,,,") {
		t.Errorf("a bill with no figures, as CSV:\n%s", got)
	}
	if got := billText(f.bills(append(thatDay, "account", "slow")...)["slow"]); got != "60 0 60 300 0" {
		t.Errorf("a provider that is not configured: %s", got)
	}

	// Router 2 ends an hour after the day, and router 1 goes on. Its samples are missing until it is retired.
	f.sql("INSERT INTO flows_5m (time, site, exporter, in_if, ip_bytes, flows) SELECT %d + number * 300, 'ams', toIPv6('::ffff:192.0.2.1'), 1, 9, 9 FROM numbers(312, 12)", longDay.Unix())
	later := []string{"account", "two routers", "from", "2025-10-26 23:00", "to", "2025-10-27 01:00"}
	if b := f.bills(later...)["two routers"]; b.MissingSamples != 12 || !strings.Contains(fmt.Sprint(b.Notes), "weir status forget") {
		t.Errorf("with a dead router: %s, %q", billText(b), b.Notes)
	}
	f.sql(`INSERT INTO exporter_health (time, site, exporter, forgotten) VALUES (%d, 'ams', '::ffff:192.0.2.2', true)`, longDay.Unix()+3*86400)
	if b := f.bills(later...)["two routers"]; b.MissingSamples != 0 {
		t.Errorf("with a retired router: %s", billText(b))
	}
}

// fillRollups stores, for each port and sample from a time, the bytes in and out that traffic gives, unless it says that there are none.
// The ports are spread over three routers, and each sends to and receives from its router's port 1000.
func (f *fixture) fillRollups(from time.Time, ports, samples int, traffic func(port, sample int) (in, out uint64, heard bool)) {
	const columns = "time, site, exporter, in_if, out_if, in_if_provider, out_if_provider, in_if_boundary, out_if_boundary"
	rows, err := f.store.Conn().PrepareBatch(f.Context(), "INSERT INTO flows_5m ("+columns+", ip_bytes, flows)")
	for i := 0; i < ports*samples && err == nil; i++ {
		port, sample := i%ports, i/ports
		if in, out, heard := traffic(port, sample); heard {
			at, router, name := from.Add(time.Duration(sample)*5*time.Minute), fmt.Sprint("::ffff:192.0.2.", 1+port%3), fmt.Sprint("p", port)
			_ = rows.Append(at, "ams", router, uint32(port+1), uint32(1000), name, "", "external", "", in, uint64(10)) // Send reports it
			err = rows.Append(at, "ams", router, uint32(1000), uint32(port+1), "", name, "", "external", out, uint64(10))
		}
	}
	if err == nil {
		err = rows.Send()
	}
	if err != nil {
		f.Fatal(err)
	}
	f.sql("INSERT INTO flows_1h (%s, ip_bytes, flows) SELECT toStartOfHour(%s, sum(ip_bytes), sum(flows) FROM flows_5m GROUP BY ALL", columns, strings.Replace(columns, ",", ") AS hour,", 1))
}

func TestBillsAgreeWithAReferenceOnRandomMonths(t *testing.T) {
	const ports, samples = 6, 70 * 288
	from, rng := time.Date(2025, 9, 25, 0, 0, 0, 0, time.UTC), rand.New(rand.NewPCG(17, 0))
	var bytes [ports][samples][2]uint64
	var down [3][samples]bool
	for i := range ports * samples {
		bytes[i%ports][i/ports] = [2]uint64{1 + uint64(rng.ExpFloat64()*1e10), 1 + uint64(rng.ExpFloat64()*1e10)}
	}
	for range 9 {
		router, begin := rng.IntN(3), 288+rng.IntN(samples-1000)
		for i := range 1 + rng.IntN(400) {
			down[router][begin+i] = true
		}
	}
	var accounts []map[string]string
	var portsOf [][]int
	for n := range 60 { // more than a page of a ranking holds
		own := rng.Perm(ports)[:1+rng.IntN(3)]
		portsOf = append(portsOf, own)
		accounts = append(accounts, map[string]string{
			"name": fmt.Sprint(n), "filter": "in_if_provider in (p" + strings.ReplaceAll(strings.Trim(fmt.Sprint(own), "[]"), " ", ", p") + ")",
			"method": []string{"max", "max_sample", "sum", "in", "out"}[n%5], "start_day": fmt.Sprint(1 + rng.IntN(28)),
			"time_zone": []string{"UTC", "Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata", "Australia/Sydney"}[rng.IntN(5)],
		})
	}
	f := newFixture(t, heardForTwoHours(), billingOf(accounts...)...)
	f.fillRollups(from, ports, samples, func(port, i int) (uint64, uint64, bool) {
		return bytes[port][i][0], bytes[port][i][1], !down[port%3][i]
	})

	bills := f.bills("month", "2025-10")
	for n, a := range accounts {
		zone, _ := time.LoadLocation(a["time_zone"])
		begin, _ := time.ParseInLocation("2006-01-2", "2025-10-"+a["start_day"], zone)
		series, missing := map[string][]float64{}, 0
		for at := begin; at.Before(begin.AddDate(0, 1, 0)); at = at.Add(5 * time.Minute) {
			i, in, out := int(at.Sub(from).Minutes())/5, 0.0, 0.0
			if slices.ContainsFunc(portsOf[n], func(port int) bool { return down[port%3][i] }) {
				missing++
				continue
			}
			for _, port := range portsOf[n] {
				in, out = in+float64(bytes[port][i][0]), out+float64(bytes[port][i][1])
			}
			for method, value := range map[string]float64{"in": in, "out": out, "sum": in + out, "max_sample": max(in, out)} {
				series[method] = append(series[method], value)
			}
		}
		p95 := map[string]float64{}
		for method, values := range series {
			slices.Sort(values)
			p95[method] = math.Round(values[len(values)-1-len(values)/20]*8/300) / 1e6
		}
		p95["max"] = max(p95["in"], p95["out"])
		if got, want := billText(bills[a["name"]]), fmt.Sprint(p95["in"], p95["out"], p95[a["method"]], len(series["in"]), missing); got != want {
			t.Errorf("%v: %s, want %s", a, got, want)
		}
	}

	// With many rows for each port, as in a real network, the sums are read in another way.
	f.sql("INSERT INTO flows_5m SELECT * REPLACE (arrayJoin(range(1, 10)) AS dst_as) FROM flows_5m WHERE time < '2025-09-26'")
	var want uint64
	for _, sample := range bytes[0][:288] {
		want += 10 * sample[1]
	}
	if b := f.bills("account", "p0", "from", "2025-09-25", "to", "2025-09-26")["p0"]; *b.OutBytes != want {
		t.Errorf("with ten rows a sample: %d bytes, want %d", *b.OutBytes, want)
	}
}

func TestBillsRefuseWhatTheyCannotAnswer(t *testing.T) {
	f := newFixture(t, heardForTwoHours(), `billing.accounts=[{name: port, filter: "in_if = 1"}, {name: prefix, filter: "src_addr in 10.0.0.0/8"},
		{name: blind, filter: "in_if = 1", method: out}]`)
	for want, parameters := range map[string][]string{
		"not a known time zone": {"tz", "Europe/Berln"},
		"is not a month":        {"month", "2026-13"},
		"but not both":          {"month", "2026-12", "from", "-1d"},
		"no account is named":   {"account", "acme"},
		"whole 5-minute sample": {"from", "-1h", "to", "-2h"},
	} {
		if w := f.request("bill", parameters...); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%q: %d %s", parameters, w.Code, w.Body)
		}
	}
	for _, tc := range []struct{ account, from, to, want string }{
		{"port", "-410d", "-380d", "clickhouse.retention.flows_5m"},
		{"blind", at(0), at(time.Hour), "leaves by 192.0.2.1 et-1 is unknown"},
		{"prefix", "-20d", "now", "enrich.networks"},
		{"port", "-60d", "-30d", "There is no data"},
		{"port", at(3 * time.Hour), at(4 * time.Hour), "All 12 samples"},
		{"port", at(50 * time.Hour), at(60 * time.Hour), "none of its samples is complete"},
	} {
		if b := f.bills("account", tc.account, "from", tc.from, "to", tc.to)[tc.account]; !strings.Contains(b.Problem, tc.want) || b.BilledBPS != nil || b.InBytes != nil {
			t.Errorf("%v: %s", tc, billText(b))
		}
	}
	// Of 1,200 samples, those after the first 24 and up to now are missing, and the rest are to come.
	b := f.bills("account", "port", "from", at(0), "to", at(100*time.Hour))["port"]
	if b.State != "running" || b.Samples != 24 || b.MissingSamples < 70 || *b.BurstsLeft != (1200-b.MissingSamples)/20 {
		t.Errorf("a running period: %+v", b)
	}
	if b.OutP95 != nil || b.OutBytes != nil || *b.InBytes != 120 {
		t.Errorf("only ingress is sampled, and on no other port: %+v", b)
	}
}

func TestClosedBillsStayAsTheyWere(t *testing.T) {
	f := newFixture(t, heardForTwoHours(), keptForEver...)
	first := time.Date(2025, 10, 1, 0, 0, 0, 0, time.UTC)
	f.fillRollups(first, 2, 288, func(int, int) (uint64, uint64, bool) { return 100 * perMbps, 50 * perMbps, true })
	engine := &query.Engine{Database: f.store, Columns: f.store.Columns(), Oldest: f.store.Oldest}
	var waiting int64
	ledger := query.Ledger{Save: f.store.SaveBills, Waiting: func(context.Context, time.Time) (int64, error) { return waiting, nil }}
	acme := billing.Terms{Name: "acme", Filter: "in_if_provider = p0", Price: "2"}
	october := func(accounts ...billing.Terms) query.BillQuestion {
		return query.BillQuestion{Accounts: query.Accounts{List: accounts}, Month: &billing.Month{Year: 2025, Month: 10}}
	}
	closeAt := func(q query.BillQuestion, by string, now time.Time) *query.Closing {
		c, err := engine.CloseBills(t.Context(), q, ledger, by, now)
		if err != nil {
			t.Error(err)
			return &query.Closing{}
		}
		return c
	}
	refused := func(q query.BillQuestion, now time.Time, want string) {
		t.Helper()
		if c := closeAt(q, "ann", now); c.Closed != 0 || !strings.Contains(fmt.Sprint(c.Refused), want) {
			t.Errorf("closed %d, and refused %q; want %q", c.Closed, c.Refused, want)
		}
	}
	end, now := first.AddDate(0, 1, 0), time.Now()
	refused(october(acme), end.Add(-time.Hour), "runs until 2025-11-01 00:00 UTC")
	refused(october(acme), end.Add(10*time.Minute), "can still arrive")
	waiting = 7
	refused(october(acme), now, "7 datagrams")
	waiting = 0

	var all, ready sync.WaitGroup
	closings := make([]*query.Closing, 4)
	ready.Add(len(closings))
	ledger.Save = func(ctx context.Context, bills []query.ClosedBill) ([]bool, error) { // each has found the bill open
		ready.Done()
		ready.Wait()
		return f.store.SaveBills(ctx, bills)
	}
	for i := range closings {
		all.Go(func() { closings[i] = closeAt(october(acme), fmt.Sprint("closer", i), now) })
	}
	if all.Wait(); t.Failed() {
		return
	}
	ledger.Save = f.store.SaveBills
	winner, closed := f.sql("SELECT closed_by FROM bills"), 0
	for _, c := range closings {
		if closed += c.Closed; len(c.Refused) > 0 || c.Bills.Bills[0].ClosedBy != winner {
			t.Errorf("a closer got the bill of %q and %q, while the table has %q", c.Bills.Bills[0].ClosedBy, c.Refused, winner)
		}
	}
	if closed != 1 {
		t.Errorf("it was closed %d times", closed)
	}

	// The API has no accounts configured, so to it acme has been deleted.
	if bills := f.bills("month", "2025-10"); len(bills) != 3 || bills["acme"].State != "closed" || bills["acme"].Current != nil || bills["p1"].State != "open" {
		t.Errorf("before a replay: %+v", bills)
	}
	f.sql("INSERT INTO flows_5m SELECT * FROM flows_5m WHERE in_if = 1 AND time < '2025-11-01'")
	dearer := acme
	dearer.Price, dearer.TimeZone = "9", "Asia/Tokyo"
	again := closeAt(october(dearer), "bob", now)
	for _, b := range []*query.Bill{again.Bills.Bills[0], f.bills("month", "2025-10", "account", "acme", "samples", "true")["acme"]} {
		if billText(b) != "100 50 100 288 8640" || *b.Amount != "200.00" || b.ClosedBy != winner || b.Current == nil ||
			*b.Current.Amount != "400.00" || *b.Difference.Amount != "200.00" || *b.Difference.BilledBPS != 100e6 || b.Series != nil && b.Series.In[0] != 100e6 {
			t.Errorf("after a replay: %s, %+v", billText(b), b)
		}
	}
	renamed := acme
	renamed.Name = "acme ltd"
	refused(october(renamed), now, `under the name "acme"`)
	refused(query.BillQuestion{Accounts: query.Accounts{List: []billing.Terms{acme}}, From: "2025-09-30", To: "2025-10-02"}, now, "no time is billed twice")

	q := october(billing.Terms{Name: "other", Filter: "in_if_provider = p1"}, renamed)
	q.Visible = func(name string) bool { return name == "other" }
	if got, err := engine.Bills(t.Context(), q, now); err != nil || len(got.Bills) != 1 || got.Bills[0].Account != "other" {
		t.Errorf("restricted to one account: %+v, %v", got, err)
	}
	for _, name := range []string{"acme", "acme ltd", "p0"} {
		q.Names = []string{name}
		if _, err := engine.Bills(t.Context(), q, now); err == nil || !strings.Contains(err.Error(), "no account is named") {
			t.Errorf("asking for %s while restricted: %v", name, err)
		}
	}
}
