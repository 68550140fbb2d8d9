package bill

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const perMinute = 7_500_000 // bytes, at 1 Mbit/s

// capture has 140 minutes of two routers, of which the two hours from start are billed. Port 1 of each is acme's.
// The first sends IPFIX: 100 Mbit/s in and 10 out, with two bursts, and nothing for half an hour.
// The second sends sFlow, 50 Mbit/s each way, and counters that wrap after an hour.
func capture(start time.Time) (packets []pcapgen.Packet) {
	ipfix, sflow := flowgen.NewEncoder(schemas.IPFIX), flowgen.NewEncoder(schemas.SFlow5)
	sflow.Agent = netip.MustParseAddr("192.0.2.2")
	for minute := -10; minute < 130; minute++ {
		begin := start.Add(time.Duration(minute) * time.Minute)
		send := func(router string, at time.Time, datagrams [][]byte) {
			for _, d := range datagrams {
				packets = append(packets, pcapgen.Packet{Time: at, Data: pcapgen.UDP(netip.MustParseAddrPort(router+":5000"), d)})
			}
		}
		flow := func(in, out uint32, bytes, count uint64, rate uint32) schemas.Flow {
			return schemas.Flow{
				InIf: in, OutIf: out, Bytes: bytes, Packets: count, SamplingRate: rate, Proto: 17, EType: 0x800,
				SrcAddr: netip.MustParseAddr("10.0.0.1"), DstAddr: netip.MustParseAddr("10.0.0.2"),
			}
		}
		count := uint64((minute - 60) * 50 * perMinute / 1000) // of packets since the hour, so below zero before it
		counts := schemas.Counts{Octets: count * 1018, Packets: count % (1 << 32)}
		var reading schemas.CounterReading
		reading.Index, reading.Type, reading.Speed = 1, 6, 1000
		reading.In, reading.Out = counts, counts
		send("192.0.2.2", begin, sflow.Counters(begin, []schemas.CounterReading{reading}))

		middle := begin.Add(30 * time.Second)
		send("192.0.2.2", middle, sflow.Encode(middle, []schemas.Flow{flow(1, 2, 1018, 1, 50*perMinute/1000), flow(2, 1, 1018, 1, 50*perMinute/1000)}))
		in := uint64(100)
		if minute >= 10 && minute < 20 {
			in = 400 * uint64(minute/5-1)
		}
		if minute < 60 || minute >= 90 {
			send("192.0.2.1", middle, ipfix.Encode(middle, []schemas.Flow{flow(1, 2, in*perMinute/100, 7500, 100), flow(2, 1, 10*perMinute/100, 750, 100)}))
		}
	}
	return packets
}

func TestBillFromTwoRoutersIsClosedAndSurvivesAReplay(t *testing.T) {
	start, dir := time.Now().Truncate(time.Hour).Add(-5*time.Hour), t.TempDir()
	file := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	site := weirtest.NewSite(t, "kafka.partitions=1", `enrich.exporters=[{interfaces: [{index: 1, boundary: external, provider: acme}]}]`)
	up := site.Start("up")
	site.Run("import", "--keep-time", file("routers.pcap", pcapgen.File(capture(start)...)))
	site.Await("SELECT (SELECT count() FROM flows), (SELECT count() >= 27 FROM interface_counters FINAL WHERE seconds = 300)", "500\t1")
	site.AwaitRollups()

	period := []string{"--from", fmt.Sprint(start.Unix()), "--to", fmt.Sprint(start.Unix() + 7200), "--format", "json"}
	bill := func(args ...string) (row map[string]any) {
		t.Helper()
		out := site.Run(append(append([]string{"bill"}, args...), period...)...)
		if err := json.Unmarshal([]byte(out), &row); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return row
	}
	expect := func(row map[string]any, want map[string]any) {
		t.Helper()
		for name, value := range want {
			if row[name] != value {
				t.Errorf("%s is %v, want %v, in %v", name, row[name], value, row)
			}
		}
	}
	// Of 18 samples none is free, so the higher burst is billed.
	expect(bill(), map[string]any{"account": "acme", "in_p95_bps": 850e6, "out_p95_bps": 60e6, "billed_bps": 850e6, "samples": 18.0, "missing_samples": 6.0, "amount": nil})

	site.Set("billing.files=" + file("accounts.csv", []byte("Name;Filter;Source;Commit;Price;Overage price\r\n"+
		"first;exporter = 192.0.2.1 and in_if = 1;;0,5 Gbit/s;0,10;0,25\r\n"+
		"second;exporter = 192.0.2.2 and out_if = 1;counters;;1;\r\n"+
		"typo;in_if_provider = acne;;;;\r\n")))
	second := bill("second")
	if expect(second, map[string]any{"billed_bps": 50.9e6, "samples": 24.0, "amount": 50.9}); math.Abs(second["counter_ratio"].(float64)-1) > 1e-6 {
		t.Errorf("across a wrap, flows are %v of the counters", second["counter_ratio"])
	}
	weirtest.Eventually(t, func() error { // the worker commits a moment after it stores
		if r := site.Try(append([]string{"bill", "first", "--close"}, period...)...); r.Status != 0 {
			return fmt.Errorf("%+v", r)
		}
		return nil
	})
	site.Run("replay", "--from", fmt.Sprint(start.Unix()), "--to", fmt.Sprint(start.Unix()+7200), "--set", "enrich.sampling=[{subnet: 192.0.2.1, force: 200}]")
	expect(bill("first", "--close"), map[string]any{
		"state": "closed", "billed_bps": 800e6, "amount": 125.0, "current_billed_bps": 1600e6, "current_amount": 325.0, "amount_difference": 200.0,
	})
	if samples := site.Run(append([]string{"bill", "first", "--samples"}, period...)...); strings.Count(samples, `"source":"missing"`) != 6 || strings.Contains(samples, "1600000000") {
		t.Errorf("the closed bill's samples are\n%s", samples)
	}

	for _, tc := range []struct {
		args   []string
		status int
		want   string
	}{
		{append([]string{"typo"}, period...), 1, "matches no interface"},
		{[]string{"first", "--close", "--from", "-4h", "--to", "2099-01-01"}, 2, "at most two years"},
		{[]string{"first", "--close", "--from", "-1h", "--to", fmt.Sprint(time.Now().Unix() + 3600)}, 1, "The period runs until"},
		{[]string{"--close"}, 2, "name the period"},
		{[]string{"--tz", "Europe/Berln"}, 2, "not a known time zone"},
		{[]string{"nobody"}, 2, "no account is named"},
	} {
		if r := site.Try(append([]string{"bill"}, tc.args...)...); r.Status != tc.status || !strings.Contains(r.Stderr, tc.want) || r.Stdout != "" {
			t.Errorf("%q: %+v", tc.args, r)
		}
	}
	up.Stop()
}
