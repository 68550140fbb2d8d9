//go:build suite

package browser

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// steadyStart is a whole hour, three days before the other tests' flows.
var steadyStart = start - 3*86400

func minute(n int64) int64 { return steadyStart + 60*n }

func minutes(from, to int64) string { return fmt.Sprintf("&from=%d&to=%d", minute(from), minute(to)) }

func utc(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.DateTime) }

// addSteady stores a flow every 10 s for each of some paths. The exporter lab samples
// ingress on et-1 alone, and its flows last 5 s. By the minute from steadyStart:
//
//	  0 to 120  100 Mbit/s to AS64602, except from 90 to 100, when lab is silent
//	  0 to  60  400 Mbit/s to AS64601
//	180 to 190  15 Gbit/s over one provider in 30 paths, and 12 larger paths over 12 others
func (t tab) addSteady() {
	t.site.Run("query", fmt.Sprintf(`INSERT INTO flows (time, flow_start, flow_end, exporter, exporter_name, direction, bytes, packets, sampling_rate,
	  src_addr, dst_addr, dst_port, src_as, dst_as, in_if, in_if_name, in_if_boundary, out_if, out_if_name, out_if_boundary, out_if_provider)
	WITH toDateTime64(%d + number * 10, 3) AS began, intDiv(number, 6) AS m
	SELECT began + 5, began, began + 5, '::ffff:192.0.2.9', 'lab', 'ingress', p.1 * 1250, p.1, 1000, '::ffff:198.51.100.9', '::ffff:10.60.0.1', 443,
	  p.2, p.3, 1, 'et-1', 'external', 2, 'et-2', 'external', p.4
	FROM numbers(1140) ARRAY JOIN arrayConcat(
	  if(m < 90 OR m BETWEEN 100 AND 119, [(100, 64700, 64602, 'transit')], []), if(m < 60, [(400, 64700, 64601, 'transit')], []),
	  if(m < 180, [], arrayMap(i -> if(i < 30, (500, 4200000000 + i, 4200000100 + i %% 15, 'transit'),
	    (600 + i, 4200000000 + i, 4200000100 + i, concat('a peer with a long name, number ', toString(i)))), range(42)))) AS p`, steadyStart))
}

func exploreKnownRates(t tab) {
	t.addSteady()
	for _, test := range []struct {
		name string
		run  func(tab)
	}{
		{"table", tableAndExport}, {"unknown time", unknownTime}, {"sampling", needsSampling}, {"comparison", comparison},
		{"flows", flowPages}, {"sankey", sankey}, {"range", timeRange}, {"completion", completion},
	} {
		t.Run(test.name, func(sub *testing.T) { test.run(tab{sub, t.ctx, t.site}) })
	}
}

// rows returns the text of a table's rows, with a bar between cells.
func (t tab) rows(selector string) string {
	t.Helper()
	return evaluate[string](t, `[...document.querySelectorAll(%q)].map((row) => [...row.cells].map((c) => c.innerText.trim()).join("|")).join("\n")`, selector+" tbody tr")
}

func (t tab) hasRow(selector, want string) {
	t.Helper()
	if got := t.rows(selector); !strings.Contains(got, want) {
		t.Errorf("%s has the rows\n%s\nwant %s", selector, got, want)
	}
}

func (t tab) exported() string {
	t.Helper()
	status, csv := get(t, evaluate[string](t, `document.querySelector(".exports a").href`), nil)
	if status != 200 {
		t.Fatalf("the export is %d %.300s", status, csv)
	}
	return csv
}

// follow clicks the link with some text.
func (t tab) follow(text string) {
	t.Helper()
	evaluate[bool](t, `[...document.querySelectorAll("main a")].find((a) => a.innerText.includes(%q)).click(), true`, text)
}

func (t tab) parameter(name string) string {
	t.Helper()
	return evaluate[string](t, `new URLSearchParams(location.search).get(%q) ?? ""`, name)
}

// screenshot saves the whole page in the folder that WEIR_SCREENSHOTS names, if it is set.
func (t tab) screenshot(name string) {
	t.Helper()
	folder := os.Getenv("WEIR_SCREENSHOTS")
	if folder == "" {
		return
	}
	size := evaluate[[]float64](t, "[innerWidth, document.documentElement.scrollHeight]")
	shot, err := chromedp.Call(t.ctx, page.CaptureScreenshot, page.CaptureScreenshotParams{
		CaptureBeyondViewport: new(true), Clip: &page.Viewport{Width: size[0], Height: size[1], Scale: 1},
	})
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, name+".png"), shot.Data, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func tableAndExport(t tab) {
	t.open("explore?step=5m&both=true" + minutes(30, 80))
	t.hasRow("#forward", "|0 bit/s|240 Mbit/s|400 Mbit/s|400 Mbit/s|90 GB|")
	t.shows("#forward h3", "traffic to dst_as")
	t.shows("#reverse h3", "traffic from src_as")
	t.shows(".caption", "where it enters the network")
	if csv := t.exported(); !strings.HasPrefix(csv, "traffic,period,from,to,") || !strings.Contains(csv, ",0,240000000,400000000,400000000,90000000000,300\n") {
		t.Errorf("the table is exported as\n%s", csv)
	}
	// Each packet has 1,250 bytes, and 18 more as a frame, and another 20 on the wire.
	for unit, want := range map[string]string{"bits": "100000000", "frame_bits": "101440000", "wire_bits": "103040000"} {
		evaluate[bool](t, `((menu) => (menu.value = %q, menu.dispatchEvent(new Event("change"))))(document.querySelector("[name=unit]"))`, unit)
		t.await(`document.querySelector("#forward tbody tr:nth-child(2) data").value === %q`, want)
	}
	// By default a link answers for itself.
	t.open("explore?by=out_if_name" + minutes(0, 60))
	t.shows(".caption", "as it goes out")
	t.hasRow("#forward", "et-2|500 Mbit/s|500 Mbit/s|")
}

func unknownTime(t tab) {
	t.open("explore?" + minutes(70, 120))
	t.screenshot("gap")
	t.hasRow("#forward", "Total|100 Mbit/s|100 Mbit/s|100 Mbit/s|100 Mbit/s|30 GB")
	t.shows(".caption", "Shaded time has no data")
	if label := evaluate[string](t, `document.querySelector(".chart").ariaLabel`); !strings.Contains(label, "No data from "+utc(minute(90))) {
		t.Errorf("the graph is described as %q", label)
	}
	// Half way up, the canvas has the first row's blue where there is traffic, and not in the gap.
	const blue = `((c) => ((p) => p[2] > p[0] + 80)(c.getContext("2d").getImageData(c.width * %v, c.height / 2, 1, 1).data))(document.querySelector(".chart canvas"))`
	t.await(blue, 0.25)
	if evaluate[bool](t, blue, 0.53) {
		t.Error("the graph is drawn through the gap")
	}
	x, y := t.point(".chart", 0.53)
	t.do(chromedp.MouseEvent("mouseMoved", x, y))
	t.await(`document.querySelector(".tooltip")?.innerText.includes("unknown")`)

	// Below the axis, the first row is unknown. The rest, in grey, is still drawn.
	t.open("explore?both=true" + minutes(60, 90))
	t.hasRow("#reverse", "|unknown|unknown|unknown|unknown|unknown\nOther|100 Mbit/s|")
	t.await(`((c) => c.getContext("2d").getImageData(c.width / 2, c.height * 0.8, 1, 8).data.every((v) => v > 0))(document.querySelector(".chart canvas"))`)

	t.open("explore?" + minutes(130, 170))
	t.shows(".empty", "This traffic is unknown")
	t.open("?" + minutes(100, 140))
	t.screenshot("overview")
	t.shows("#bits strong", "unknown")
	t.shows("#bits", "last 100 Mbit/s")
}

func needsSampling(t tab) {
	t.open("explore?by=in_if_name&filter=in_if_name%3Det-2" + minutes(0, 60))
	t.shows(".note", "lab et-2")
	t.shows(".empty", "This traffic is unknown")
	t.click(".unsampled summary")
	t.hasRow(".unsampled", "lab|et-2|ingress")
	t.screenshot("sampling")
}

func comparison(t tab) {
	// 25 min 10 s is no number of buckets.
	t.open(fmt.Sprintf("explore?limit=1&step=5m&compare=previous&from=%d&to=%d", minute(60), minute(85)+10))
	t.screenshot("comparison")
	t.shows("#earlier", utc(minute(35)-10)+" to "+utc(minute(60))[11:])
	t.shows("#forward tbody tr:nth-child(2)", "64601")
	t.hasRow("#forward", "|0 B|400 Mbit/s|gone|")
	t.hasRow("#forward", "|500 Mbit/s|−80.0%|")

	t.open("explore?compare=day" + minutes(0, 60))
	t.shows("#earlier", "no data")
	t.hasRow("#forward", "|225 GB|unknown|unknown|")
	t.open("explore?compare=previous" + minutes(1, 60))
	t.hasRow("#forward", "|500 Mbit/s|too little data|")
}

func flowPages(t tab) {
	t.open("explore?chart=flows&filter=dst_as%3D64601" + minutes(0, 40))
	t.screenshot("flows")
	received := func(n int64) string { // the start of the row of the nth flow
		began := steadyStart + 10*n
		return fmt.Sprintf("%s.000|%s.000|%s.000|", utc(began+5), utc(began)[11:], utc(began + 5)[11:])
	}
	for _, step := range []struct {
		link, place string
		first       int64
	}{{"Older", "101 to 200", 139}, {"Older", "201 to 240", 39}, {"Newer", "101 to 200", 139}, {"Newest", "1 to 100", 239}, {"Older", "101 to 200", 139}} {
		t.follow(step.link)
		t.await(`document.querySelector(".pager").innerText.startsWith(%q)`, step.place+" of 240 flows")
		if got := t.rows("#result"); !strings.HasPrefix(got, received(step.first)) {
			t.Errorf("flows %s start with %.80s, want %s", step.place, got, received(step.first))
		}
	}
	t.shows(".exports", "Export all 240 flows")
	if lines := strings.Count(t.exported(), "\n"); lines != 1+240 {
		t.Errorf("the export has %d lines", lines)
	}
	t.click("[aria-label=Earlier]") // another question starts at its first page
	t.await(`document.querySelector(".pager").innerText.startsWith("1 to 100 of 120 flows")`)
}

func sankey(t tab) {
	defer t.do(chromedp.EmulateViewport(1280, 900))
	for _, width := range []int64{1280, 390} {
		t.do(chromedp.EmulateViewport(width, 800))
		t.open("explore?chart=sankey&by=src_as,out_if_provider,dst_as" + minutes(180, 190))
		t.screenshot(fmt.Sprint("sankey-", width))
		t.shows(".sankey .node", "transit\n15 Gbit/s")
		t.hasRow("#shares-out_if_provider", "transit|15 Gbit/s|")
		faults := evaluate[[]string](t, `[...document.querySelectorAll(".sankey .label")].flatMap((label, i, all) => {
			const a = label.getBoundingClientRect();
			const meets = (b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 0.1 && b.top < a.bottom - 0.1;
			const cut = a.left < 0 || a.right > innerWidth || label.querySelector("data") && label.scrollWidth > label.clientWidth;
			return cut || all.slice(0, i).some((other) => meets(other.getBoundingClientRect())) ? [label.innerText] : [];
		})`)
		if nodes := evaluate[int](t, `document.querySelectorAll(".sankey .node").length`); nodes != 3*11 || len(faults) > 0 {
			t.Errorf("at %d pixels there are %d nodes, and these labels collide or are cut: %q", width, nodes, faults)
		}
	}
	for name, view := range map[string]string{"sankey": "chart=sankey&by=src_as,dst_as,dst_port,proto,site", "flows": "chart=flows", "graph": "both=true&compare=previous"} {
		t.open("explore?" + view + minutes(60, 120))
		t.screenshot("phone-" + name)
		if width := evaluate[int](t, "document.documentElement.scrollWidth"); width > 390 {
			t.Errorf("%s is %d pixels wide on a phone", view, width)
		}
	}
}

func timeRange(t tab) {
	now := time.Now().Unix()
	t.open(fmt.Sprintf("explore?from=%d&to=%d", now-3*3600-60, now-3600-60))
	t.click("[aria-label=Later]")
	t.awaitParameter("to", time.Unix(now-60, 0).UTC().Format(time.RFC3339))
	t.click("[aria-label=Later]") // less than a step is left
	t.awaitParameter("from", "2h")
	if to := t.parameter("to"); to != "" || !evaluate[bool](t, `document.querySelector("[aria-label=Later]").disabled`) {
		t.Errorf("at the present, the range ends at %q, or Later is still on", to)
	}

	days := func() (today, yesterday string) {
		return utc(time.Now().Unix())[:10], utc(time.Now().Unix() - 86400)[:10]
	}
	today, yesterday := days()
	t.open("explore?from=" + url.QueryEscape("yesterday 23:00"))
	opened := t.parameter("from")
	t.click("input[name=to]")
	t.do(chromedp.KeyEvent("08:00" + kb.Enter))
	t.await(`location.search.includes("to=")`)
	if still, _ := days(); still == today && (opened != yesterday+" 23:00" || t.parameter("to") != today+" 08:00") {
		t.Errorf("the URL has from=%s and to=%s", opened, t.parameter("to"))
	}
}

func completion(t tab) {
	t.open("explore?" + minutes(0, 60))
	t.press("/")
	const box = `document.querySelector("[name=filter]")`
	complete := func(typed, want string) { // Tab comes before the suggestion does
		t.Helper()
		t.do(chromedp.KeyEvent(typed))
		t.press("Tab")
		t.await(box+`.value.endsWith(%q) && document.activeElement === `+box, want)
	}
	offered := func(want string) {
		t.Helper()
		t.await(`[...document.querySelectorAll("#filter-suggestions .mono")].map((s) => s.innerText).join(" ") === %q`, want)
	}
	complete("dst_port_n", "dst_port_nat ")
	offered("= != in < <= > >= not")
	complete("= 0 and dst_port = htt", "dst_port = 443 ")
	complete("and exporter = la", "exporter = 192.0.2.9 ")
	t.do(chromedp.KeyEvent("and dst_as = "))
	offered("64601 64602")
	t.do(chromedp.KeyEvent("64601 and bytes = "))
	offered("500000") // the flows to AS64602 have another size
	t.press("Tab")
	t.await(box + `.value.endsWith("bytes = 500000 ")`)
}
