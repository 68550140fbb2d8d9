package cli

import (
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/migrate"
	"github.com/weirflow/weir/schemas"
)

// anHour is a whole hour, some time ago.
var anHour = time.Now().UTC().Truncate(time.Hour).Add(-6 * time.Hour)

func minuteText(n int) string { return anHour.Add(time.Duration(n) * time.Minute).Format(time.RFC3339) }

// steady is 100 Mbit/s in packets of 1,000 bytes, through router 1 from port 1 to port 2, for some minutes after anHour.
func steady(from, to int, change func(*schemas.Flow)) (flows []schemas.Flow) {
	for minute := from; minute < to; minute++ {
		start := anHour.Add(time.Duration(minute) * time.Minute)
		f := schemas.Flow{
			Time: schemas.At(start.Add(time.Minute)), FlowStart: schemas.At(start), FlowEnd: schemas.At(start.Add(time.Minute)),
			Exporter: netip.MustParseAddr("192.0.2.1"), Direction: schemas.Ingress, Packets: 7500, SamplingRate: 100,
			DstAddr: netip.MustParseAddr("10.0.0.1"), DstPrefix: netip.MustParsePrefix("10.0.0.0/8"), DstAS: 64500,
			InIf: 1, InInterface: &schemas.Interface{Name: "et-1", Boundary: "external"},
			OutIf: 2, OutInterface: &schemas.Interface{Name: "et-2", Boundary: "external", Speed: 1000},
		}
		f.Bytes = 1000 * f.Packets
		if f.SetIPBytes(f.Bytes); change != nil {
			change(&f)
		}
		flows = append(flows, f)
	}
	return flows
}

func egress(f *schemas.Flow) { f.Direction = schemas.Egress }

// inFours joins each four of steady's flows, as an active timeout of four minutes would.
func inFours(flows []schemas.Flow) (joined []schemas.Flow) {
	for four := range slices.Chunk(flows, 4) {
		f := four[3]
		f.FlowStart, f.Packets, f.Bytes = four[0].FlowStart, 4*f.Packets, 4*f.Bytes
		f.SetIPBytes(f.Bytes)
		joined = append(joined, f)
	}
	return joined
}

func (x tools) expectFigure(what string, got *float64, want float64) {
	x.Helper()
	if !near(figure(got), want) && (got != nil || !math.IsNaN(want)) {
		x.Errorf("%s: got %v, want %v", what, figure(got), want)
	}
}

func (x tools) expectNote(a apiAnswer, words string) {
	x.Helper()
	if !strings.Contains(strings.Join(a.Notes, " "), words) {
		x.Errorf("the notes %q lack %q", a.Notes, words)
	}
}

func TestCountingFollowsSamplingWithinAnHour(t *testing.T) {
	// Ingress, then egress for a while, ingress again, both ways, and at last egress alone.
	changing := slices.Concat(steady(0, 75, nil), steady(75, 95, egress), steady(95, 235, nil), steady(150, 300, egress))
	// Before that, a change in an hour with too few records to show it without the hour before.
	sparse := inFours(slices.Concat(steady(-180, -116, nil), steady(-116, -96, egress)))
	x := newTools(t, slices.Concat(sparse, changing), "clickhouse.retention.flows=4h")
	x.expectFigure("a few long flows", x.ask("series", "from", minuteText(-180), "to", minuteText(-96)).Forward.Total.Avg, 100e6)
	for _, by := range []string{"dst_as", "out_if"} {
		total := x.ask("series", "from", minuteText(0), "to", minuteText(300), "by", by, "step", "1h").Forward.Total
		x.expectFigure("the lowest hour by "+by, total.Min, 100e6)
		x.expectFigure("the highest hour by "+by, total.Max, 100e6)
	}
	for flags, want := range map[string]float64{"--count all": 200e6, "--unit frame_bits": 101.8e6, "--unit wire_bits": 103.8e6} {
		rows, _ := x.weir(append([]string{"top", "dst_as", "--since", minuteText(180), "--until", minuteText(230)}, strings.Fields(flags)...)...)
		x.expect(flags, figures(rows, 1, 4), map[string]float64{"64500": want})
	}
	x.expectFigure("percent", x.ask("top", "from", minuteText(0), "by", "out_if", "unit", "out_percent").Rows[0].Avg, 10.38)

	rows, said := x.weir("top", "dst_prefix", "--since", "28d")
	if x.expect("past the retention of single flows", figures(rows, 1, 4), map[string]float64{"10.0.0.0/8": 100e6}); !strings.Contains(said, "kept only back to") {
		t.Errorf("weir top says %q", said)
	}
}

func TestCountingTellsSilenceFromIdleness(t *testing.T) {
	second := func(f *schemas.Flow) { f.Exporter = netip.MustParseAddr("192.0.2.2") }
	x := newTools(t, slices.Concat(steady(50, 120, nil), steady(60, 90, func(f *schemas.Flow) { f.OutIf = 3 }), steady(60, 90, second)))
	hour := []string{"from", minuteText(60), "to", minuteText(120), "step", "5m"}
	links := x.ask("series", append(hour, "by", "exporter,out_if")...)
	x.expect("averages", averages(links.Forward.Rows), map[string]float64{"192.0.2.1 2": 100e6, "192.0.2.2 2": 100e6, "192.0.2.1 3": 50e6})
	for _, l := range links.Forward.Rows {
		x.expectFigure("the end of "+l.key(), l.Points[11], map[string]float64{"192.0.2.1 2": 100e6, "192.0.2.2 2": math.NaN()}[l.key()])
	}
	x.expectNote(links, "nothing came from 192.0.2.2")

	// The install is ten minutes older than the range.
	compared := x.ask("series", append(hour, "filter", "exporter = 192.0.2.1 and out_if = 2", "compare", "previous")...)
	x.expectFigure("the earlier average", compared.Previous.Total.Avg, 100e6)
	x.expectNote(compared, "only 10m0s")

	x.expectFigure("no such traffic on a sampled link", x.ask("series", append(hour, "filter", "in_if = 1 and dst_as = 1")...).Forward.Total.Avg, 0)
	x.expectFigure("no such link", x.ask("series", append(hour, "filter", "in_if = 9")...).Forward.Total.Avg, math.NaN())

	// Nothing samples what comes back by port 2.
	for _, filter := range []string{"exporter = 192.0.2.2 and out_if_name = et-2", "dst_as = 64500"} {
		both := x.ask("series", append(hour, "filter", filter, "both", "true")...)
		x.expectFigure("the reverse of "+filter, both.Reverse.Total.Avg, math.NaN())
		x.expectNote(both, "192.0.2.2 et-2")
	}
}

func TestMigrateKeepsATableWithTheNameOfAView(t *testing.T) {
	x := newTools(t, steady(0, 1, nil))
	clickhousetest.Query(t, x.store, "DROP VIEW traffic")
	clickhousetest.Query(t, x.store, "CREATE TABLE traffic ENGINE = Memory AS SELECT 7")
	clickhousetest.Query(t, x.store, "ALTER TABLE flows ADD COLUMN mine UInt8 DEFAULT 3")
	if err := migrate.Run(t.Context(), x.store); err != nil {
		t.Fatal(err)
	}
	if got := clickhousetest.Query(t, x.store, "SELECT *, (SELECT max(mine) FROM traffic_in(since = '2020-01-01 00:00:00', until = now())) FROM traffic"); got != "7\t3" {
		t.Errorf("the table, and the new column in another view: %q", got)
	}
}
