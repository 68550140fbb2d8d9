package cli

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/netgen"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

// recipes returns the SQL of docs/reference/querying.md, by its heading.
func recipes(t *testing.T) map[string]string {
	page, err := os.ReadFile("../../../docs/reference/querying.md")
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]string{}
	for _, m := range regexp.MustCompile("(?s)## ([^\n]*).*?```sql\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		found[m[1]] = strings.NewReplacer(
			"$__fromTime", "now() - INTERVAL 3 HOUR", "$__toTime", "now()",
			"toStartOfMonth(now('UTC'))", "toStartOfMonth(now('UTC') - INTERVAL 1 DAY)", // the flows may be from before this month
		).Replace(m[2])
	}
	return found
}

// recipe runs the one whose heading has some words.
func (x tools) recipe(words string) [][]string {
	x.Helper()
	for heading, sql := range recipes(x.T) {
		if strings.Contains(heading, words) {
			rows, _ := x.weir("query", sql)
			return rows
		}
	}
	x.Fatalf("no recipe is about %q", words)
	return nil
}

// expectTop is expect for a recipe that lists only the largest.
func (x tools) expectTop(what string, got, want map[string]float64, most int) {
	x.Helper()
	listed := maps.Clone(want)
	maps.DeleteFunc(listed, func(key string, _ float64) bool { _, has := got[key]; return !has })
	if x.expect(what, got, listed); !slices.EqualFunc(largest(got, most), largest(want, most), near) {
		x.Errorf("%s lists %v, which are not the largest of %v", what, got, want)
	}
}

func scaled(rates map[string]float64, factor float64) map[string]float64 {
	for key := range rates {
		rates[key] *= factor
	}
	return rates
}

// checkRecipes holds each recipe for rates and volumes against a network's truth.
func (x tools) checkRecipes(n *netgen.Network) {
	providers := n.Rates(func(s netgen.Sighting) string {
		return when(s.Forwarded && s.Out.Boundary == "external", s.Out.Provider)
	})
	var last time.Time
	for _, row := range x.recipe("The views") {
		last, _ = time.Parse(time.RFC3339, strings.Replace(row[0], " ", "T", 1)[:19]+"Z")
		if got := figures([][]string{row[1:]}, 1, 1)[row[1]]; !near(got, providers[row[1]]) {
			x.Fatalf("Grafana's graph has %v, for a steady %v", row, providers[row[1]])
		}
	}
	if time.Since(last) > 10*time.Minute {
		x.Errorf("Grafana's graph ends at %v", last)
	}
	x.expectTop("the link", figures(x.recipe("on this link"), 2, 2), n.Rates(func(s netgen.Sighting) string {
		return when(s.Forwarded && s.Out == n.Routers[0].Ports[1], fmt.Sprintf("%d 10.%d.0.0/16", s.From.AS, s.To.AS-64500))
	}), 10)
	changed := x.recipe("last week")
	x.expectTop("the change", figures(changed, 1, 1), n.Rates(func(s netgen.Sighting) string { return when(s.Entering, s.To.AS) }), 10)
	if changed[0][2] != "" {
		x.Errorf("against a week with no data, the change is %s", changed[0][2])
	}
	x.expect("the percentile", figures(x.recipe("95th"), 1, 1), providers)
	x.expectTop("attacks", figures(x.recipe("attacked"), 2, 3),
		scaled(n.Rates(func(s netgen.Sighting) string { return when(s.Entering, s.To.Addr().String()+" UDP from port 0") }), 1.0/8/netgen.PacketSize), 10)

	seconds := (last.Add(time.Minute).Sub(n.Start) - n.OutageTo.Sub(n.OutageFrom)).Seconds()
	x.expect("peering", figures(x.recipe("peer with"), 1, 1),
		scaled(n.Rates(func(s netgen.Sighting) string { return when(s.Forwarded && s.Out.Connectivity == "transit", s.To.AS) }), seconds/8))
	x.expect("the CDN", figures(x.recipe("CDN"), 2, 2),
		scaled(n.Rates(func(s netgen.Sighting) string {
			return when(s.Entering && s.From.AS == 64500, "customer "+s.In.Provider)
		}), seconds/8))
	if spoofed := x.recipe("not theirs"); len(spoofed) > 0 {
		x.Errorf("nobody spoofs, but the recipe lists %v", spoofed)
	}
}

func TestRecipesFindFloodsSpoofingAndPeaks(t *testing.T) {
	now := time.Now().UTC()
	customer := &schemas.Interface{Boundary: "external", Connectivity: "customer", Provider: "ACME"}
	transit := &schemas.Interface{Boundary: "external", Connectivity: "transit", Provider: "Cogent"}
	var flows []schemas.Flow
	add := func(at time.Time, in, out *schemas.Interface, src, dst string, packets uint64) *schemas.Flow {
		flows = append(flows, schemas.Flow{
			Time: schemas.At(at), Exporter: netip.MustParseAddr("192.0.2.1"), InIf: 1, InInterface: in, OutIf: 2, OutInterface: out,
			SrcAddr: netip.MustParseAddr(src), DstAddr: netip.MustParseAddr(dst), Proto: 17, SrcPort: 5000, Packets: packets, Bytes: 100 * packets,
			SamplingRate: 10, SamplingSource: schemas.SamplingRecord, RouteSource: schemas.RouteRouter,
		})
		return &flows[len(flows)-1]
	}
	recent := now.Add(-2 * time.Minute)
	for i := range 50 {
		f := add(recent, transit, customer, fmt.Sprint("100.64.0.", i), "203.0.113.9", 100)
		f.Proto, f.TCPFlags, f.SrcPort = 6, 2, uint16(1000+i)
	}
	add(recent, transit, customer, "100.64.1.1", "203.0.113.9", 2000).SrcPort = 123
	add(recent, customer, nil, "203.0.113.77", "100.64.1.1", 1)                                             // its replies go there
	add(recent, customer, nil, "198.51.100.7", "100.64.1.1", 1).SrcNetwork = &schemas.Network{Name: "acme"} // it is configured
	add(recent, customer, nil, "192.0.2.200", "100.64.1.1", 3)

	// Of 40 samples, 30 are idle. Dropping two leaves the third highest. Counting the unknown time too would leave a lower one.
	var samples []schemas.Flow
	others, start := flows, now.Add(-5*time.Hour).Truncate(5*time.Minute)
	for flows = nil; len(samples) < 200; flows = nil {
		i, out := len(samples), customer
		if i < 50 {
			out = transit
		}
		samples = append(samples, *add(start.Add(time.Duration(i)*time.Minute), nil, out, "100.64.2.1", "100.64.2.2", uint64(60*(1+i/5))))
	}
	x := newTools(t, append(others, samples...))
	clickhousetest.Query(t, x.store, "INSERT INTO routes (time, prefix, action, peer_addr, as_path) SELECT now64(), '203.0.113.0/24', 'announce', toIPv6('192.0.2.9'), [174, 64511]")

	for words, want := range map[string]string{
		"attacked":     "203.0.113.9 TCP SYN 50 ",
		"not theirs":   "ACME 192.0.2.200 30\n.",
		"route change": "announce 192.0.2.9 [174,64511]",
		"this address": "198.51.100.7 100.64.1.1 0 0 192.0.2.1 ",
		"trust":        "192.0.2.1 record 10 1 ",
	} {
		var got string
		for _, row := range x.recipe(words) {
			got += strings.Join(row, " ") + "\n"
		}
		if !strings.HasPrefix(got+".", want) || words == "attacked" && !strings.Contains(got, "203.0.113.9 UDP from port 123 1 ") {
			t.Errorf("the recipe about %q gives\n%swant it to start with %q", words, got, want)
		}
	}
	api := x.ask("series", "from", "-6h", "step", "5m", "filter", "out_if_provider = Cogent")
	x.expect("the percentile", map[string]float64{"SQL": figures(x.recipe("95th"), 1, 1)["Cogent"], "API": figure(api.Forward.Total.P95)},
		map[string]float64{"SQL": 64_000, "API": 64_000})
	if n := len(recipes(t)); n != 11 {
		t.Errorf("the page has %d recipes, and the tests know 11", n)
	}
}
