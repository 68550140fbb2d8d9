package console

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/console"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// steady is a flow every 10 s of a period, at a rate in Mbit/s.
func steady(from, to time.Duration, megabits uint64, change func(*schemas.Flow)) (flows []schemas.Flow) {
	for offset := from; offset < to; offset += 10 * time.Second {
		flows = append(flows, flow(offset, megabits*1e7/8, change))
	}
	return flows
}

// table returns the rows of an endpoint's CSV, each by the names of the columns.
func (f *fixture) table(endpoint string, parameters ...string) (rows []map[string]string) {
	f.Helper()
	w := f.request(endpoint, append(parameters, "format", "csv")...)
	records, err := csv.NewReader(strings.NewReader(w.Body.String())).ReadAll()
	if w.Code != http.StatusOK || err != nil {
		f.Fatalf("%s %q: %d %.300s %v", endpoint, parameters, w.Code, w.Body, err)
	}
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			row[name] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

// pick writes some columns of each row on a line.
func pick(rows []map[string]string, columns string) (lines []string) {
	for _, row := range rows {
		var values []string
		for name := range strings.FieldsSeq(columns) {
			values = append(values, row[name])
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	return lines
}

func TestSeriesTablesAndComparison(t *testing.T) {
	between := func(src, dst uint32) func(*schemas.Flow) {
		return func(f *schemas.Flow) { f.SrcAS, f.DstAS = src, dst }
	}
	// The range is 30 min 20 s long, which is no number of buckets.
	const earlier, from, to = 29*time.Minute + 40*time.Second, time.Hour, 90*time.Minute + 20*time.Second
	f := newFixture(t, slices.Concat(
		steady(0, from, 400, between(9, 1)), steady(0, earlier, 900, between(9, 1)),
		steady(0, 2*time.Hour, 100, between(9, 2)), steady(from, from+5*time.Minute, 182, between(9, 2)),
		steady(0, 2*time.Hour, 10, between(2, 3)),
	))
	question := []string{"from", at(from), "to", at(to), "by", "dst_as", "limit", "1", "step", "5m", "compare", "previous", "both", "true"}
	rows := f.table("series", append(question, "rows", "groups")...)
	f.equal("the table", pick(rows, "traffic period dst_as_or_src_as min_bits_per_second avg_bits_per_second max_bits_per_second p95_bits_per_second total_bytes"), []string{
		"to dst_as|selected|2|100000000|130000000|282000000|282000000|29575000000",
		"to dst_as|selected|1|0|0|0|0|0",
		"to dst_as|selected|(other)|10000000|10000000|10000000|10000000|2275000000",
		"to dst_as|selected|(total)|110000000|140000000|292000000|292000000|31850000000",
		"from src_as|selected|2|10000000|10000000|10000000|10000000|2275000000",
		"from src_as|selected|1|||||", // et-2 is not sampled, so nothing tells
		"from src_as|selected|(other)|100000000|130000000|282000000|282000000|29575000000",
		"from src_as|selected|(total)|110000000|140000000|292000000|292000000|31850000000",
		"to dst_as|earlier|2|100000000|100000000|100000000|100000000|22750000000",
		"to dst_as|earlier|1|400000000|400000000|400000000|400000000|91000000000",
		"to dst_as|earlier|(other)|10000000|10000000|10000000|10000000|2275000000",
		"to dst_as|earlier|(total)|510000000|510000000|510000000|510000000|116025000000",
	})
	f.equal("the changes", pick(rows[:3], "change_percent"), []string{"30", "-100", "0"})
	f.equal("the earlier period", pick(rows[8:9], "from to"), []string{at(earlier) + "|" + at(from)})

	points := f.table("series", question...)
	first := slices.IndexFunc(points, func(row map[string]string) bool { return row["period"] == "earlier" })
	f.equal("its first bucket", pick(points[first:first+1], "time seconds bits_per_second"), []string{at(25*time.Minute) + "|20|100000000"})

	// The traffic begins ten minutes before the range, or not at all before it.
	for start, want := range map[time.Duration]string{10 * time.Minute: "100000000", 0: ""} {
		rows = f.table("series", "from", at(start), "to", at(start+40*time.Minute), "filter", "dst_as = 2", "compare", "previous", "rows", "groups")
		f.equal("against too little data", pick(rows, "avg_bits_per_second change_percent"), []string{"100000000|", want + "|"})
	}
}

func TestSankeyRanksEachColumnByItself(t *testing.T) {
	// Transit carries 15,000 Mbit/s in 30 small paths. The largest whole paths go over peering.
	var flows []schemas.Flow
	add := func(megabits uint64, src uint32, provider string, dst uint32) {
		flows = append(flows, steady(0, 10*time.Minute, megabits, func(f *schemas.Flow) {
			f.SrcAS, f.DstAS, f.OutInterface.Provider, f.OutIf = src, dst, provider, uint32(10+len(provider))
		})...)
	}
	for i := range uint32(30) {
		add(500, 100+i, "transit", 200+i%3)
	}
	add(900, 1, "peering-a", 200)
	add(800, 2, "", 201)
	add(700, 3, "", 4)
	f := newFixture(t, flows)
	question := []string{"from", at(20 * time.Second), "to", at(9 * time.Minute), "by", "src_as,out_if_provider,dst_as", "limit", "2"}
	f.equal("nodes and links", pick(f.table("sankey", question...), "column value next_value bits_per_second"), []string{
		"src_as|1||900000000", "src_as|2||800000000", "src_as|(other)||15700000000",
		"out_if_provider|transit||15000000000", "out_if_provider|||1500000000", "out_if_provider|(other)||900000000",
		"dst_as|200||5900000000", "dst_as|201||5800000000", "dst_as|(other)||5700000000",
		"src_as|1|(other)|900000000", "src_as|2||800000000", "src_as|(other)|transit|15000000000", "src_as|(other)||700000000",
		"out_if_provider|transit|200|5000000000", "out_if_provider|transit|201|5000000000", "out_if_provider|transit|(other)|5000000000",
		"out_if_provider||201|800000000", "out_if_provider||(other)|700000000", "out_if_provider|(other)|200|900000000",
	})
	type sankey struct{ Total *float64 }
	total := 17.4e9
	f.equal("the total", ask[sankey](f, "sankey", question...).Total, &total)
	f.equal("the total with no data", ask[sankey](f, "sankey", "from", at(3*time.Hour), "by", "dst_as_path,src_addr").Total, (*float64)(nil))
}

// failingAfter is a database that answers only so many of the statements that list flows.
type failingAfter struct {
	console.Database
	pages int
}

func (d *failingAfter) Select(ctx context.Context, sql string, params map[string]string, settings map[string]any, row func([]any) error) error {
	if strings.Contains(sql, "AS Flow") {
		if d.pages--; d.pages < 0 {
			return errors.New("the server went away")
		}
	}
	return d.Database.Select(ctx, sql, params, settings, row)
}

func TestFlowsPagesAndExport(t *testing.T) {
	// Each flow's bytes are its number. Seven share each millisecond, and five minutes hold more than a page of an export.
	const crowded, all = 21_000, 21_250
	var flows []schemas.Flow
	for i := range all {
		offset := time.Duration(i/7) * time.Millisecond
		if i >= crowded {
			offset = time.Duration(i/7-crowded/7+6) * time.Minute
		}
		flows = append(flows, flow(offset, uint64(i+1), nil))
	}
	last := &flows[all-1]
	last.Time = schemas.At(start.Add(50 * time.Minute))
	last.FlowStart, last.FlowEnd = schemas.At(start.Add(48*time.Minute)), schemas.At(start.Add(49*time.Minute+250*time.Millisecond))
	f := newFixture(t, flows)
	whole := []string{"from", at(0), "to", at(time.Hour)}

	exported := f.table("flows", whole...)
	seen := map[string]bool{}
	for _, row := range exported {
		seen[row["bytes"]] = true
	}
	f.equal("rows exported, and different ones", []int{len(exported), len(seen)}, []int{all, all})
	f.equal("newest first", slices.IsSortedFunc(pick(exported, "time"), func(a, b string) int { return strings.Compare(b, a) }), true)
	clock := func(offset time.Duration) string { return start.Add(offset).Format(time.DateTime + ".000") }
	f.equal("starts and ends", pick(exported[:2], "flow_start flow_end"), []string{clock(48*time.Minute) + "|" + clock(49*time.Minute+250*time.Millisecond), "|"})
	f.equal("rows with a limit", len(f.table("flows", append(whole, "limit", "3")...)), 3)

	type list struct {
		Rows          [][]string
		Total, Offset int
		Older, Newer  string
	}
	page := func(cursor string, limit int) list {
		return ask[list](f, "flows", append(whole, "filter", "bytes > 21220", "page", cursor, "limit", strconv.Itoa(limit))...)
	}
	numbers := func(l list) (bytes []string) {
		for _, row := range l.Rows {
			bytes = append(bytes, row[6])
		}
		return bytes
	}
	for _, limit := range []int{5, 12} { // less and more than share a millisecond
		pages := []list{page("", limit)}
		listed := numbers(pages[0])
		for p := pages[0]; p.Older != ""; {
			p = page(p.Older, limit)
			f.equal("offset and total", []int{p.Offset, p.Total}, []int{len(listed), 30})
			f.equal("the newer page", numbers(page(p.Newer, limit)), numbers(pages[len(pages)-1]))
			pages, listed = append(pages, p), append(listed, numbers(p)...)
		}
		f.equal("flows on all pages, and different ones", []int{len(listed), len(slices.Compact(slices.Sorted(slices.Values(listed))))}, []int{30, 30})
	}

	older := page("", 5).Older
	before, late := numbers(page(older, 5)), f.store.NewBatch()
	late.Append([]schemas.Flow{flow(55*time.Minute, 1e6, nil)})
	if err := f.store.Insert(t.Context(), late, clickhouse.Range{From: 1, To: 2}); err != nil {
		t.Fatal(err)
	}
	f.equal("a page after a newer flow has arrived", numbers(page(older, 5)), before)

	server := httptest.NewServer(console.New(console.Config{Database: &failingAfter{f.store, 1}, Columns: f.store.Columns(), Log: slog.New(slog.DiscardHandler)}))
	defer server.Close()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/api/v1/flows?format=csv&from="+at(0), nil)
	response, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if want := fmt.Sprintf("This export was cut short after 251 of %d flows: the server went away\n", all+1); err == nil || !strings.HasSuffix(string(body), want) {
		t.Errorf("a failed export ends with %q and the error %v", body[max(0, len(body)-200):], err)
	}
}

func TestCompletionFindsNamesWithinTheFilter(t *testing.T) {
	on := func(address, name, port string, dstPort uint16) schemas.Flow {
		return flow(time.Minute, uint64(dstPort), func(f *schemas.Flow) {
			f.Exporter, f.ExporterInfo, f.InInterface.Name, f.DstPort = netip.MustParseAddr(address), &schemas.ExporterInfo{Name: name}, port, dstPort
		})
	}
	f := newFixture(t, []schemas.Flow{on("192.0.2.1", "ams1", "et-1", 443), on("192.0.2.2", "fra1", "xe-7", 53)})
	for typed, want := range map[string]string{
		"exporter = f|":                            "192.0.2.2 fra1",
		"exporter = 192.0.2.1|":                    "192.0.2.1 ams1",
		"dst_port = htt|":                          "443 https",
		"dst_port = SSH|":                          "22 ssh", // which has no traffic
		"in_if = xe|":                              "1 xe-7",
		"in_if_name = |":                           "et-1 ,xe-7 ",
		"exporter_name = fra1 and in_if_name = |":  "xe-7 ",
		"in_if_name = | and dst_port = 443":        "et-1 ",
		"exporter_name = fra1 or in_if_name = e|":  "et-1 ,xe-7 ",
		"exporter_name = ams1 and (dst_port in (|": "443 https",
	} {
		before, after, _ := strings.Cut(typed, "|")
		answer := ask[struct {
			Suggestions []struct{ Text, Detail string }
		}](f, "complete", "filter", before+after, "cursor", strconv.Itoa(len(before)), "at", at(2*time.Minute))
		var got []string
		for _, s := range answer.Suggestions {
			got = append(got, s.Text+" "+s.Detail)
		}
		f.equal(typed, strings.Join(got, ","), want)
	}
}
