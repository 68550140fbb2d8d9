package console

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0), cmpopts.EquateEmpty()); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// model works out a line the slow, obvious way.
func model(flows []schemas.Flow, from, to, step time.Duration, match func(schemas.Flow) bool) (l line) {
	rate := func(from, to time.Duration) (bits float64) {
		for _, f := range flows {
			if offset := f.Time.Time().Sub(start); offset >= from && offset < to && match(f) {
				bits += float64(f.Bytes) * float64(f.SamplingRate) * 8
			}
		}
		return bits / (to - from).Seconds()
	}
	var whole []float64
	for t := from.Truncate(step); t < to; t += step {
		l.Points = append(l.Points, rate(max(t, from), min(t+step, to)))
		if t >= from && t+step <= to {
			whole = append(whole, rate(t, t+step))
		}
	}
	slices.Sort(whole)
	l.Min, l.Avg, l.Max, l.P95 = whole[0], rate(from, to), slices.Max(whole), whole[(len(whole)*95+99)/100-1]
	return l
}

func figures(l line) line {
	return line{Points: l.Points, Min: l.Min, Avg: l.Avg, Max: l.Max, P95: l.P95}
}

func TestSeriesEqualsTheModel(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var flows []schemas.Flow
	for range 5000 {
		as := 1 + rng.Uint32N(4)
		flows = append(flows, flow(time.Duration(rng.Int64N(int64(7*time.Hour))), uint64(as*as)*(100+rng.Uint64N(900)), func(f *schemas.Flow) {
			f.SrcAS, f.DstAS, f.SamplingRate = 1+rng.Uint32N(5), as, 1+rng.Uint32N(100)
		}))
	}
	f := newFixture(t, flows)
	from, to := 3*time.Hour+47*time.Minute+13*time.Second, 6*time.Hour+21*time.Minute+41*time.Second
	for _, tc := range []struct {
		step        time.Duration
		raw, tables string
	}{
		{time.Minute, "false", "flows flows_1m flows_5m flows_1h"},
		{5 * time.Minute, "false", "flows flows_1m flows_5m flows_1h"},
		{time.Hour, "false", "flows flows_1m flows_5m flows_1h"},
		{5 * time.Minute, "true", "flows"},
	} {
		s := ask[series](f, "series", "from", at(from), "to", at(to), "step", tc.step.String(), "raw", tc.raw,
			"by", "dst_as", "limit", "2", "both", "true", "compare", "previous", "filter", "src_as != 1")
		f.equal("tables", strings.Join(s.Tables, " "), tc.tables)
		shift := to - from
		for i, ases := range [][]uint32{{4}, {3}, {1, 2, 5}, {1, 2, 3, 4, 5}} {
			forward := func(f schemas.Flow) bool { return f.SrcAS != 1 && slices.Contains(ases, f.DstAS) }
			reverse := func(f schemas.Flow) bool { return f.DstAS != 1 && slices.Contains(ases, f.SrcAS) }
			row := func(g graph) line { return figures(append(g.Rows, g.Total)[i]) }
			f.equal(fmt.Sprint(tc, ases), row(s.Forward), model(flows, from, to, tc.step, forward))
			f.equal(fmt.Sprint(tc, ases, "reverse"), row(s.Reverse), model(flows, from, to, tc.step, reverse))
			f.equal(fmt.Sprint(tc, ases, "previous"), row(s.Previous), model(flows, from-shift, to-shift, tc.step, forward))
		}
	}
	s := ask[series](f, "series", "from", at(0), "to", at(7*time.Hour), "step", "1h", "unit", "flows", "filter", "exporter in 192.0.2.0/24")
	f.equal("tables for whole hours", s.Tables, []string{"flows_1h"})
	f.equal("flows", s.Forward.Total.Avg, 5000/(7*time.Hour).Seconds())
	f.equal("rows of the SQL shown", strings.Count(clickhousetest.Query(t, f.store, s.SQL), "\n")+1, 7)
}

// bytesIn returns the bytes that a request selects in the first hour.
func (f *fixture) bytesIn(parameters ...string) float64 {
	f.Helper()
	return ask[top](f, "top", append(parameters, "from", at(0), "to", at(time.Hour))...).bytes()
}

func TestTrafficIsCountedOnce(t *testing.T) {
	core, second := &schemas.Interface{Boundary: "internal"}, netip.MustParseAddr("192.0.2.2")
	f := newFixture(t, []schemas.Flow{
		// Across two routers.
		flow(0, 1, func(f *schemas.Flow) { f.OutIf, f.OutInterface = 9, core }),
		flow(0, 1, func(f *schemas.Flow) { f.Exporter, f.InInterface = second, core }),
		// Sampled coming and going.
		flow(0, 10, func(f *schemas.Flow) { f.InIf, f.OutIf, f.Direction = 3, 4, schemas.Ingress }),
		flow(0, 10, func(f *schemas.Flow) { f.InIf, f.OutIf, f.Direction = 3, 4, schemas.Egress }),
		// Sampled only going, and only coming.
		flow(0, 100, func(f *schemas.Flow) { f.InIf, f.OutIf, f.Direction = 5, 4, schemas.Egress }),
		flow(0, 1000, func(f *schemas.Flow) { f.InIf, f.OutIf, f.Direction = 3, 6, schemas.Ingress }),
		// In the next hour, interface 5 is sampled coming instead.
		flow(time.Hour, 10_000, func(f *schemas.Flow) { f.InIf, f.OutIf, f.Direction = 5, 4, schemas.Ingress }),
		flow(2*time.Hour, 1, nil),
		flow(2*time.Hour, 1, func(f *schemas.Flow) { f.Exporter, f.InInterface = second, nil }),
	})
	for _, raw := range []string{"false", "true"} {
		f.equal("entering, leaving, all", []float64{f.bytesIn("raw", raw), f.bytesIn("raw", raw, "count", "leaving"), f.bytesIn("raw", raw, "count", "all")},
			[]float64{1111, 1111, 1122})
		for _, count := range []string{"entering", "leaving"} {
			both := ask[top](f, "top", "from", at(0), "to", at(2*time.Hour), "raw", raw, "count", count)
			f.equal(count+", across a change of sampling", both.bytes(), 11111.0)
		}
	}
	f.equal("notes", ask[top](f, "top", "from", at(0), "to", at(time.Hour)).Notes, []string{})
	if notes := ask[top](f, "top", "from", at(0)).Notes; !strings.Contains(strings.Join(notes, " "), "counted twice") {
		t.Errorf("with an unclassified interface, the notes are %q", notes)
	}
}

func TestSpreadingAndPercent(t *testing.T) {
	const framing = 38 // bytes that a packet gains on the wire
	lasting := func(d time.Duration) func(*schemas.Flow) {
		return func(f *schemas.Flow) { // the router's clock is a day slow
			f.FlowStart, f.FlowEnd = f.Time.Add(-24*time.Hour-d), f.Time.Add(-24*time.Hour)
		}
	}
	f := newFixture(t, []schemas.Flow{
		flow(90*time.Second, 120*1000, lasting(2*time.Minute)), // began before the range
		flow(210*time.Second, 60*100, lasting(time.Minute)),    // arrived after it
		flow(2*time.Minute, 60*7, nil),

		flow(time.Hour, 3600*125_000/2-framing, nil), // half of 1 Mbit/s
		flow(time.Hour, 3600*125_000-framing, func(f *schemas.Flow) { f.InIf, f.InInterface = 3, &schemas.Interface{Name: "et-3", Speed: 4} }),
		flow(time.Hour, 1e9, func(f *schemas.Flow) { f.InIf, f.InInterface = 4, nil }),
	})
	firstMinutes := []string{"from", at(0), "to", at(3 * time.Minute), "by", "proto"}
	f.equal("spread", ask[series](f, "series", append(firstMinutes, "step", "1m")...).Forward.Rows[0].Points, []float64{8000, 4000, 400 + 56})
	f.equal("spread, without buckets", ask[top](f, "top", firstMinutes...).Total, (8000+4000+456)/3.0)

	for _, raw := range []string{"false", "true"} { // both ends are ragged, and the rollups have the minute between
		s := ask[series](f, "series", "from", at(15*time.Second), "to", at(160*time.Second), "step", "1m", "raw", raw)
		f.equal("ragged ends, raw="+raw, s.Forward.Total.Points, []float64{8000, 4000, (10*100 + 60*7) * 8 / 40.0})
	}

	percent := ask[top](f, "top", "from", at(time.Hour), "to", at(2*time.Hour), "unit", "in_percent", "by", "in_if_name", "limit", "1")
	f.equal("the fullest, the rest, and both", []float64{percent.Rows[0].Avg, percent.Rows[1].Avg, percent.Total}, []float64{50, 25, 30})
}

const hostile = "=cmd() <b>'\"\\ \t\n{p0:String} é"

func richFlows() []schemas.Flow {
	return []schemas.Flow{
		flow(0, 1, func(f *schemas.Flow) { f.SrcAddr = netip.Addr{} }),
		flow(0, 10, func(f *schemas.Flow) {
			f.SrcAddr, f.DstPrefix, f.DstAS = netip.MustParseAddr("2001:db8::1"), netip.MustParsePrefix("203.0.113.0/24"), 15169
			f.DstAttributes = &schemas.Attributes{ASPath: []uint32{174, 15169}, Communities: []schemas.Community{1, 65000<<16 | 2}}
			f.InInterface, f.ExporterInfo = &schemas.Interface{Name: "et_0/1", Description: hostile}, &schemas.ExporterInfo{Name: "edge1"}
			f.Type, f.Reverse, f.SrcMAC, f.MPLSLabels, f.Proto = schemas.IPFIX, true, 0xab, []uint32{16}, 17
		}),
	}
}

func TestGroupFilterSelectsItsGroup(t *testing.T) {
	f := newFixture(t, richFlows())
	// One column of each kind and type.
	for _, by := range []string{
		"exporter,src_addr,dst_prefix,dst_as_path,dst_communities", "in_if_description,flow_type,reverse,src_mac,mpls_labels,proto", "dst_as_path", "flow_type",
	} {
		rows := ask[top](f, "top", "from", at(0), "to", at(time.Hour), "by", by).Rows
		f.equal(by, []float64{f.bytesIn("filter", rows[0].Filter), f.bytesIn("filter", rows[1].Filter)}, []float64{10, 1})
	}
	for text, want := range map[string]float64{
		"src_addr in ::/0 and dst_addr in 0.0.0.0/0":                              11,
		"dst_addr in ::/0":                                                        0,
		"dst_prefix in 203.0.0.0/8 and dst_prefix not in 203.0.113.0/25":          10,
		"in_if_name like ET_0* and dst_communities has (9:9, 65000:2)":            10,
		"flow_type in (ipfix, sflow5) and time < now and dst_as_path has AS174":   10,
		"in_if_name like et_1 or dst_as in (" + strings.Repeat("1,", 3000) + "2)": 0,
	} {
		f.equal(text[:15], f.bytesIn("filter", text), want)
	}
}

func TestCSVKeepsRouterTextAsText(t *testing.T) {
	f := newFixture(t, richFlows())
	for _, endpoint := range []string{"series", "top", "flows"} {
		body := f.request(endpoint, "from", at(0), "to", at(time.Hour), "by", "in_if_description", "format", "csv").Body.String()
		if want := `"'` + strings.ReplaceAll(hostile, `"`, `""`) + `"`; !strings.Contains(body, want) {
			t.Errorf("%s lacks %s: %.300s", endpoint, want, body)
		}
	}
}

func TestQueryRefusesTooManyRows(t *testing.T) {
	w := newFixture(t, richFlows(), "console.max_rows=1").request("top", "from", at(0), "by", "src_addr")
	if w.Code != 502 || !strings.Contains(w.Body.String(), "Limit for rows") {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}
