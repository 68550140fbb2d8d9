package console

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

// bytesBy returns each group's bytes in the first hour, and checks that its filter selects just those.
func (f *fixture) bytesBy(by string) map[string]float64 {
	f.Helper()
	answer, found := ask[top](f, "top", "from", at(0), "to", at(time.Hour), "by", by), map[string]float64{}
	for _, row := range answer.Rows {
		bytes := row.Avg * answer.Known / 8
		found[strings.TrimSpace(row.Key[0].Value+" "+row.Key[0].Name)] = bytes
		f.equal(row.Filter, f.bytesIn("filter", row.Filter), bytes)
	}
	return found
}

func TestDerivedColumnsFlagsAndPairs(t *testing.T) {
	var flows []schemas.Flow
	for i, c := range []struct {
		src, dst string
		flags    uint8
		path     []uint32
	}{
		{"10.1.2.3", "10.1.2.200", 2, []uint32{64601, 64601, 64601, 64602, 64602, 64603}},
		{"10.1.2.255", "10.1.3.0", 18, []uint32{64601, 64602, 64604}},
		{"10.1.3.0", "10.1.3.0", 16, []uint32{64601, 64601}},
		{"2001:db8:1:ff::1", "2001:db8:1::2", 4, []uint32{64601}},
		{"2001:db8:1:100::1", "2001:db8:2::2", 0, []uint32{64605, 64601, 64605}},
		{"", "", 27, nil},
	} {
		flows = append(flows, flow(time.Duration(i)*time.Minute, 1<<i, func(f *schemas.Flow) {
			f.SrcAddr, _ = netip.ParseAddr(c.src) // or unknown
			f.DstAddr, _ = netip.ParseAddr(c.dst)
			f.TCPFlags, f.DstAttributes, f.SrcAS, f.SrcPort, f.DstPort = uint16(c.flags), &schemas.Attributes{ASPath: c.path}, 64602, uint16(8+i), 10
		}))
	}
	f := newFixture(t, flows)
	for by, want := range map[string]map[string]float64{
		"src_addr/24":    {"10.1.2.0/24": 3, "10.1.3.0/24": 4, "2001:db8:1::/48": 24, "": 32},
		"SrcAddr/23/56":  {"10.1.2.0/23": 7, "2001:db8:1::/56": 8, "2001:db8:1:100::/56": 16, "": 32},
		"dst_addr/128":   {"10.1.2.0/24": 1, "10.1.3.0/24": 6, "2001:db8:1::2/128": 8, "2001:db8:2::2/128": 16, "": 32},
		"exporter/8":     {"192.0.0.0/8": 63},
		"dst_as_path[1]": {"64601": 15, "64605": 16, "0 none": 32},
		"dst_as_path[2]": {"64602": 3, "64601": 16, "0 none": 44},
		"dst_3rd_as":     {"64603": 1, "64604": 2, "64605": 16, "0 none": 44},
		"tcp_flags":      {"2 syn": 1, "18 syn+ack": 2, "16 ack": 4, "4 rst": 8, "0": 16, "27 fin+syn+psh+ack": 32},
	} {
		f.equal("by "+by, f.bytesBy(by), want)
	}
	for filter, want := range map[string]float64{
		"tcp_flags has syn": 35, "tcp_flags = SYN": 1, "tcp_flags has syn+ack": 34, "tcp_flags has (fin, rst)": 40, "tcp_flags has syn and tcp_flags not has ack": 1,
		"src_port < dst_port": 3, "src_port >= dst_port": 60, "src_addr = dst_addr": 36, "src_addr/24 != dst_addr/24": 18, "src_prefix = dst_prefix": 63,
		"dst_as_path has src_as": 3, "src_as = dst_as_path[2]": 3, "in_if_name != out_if_name": 63, "in_if_boundary = out_if_boundary": 63, "dst_as_path = 64601": 8,
	} {
		f.equal(filter, f.bytesIn("filter", filter), want)
	}
	hour := []string{"from", at(0), "to", at(time.Hour)}
	both := ask[series](f, "series", append(hour, "by", "src_addr/24", "both", "true", "limit", "3")...)
	f.equal("to 10.1.3.0/24, as a share of from it", both.Reverse.Rows[2].Avg/both.Forward.Rows[2].Avg, 1.5)
	f.equal("a path's tables", ask[series](f, "series", append(hour, "by", "dst_as_path[2]", "step", "1h")...).Tables, []string{"flows_1h"})
	f.equal("a flow", f.table("flows", append(hour, "by", "src_addr/16,dst_as_path[3]", "filter", "tcp_flags = syn")...)[0]["src_addr/16"], "10.1.0.0/16")
	f.equal("a node", f.table("sankey", append(hour, "by", "src_addr/16,dst_as_path[3]")...)[1]["value"], "2001:db8:1::/48")
	for filter, want := range map[string]string{"src_addr/24 = 10.1.3": "10.1.3.0/24", "dst_as_path[3] = AS64604": "64604"} {
		offered := ask[struct{ Suggestions []struct{ Text string } }](f, "complete", "filter", filter, "at", at(10*time.Minute))
		f.equal(filter, fmt.Sprint(offered), "{[{"+want+"}]}")
	}
	for filter, want := range map[string]bool{"dst_as_path = 64601": true, `dst_as_path = "64601"`: false} {
		f.equal("a note on "+filter, strings.Contains(fmt.Sprint(ask[top](f, "top", append(hour, "filter", filter)...).Notes), "dst_as_path has 64601"), want)
	}
}

// TestRankAgreesWithAModel has a few large groups, and many small ones with spikes.
// The second router falls silent in the middle of a bucket, so its groups have fewer samples.
func TestRankAgreesWithAModel(t *testing.T) {
	const groups, minutes, silentFrom = 90, 100, 32
	var flows []schemas.Flow
	var bytes [groups][minutes]float64
	rng := rand.New(rand.NewPCG(21, 0))
	for i := range groups * minutes {
		group, minute := i/minutes, i%minutes
		n := 1 + rng.Uint64N(100_000)
		if group < 6 {
			n += 1_000_000
		} else if rng.IntN(70) == 0 {
			n += 1_000_000 + rng.Uint64N(9_000_000)
		}
		if group%2 == 0 || minute < silentFrom {
			bytes[group][minute] = float64(n)
			flows = append(flows, flow(time.Duration(minute)*time.Minute+time.Duration(group/2)*1350*time.Millisecond, n, func(f *schemas.Flow) {
				f.Exporter, f.DstAS = netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + group%2)}), uint32(64600+group)
				f.OutInterface = &schemas.Interface{Speed: uint32(1 + group%2), Boundary: "external"}
			}))
		}
	}
	f := newFixture(t, flows)
	for _, c := range []struct {
		by   string
		step int
	}{{"dst_as", 1}, {"dst_as", 5}, {"dst_as,exporter", 1}, {"dst_as,exporter", 5}} {
		for _, rank := range []string{"max", "last", "p95"} {
			figures, order := map[string]float64{}, []string{}
			for group := range groups {
				heard, name := minutes, fmt.Sprint(64600+group)
				if c.by != "dst_as" && group%2 == 1 {
					heard = silentFrom
				}
				rates := make([]float64, heard/c.step)
				for minute, n := range bytes[group][:len(rates)*c.step] {
					rates[minute/c.step] += n * 8 / 60 / float64(c.step)
				}
				last := rates[len(rates)-1] * float64(heard/minutes)
				slices.Sort(rates)
				figures[name], order = map[string]float64{"max": rates[len(rates)-1], "last": last, "p95": rates[len(rates)-1-len(rates)/20]}[rank], append(order, name)
			}
			slices.SortFunc(order, func(a, b string) int { return int(1e3 * (figures[b] - figures[a])) })
			question := []string{"from", at(0), "to", at(minutes * time.Minute), "by", c.by, "rank", rank, "limit", "8", "step", fmt.Sprint(c.step, "m")}
			type row struct {
				Key    []cell
				Ranked float64
			}
			for i, got := range ask[struct{ Rows []row }](f, "top", question...).Rows[:8] {
				f.equal(fmt.Sprint(question, i), []any{got.Key[0].Value, got.Ranked}, []any{order[i], figures[order[i]]})
			}
			if c.step == 5 {
				rows := ask[series](f, "series", append(question, "compare", "day")...).Forward.Rows
				f.equal(fmt.Sprint(question), []any{len(rows), rows[0].Key[0].Value, rows[7].Key[0].Value}, []any{9, order[0], order[7]})
			}
		}
	}
	// The second router's link is twice as fast, so its groups lead only with twice the traffic.
	leading := func(limit string) []line {
		return ask[series](f, "series", "from", at(0), "to", at(minutes*time.Minute), "by", "dst_as", "rank", "max", "unit", "out_percent", "limit", limit).Forward.Rows[:3]
	}
	f.equal("the top shares of speed", leading("3"), leading("50"))
}

// TestRankOfGroupsThatSpanRouters has one router throughout, and one that another replaces in the middle of a bucket.
// A group's figures rest on the buckets in which any of its routers was heard.
func TestRankOfGroupsThatSpanRouters(t *testing.T) {
	const minutes, replaced = 200, 102
	const steady, old, successor = 1, 2, 3
	var flows []schemas.Flow
	add := func(router byte, as uint32, minute int, bytes uint64) {
		flows = append(flows, flow(time.Duration(minute)*time.Minute+30*time.Second, bytes*300/8, func(f *schemas.Flow) {
			f.Exporter, f.DstAS = netip.AddrFrom4([4]byte{192, 0, 2, router}), as
		}))
	}
	for minute := range minutes {
		edge := map[bool]byte{true: old, false: successor}[minute < replaced]
		add(steady, 1, minute, 8)
		add(edge, 2, minute, 160) // it has the highest percentile, 800 bit/s
	}
	// These have two spikes each, which 40 buckets drop and 20 do not.
	for as := range uint32(30) {
		add(old, 100+as, 10, 8000)
		add(successor, 100+as, 150, 8000)
	}
	// The highest peak is on the old router just before it fell silent. The group's other router was heard then.
	add(steady, 3, 0, 8)
	add(old, 3, replaced-1, 80_000)
	// A higher one is on the old router alone, where that bucket is not whole.
	add(old, 4, replaced-1, 800_000)
	f := newFixture(t, flows)
	for rank, want := range map[string]string{"max": "3 80000", "p95": "2 800", "last": "2 800"} {
		type row struct {
			Key    []cell
			Ranked float64
		}
		first := ask[struct{ Rows []row }](f, "top", "from", at(0), "to", at(minutes*time.Minute), "by", "dst_as,out_if_name", "count", "in", "rank", rank, "limit", "1", "step", "5m").Rows[0]
		f.equal("the leader by "+rank, fmt.Sprintf("%s %.0f", first.Key[0].Value, first.Ranked), want)
	}
}

func TestBucketsAndComparisonsFollowTheZone(t *testing.T) {
	// In the first quarter of 2024, the rate in bit/s is 800 times the day of the month in Berlin.
	const year = 2024
	berlin, _ := time.LoadLocation("Europe/Berlin")
	first := time.Date(year-1, 12, 31, 0, 0, 0, 0, time.UTC)
	bytesAt := func(at time.Time) uint64 { return uint64(30_000 * at.In(berlin).Day()) }
	f := newFixture(t, heardForTwoHours(), "clickhouse.retention.flows_5m=0", "clickhouse.retention.flows_1h=0")
	f.fillRollups(first, 1, 95*288, func(_, sample int) (uint64, uint64, bool) {
		return bytesAt(first.Add(time.Duration(sample) * 5 * time.Minute)), 0, true
	})
	type answer struct {
		Times, Seconds    []int64
		Notes             []string
		Forward, Previous graph
		Earlier           struct{ From, To time.Time }
	}
	date := func(text string) string { return fmt.Sprint(year, "-", text) }
	for _, name := range []string{"UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"} {
		zone, _ := time.LoadLocation(name)
		for step, months := range map[string]int{"1d": 0, "1mo": 1} {
			var times, seconds []int64
			var rates []float64
			for from := time.Date(year, 2, 1, 0, 0, 0, 0, zone); from.Month() < 4; from = from.AddDate(0, months, 1-months) {
				to, bytes := from.AddDate(0, months, 1-months), uint64(0)
				for at := from; at.Before(to); at = at.Add(5 * time.Minute) {
					bytes += bytesAt(at)
				}
				times, seconds, rates = append(times, from.Unix()), append(seconds, to.Unix()-from.Unix()), append(rates, 8*float64(bytes)/to.Sub(from).Seconds())
			}
			got := ask[answer](f, "series", "from", date("02-01"), "to", date("04-01"), "tz", name, "step", step, "by", "dst_as", "rank", "max")
			f.equal(step+" in "+name, []any{got.Times, got.Seconds, got.Forward.Total.Points, got.Forward.Rows[0].Max}, []any{times, seconds, rates, slices.Max(rates)})
		}
	}
	march := []string{"from", date("03-01"), "to", date("04-01"), "tz", "Europe/Berlin", "step", "1d"}
	got := ask[answer](f, "series", append(march, "compare", "month")...)
	f.equal("February", got.Previous.Total.Points[:28], got.Forward.Total.Points[:28])
	f.equal("its end", got.Earlier.To.Unix(), got.Times[0])
	f.equal("a day in CSV", f.table("series", march...)[30]["time"], time.Date(year, 3, 31, 0, 0, 0, 0, berlin).Format(time.RFC3339))
	later := ask[answer](f, "series", "from", fmt.Sprint(year+1, "-03-01"), "to", fmt.Sprint(year+1, "-04-01"), "tz", "Europe/Berlin", "step", "1d", "compare", "year")
	f.equal("a year earlier", later.Previous.Total.Points, got.Forward.Total.Points)

	hourly := newFixture(t, heardForTwoHours(), "clickhouse.retention.flows_5m=40d", "clickhouse.retention.flows_1h=0")
	hourly.sql("INSERT INTO flows_1h (time, exporter, ip_bytes, flows) SELECT toDateTime('%s', 'UTC') + 3600 * number AS at, '::ffff:192.0.2.1', 360000 * toDayOfMonth(at), 100 FROM numbers(200)", date("02-07"))
	got = ask[answer](hourly, "series", "from", date("02-10"), "to", date("02-12"), "tz", "Asia/Kolkata", "step", "1d")
	f.equal("a day of India, in hours of UTC", got.Forward.Total.Points[0], 800*(6*9+18*10)/24.0)
	f.equal("a note on it", strings.Contains(fmt.Sprint(got.Notes), "starts a little before"), true)
	f.equal("an unknown zone", f.request("series", "tz", "Mars/Olympus").Code, 400)
}
