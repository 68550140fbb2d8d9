//go:build suite

package browser

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirflow/weir/internal/weirtest"
)

func TestConsole(t *testing.T) {
	relay := weirtest.FreeAddress(t)
	site := weirtest.NewSite(t, append(settings, "overlay.insecure=true", "overlay.listen="+relay)...)
	up := site.Start("up")
	ctx := startChromium(t)
	run := func(name string, test func(tab)) { t.Run(name, func(t *testing.T) { test(tab{t, ctx, site}) }) }

	run("empty", emptyStates)
	tab{t, ctx, site}.addPast()
	tab{t, ctx, site}.sendLive()
	run("overview", overview)
	run("explore", explore)
	run("zoom and drill down", zoomAndDrillDown)
	run("keyboard", keyboard)
	run("known rates", exploreKnownRates)
	run("routes", routes)
	run("moved", moved)
	run("peering", peering)
	run("billing", billingPage)
	run("nat", natPage)
	run("interfaces", interfacesPage)
	run("tenant", tenantPages)
	run("saved views", savedViews)
	run("dashboards", dashboards)
	run("private and declared views", privateAndDeclaredViews)
	run("system", system)
	run("mesh", func(t tab) {
		defer weirtest.NewSite(t, "site=far", "overlay.insecure=true", "overlay.peers="+relay).Start("up", "--stages", "relay").Stop()
		t.open("system") // it refreshes by itself
		t.await(`document.querySelector("#mesh .chart:has(canvas)")?.ariaLabel.includes("far")`)
	})
	run("what if", whatIfPage)
	run("loading", loading)
	run("router text", routerText)
	run("phone and themes", phoneAndThemes)
	run("asking", asking)
	run("password", password)
	run("server gone", func(t tab) {
		t.open("explore")
		up.Stop()
		t.click("[aria-label=Refresh]")
		t.await(`document.querySelector("[role=alert]")?.innerText.includes("Check that it is running")`)
	})
}

// The SQL here reads only the raw table, and shares nothing with the console's.
// It counts traffic once by knowing that all of it enters at edge1 and leaves at edge2.
const (
	bits     = "bytes * sampling_rate * 8"
	entering = "exporter_name = 'edge1'"
	leaving  = "exporter_name = 'edge2'"
)

func between(from, to int64) string {
	return fmt.Sprintf("time >= toDateTime64(%d, 3) AND time < toDateTime64(%d, 3)", from, to)
}

// statistics gives each label's minimum, average, maximum and 95th percentile.
// The buckets cut by the range's ends count only towards the average.
func statistics(label, amount, where string, step int64) string {
	first, last := (from+step-1)/step, to/step-1
	return fmt.Sprintf(`SELECT label, rates[1], average, rates[-1], rates[toUInt32(ceil(0.95 * length(rates)))] FROM (
	  SELECT label, sum(amount) / %d AS average, arraySort(arrayResize(groupArrayIf(amount / %d, bucket BETWEEN %d AND %d), %d)) AS rates
	  FROM (SELECT arrayJoin([toString(%s), 'Total']) AS label, intDiv(toUnixTimestamp(time), %[2]d) AS bucket, sum(%[7]s) AS amount
	    FROM flows WHERE %s AND %s GROUP BY label, bucket) GROUP BY label)
	ORDER BY label = 'Total', label = 'Other', average DESC`, to-from, step, first, last, last-first+1, label, amount, where, between(from, to))
}

// ranked is a label that is Other for all but a column's top n values.
func ranked(column string, n int) string {
	return fmt.Sprintf("if(%s IN (SELECT %[1]s FROM flows WHERE %s GROUP BY %[1]s ORDER BY sum(%[3]s) DESC LIMIT %d), toString(%[1]s), 'Other')",
		column, between(from, to), bits, n)
}

func averages(label string) string {
	return fmt.Sprintf("SELECT %s AS label, sum(%s) / %d AS rate FROM flows WHERE %s AND %s GROUP BY label ORDER BY label = 'Other', rate DESC",
		label, bits, to-from, entering, between(from, to))
}

func emptyStates(t tab) {
	for path, want := range map[string]string{
		"": "weir demo", "explore": "Widen the time range", "routes": "Type an address", "routes?address=10.1.0.1": "sends BMP",
		"moved": "cannot be compared", "peering": "traffic is unknown", "interfaces": "No counters or flows", "system": "collect.flow_listen",
		"nat": "Type an address and a port", "nat?address=203.0.113.7:1500": "no translator has reported",
	} {
		t.open(path)
		t.shows(".empty", want)
	}
}

func overview(t tab) {
	t.open("?" + ragged)
	lastMinute := between(to/60*60-60, to/60*60)
	t.equalsSQL("#bits", fmt.Sprintf("SELECT 'Traffic', sum(%s) / 60 FROM flows WHERE %s AND %s", bits, entering, lastMinute))
	t.equalsSQL("#packets", fmt.Sprintf("SELECT 'Packets', sum(packets * sampling_rate) / 60 FROM flows WHERE %s AND %s", entering, lastMinute))
	for _, column := range strings.Fields("src_as dst_as src_port dst_port src_country dst_country") {
		t.equalsSQL("#"+column+" li", averages(ranked(column, 5)))
	}
	t.shows("#dst_port", "443 https")
}

func explore(t tab) {
	const rows = "#forward tbody tr"
	t.open("explore?limit=5&step=5m&" + ragged)
	t.equalsSQL(rows, statistics(ranked("dst_as", 5), bits, entering, 300))
	t.shows("summary", "flows_5m")

	// The graph's first and last points are rates over the seconds that the range covers.
	for fraction, bucket := range map[float64][2]int64{0.068: {from, from/300*300 + 300}, 0.988: {to / 300 * 300, to}} {
		x, y := t.point(".chart", fraction)
		t.do(chromedp.MouseEvent("mouseMoved", x, y))
		t.await(`document.querySelector(".tooltip")?.innerText.includes(%q)`, time.Unix(bucket[0], 0).UTC().Format(time.DateTime))
		t.equalsSQL(".tooltip > :last-child", fmt.Sprintf("SELECT 'Total', sum(%s) / %d FROM flows WHERE %s AND %s",
			bits, bucket[1]-bucket[0], entering, between(bucket[0], bucket[1])))
	}

	t.open("explore?by=dst_port&unit=packets&chart=lines&count=all&filter=proto+%3D+udp&" + ragged)
	t.equalsSQL(rows, statistics("dst_port", "packets * sampling_rate", "proto = 17", 60))
	t.open("explore?by=in_if_name&unit=in_percent&step=5m&" + ragged)
	t.equalsSQL(rows, statistics("in_if_name", "(greatest(bytes + 18 * packets, 64 * packets) + 20 * packets) * sampling_rate * 8 / 1e6", entering, 300))
	t.open("explore?by=src_country&filter=dst_as%3D64502&step=5m&" + ragged)
	t.equalsSQL(rows, statistics("src_country", bits, entering+" AND dst_as = 64502", 300))

	t.open("explore?by=proto&both=true&compare=previous&filter=src_as+in+(64510,64502)&step=5m&" + ragged)
	t.equalsSQL("#reverse tbody tr", statistics("proto", bits, leaving+" AND dst_as = 64502", 300))
	t.open("explore?by=dst_as,src_country&chart=sankey&" + ragged)
	t.equalsSQL("#shares-dst_as tbody tr", averages("toString(dst_as)"))
}

func zoomAndDrillDown(t tab) {
	t.open("explore?" + ragged)
	x1, y := t.point(".chart", 0.4)
	x2, _ := t.point(".chart", 0.6)
	t.do(chromedp.DragAndDropXY(x1, y, x2, y))
	t.await(`!location.search.includes(%q)`, fmt.Sprint(from))
	t.awaitLoaded()
	zoomed := evaluate[[]int64](t, `["from", "to"].map((name) => Date.parse(new URLSearchParams(location.search).get(name)) / 1000)`)
	if share := float64(zoomed[1]-zoomed[0]) / float64(to-from); zoomed[0] <= from || zoomed[1] >= to || share < 0.19 || share > 0.24 {
		t.Errorf("a drag over a fifth of %d to %d zoomed to %d", from, to, zoomed)
	}
	evaluate[bool](t, "history.back(), true")
	t.awaitParameter("from", fmt.Sprint(from))

	t.click("#forward tbody tr:nth-child(2) data")
	t.awaitParameter("filter", "dst_as = 64502")
	t.click("#forward tbody tr td:last-child a")
	t.awaitParameter("chart", "flows")
	want := t.site.Query(fmt.Sprintf("SELECT bytes FROM flows WHERE dst_as = 64502 AND %s AND %s ORDER BY time DESC LIMIT 100", entering, between(from, to)))
	if got := t.text("tbody td:nth-child(9)"); got != want {
		t.Errorf("the flows' bytes are %q, want %q", got, want)
	}
}

func keyboard(t tab) {
	t.open("explore?" + ragged)
	t.press("/")
	for _, step := range []struct{ typed, offered string }{{"IN_IF_BOU", "in_if_boundary"}, {"= ext", "external"}} {
		t.do(chromedp.KeyEvent(step.typed))
		t.await(`document.querySelector("#filter-suggestions [role=option]")?.innerText.startsWith(%q)`, step.offered)
		t.press("ArrowDown")
		t.press("Enter")
	}
	t.do(chromedp.KeyEvent("and exporter_name = li"))
	t.await(`document.querySelector("#filter-suggestions").innerText.trim() === "live"`) // a stored value
	t.do(chromedp.KeyEvent(" or proto = tpc" + kb.Enter))
	t.awaitParameter("filter", "in_if_boundary = external and exporter_name = li or proto = tpc")
	t.shows(".mistake mark", "tpc")

	t.open("explore?" + ragged)
	for presses := 0; evaluate[string](t, "document.activeElement.id") != "by"; presses++ {
		if t.do(chromedp.KeyEvent(kb.Tab)); presses > 40 {
			t.Fatal("Tab never reaches the grouping")
		}
	}
	t.await(`document.querySelector("#by-suggestions [role=option]")`)
	t.do(chromedp.KeyEvent("proto" + kb.Enter))
	t.awaitParameter("by", "dst_as,proto")
}

func routes(t tab) {
	for at, want := range map[int64]string{moveAt - 1: "\t64501\t", moveAt + 1: "174 174 1299 64501"} {
		t.open(fmt.Sprintf("routes?address=10.1.2.3&at=%d&%s", at, ragged))
		t.shows("#routes tbody tr:has(.badge)", want)
	}
	t.shows("#changes tbody", time.Unix(moveAt, 0).UTC().Format(time.DateTime)+"\twithdraw")
	t.equalsSQL("#traffic tbody tr", strings.Replace(
		statistics("out_if_name", bits, leaving+" AND dst_as = 64501", 60), "SELECT label, rates[1]", "SELECT if(label = 'Total', label, '192.0.2.2'), rates[1]", 1))
}

func moved(t tab) {
	after, before := [2]int64{moveAt - 1000, moveAt + 2003}, [2]int64{moveAt - 4003, moveAt - 1000}
	for by, label := range map[string]string{"prefix": "10.1.0.0/16", "as": "64501"} {
		t.open(fmt.Sprintf("moved?by=%s&from=%d&to=%d", by, after[0], after[1]))
		t.equalsSQL("tbody tr", fmt.Sprintf(`WITH sumIf(%s, %s) / 3003 AS earlier, sumIf(%[1]s, %[3]s) / 3003 AS later
			SELECT '%s', least(earlier, later) * sumIf(%[1]s, %[3]s AND out_if = 2) / 3003 / later, earlier, later
			FROM flows WHERE dst_as = 64501 AND %[5]s`, bits, between(before[0], before[1]), between(after[0], after[1]), label, leaving))
		t.shows("tbody", "AS64501 (203.0.113.1) withdrew 10.1.0.0/16")
	}
	printed := t.site.Run("moved", "--from", fmt.Sprint(after[0]), "--to", fmt.Sprint(after[1]), "--format", "csv")
	if !strings.Contains(printed, ",edge2 et-3,64501,edge2 et-2,174 174 1299 64501,") {
		t.Errorf("weir moved printed %s", printed)
	}
	if r := t.site.Try("moved", "--filter", "prot = 6"); r.Status != 2 || !strings.Contains(r.Stderr, "did you mean proto") {
		t.Errorf("with a mistake in its filter, weir moved gave %+v", r)
	}
}

func peering(t tab) {
	t.open("peering?" + ragged)
	t.equalsSQL("tbody tr", fmt.Sprintf(`SELECT asn, sum(%s) / %d AS rate, rate, sumIf(%[1]s, dst_as = asn) / %[2]d, 0
		FROM flows ARRAY JOIN [174, 1299, 64501, 64502, 64503, 64504, 64505, 64506, 64507] AS asn
		WHERE has(dst_as_path, asn) AND out_if = 2 AND %s AND %s GROUP BY asn ORDER BY rate DESC`, bits, to-from, leaving, between(from, to)))
	t.shows("tbody tr:first-child", "your provider")
}

func system(t tab) {
	t.open("system")
	t.equalsSQL("#exporters tbody tr", "SELECT '127.0.0.1', count() FROM flows WHERE exporter_name = 'live'")
	t.shows("#exporters tbody", "1:100")
	t.shows("#nodes tbody", "up")
	t.click("#exporters tbody a") // another site may have the same address
	t.awaitParameter("filter", `site = "default" and exporter = 127.0.0.1`)
}

// loading holds the page's requests, and checks that it gives them up when the user moves on.
func loading(t tab) {
	t.open("system")
	evaluate[bool](t, "window.signals = [], window.fetch = (_, {signal}) => new Promise(() => signals.push(signal)), true")
	t.click("nav a[href*=peering]")
	t.await(`signals.length === 1 && document.querySelector("[role=status]").innerText.includes("Loading")`)
	t.click("nav a[href*=moved]")
	t.await("signals[0].aborted")
}

func routerText(t tab) {
	for _, view := range []string{"chart=stacked", "chart=sankey", "chart=flows"} {
		t.open("explore?from=30m&count=all&by=in_if_description,exporter&" + view)
		t.shows("tbody", hostile)
		switch view {
		case "chart=sankey":
			t.shows(".sankey .node", hostile)
		case "chart=stacked":
			x, y := t.point(".chart", 0.5)
			t.do(chromedp.MouseEvent("mouseMoved", x, y))
			t.await(`document.querySelector(".tooltip")?.innerText.includes(%q)`, hostile)
		}
		t.awaitLoaded()
		if evaluate[bool](t, `!!document.querySelector("main img")`) {
			t.Errorf("%s: the description became an element", view)
		}
	}
	t.open("explore?from=30m&count=all&by=in_if_description")
	t.click("tbody a")
	t.awaitParameter("filter", `in_if_description = "`+strings.ReplaceAll(hostile, `"`, `\"`)+`"`)
	t.shows("tbody", hostile)
	status, csv := get(t, evaluate[string](t, `document.querySelector(".exports a").href`), nil)
	if status != 200 || !strings.Contains(csv, `"'=cmd() <img`) {
		t.Errorf("the export is %d %.300s", status, csv)
	}
}

func phoneAndThemes(t tab) {
	t.do(chromedp.EmulateViewport(375, 700))
	defer t.do(chromedp.EmulateViewport(1280, 900))
	for _, page := range []string{"?", "explore?", "explore?chart=grid&", "views?", "routes?address=10.1.0.1&", "moved?", "peering?", "system?"} {
		t.open(page + ragged)
		if width := evaluate[int](t, "document.documentElement.scrollWidth"); width > 375 {
			t.Errorf("%s is %d pixels wide on a phone", page, width)
		}
	}
	const background = "getComputedStyle(document.body).backgroundColor"
	first := evaluate[string](t, background)
	t.click("#theme")
	t.await(background+" !== %q", first)
	t.open("")
	t.await(background+" !== %q", first)
}

func password(t tab) {
	if r := t.site.Try("up", "--set", "http.listen=0.0.0.0:0"); r.Status == 0 || !strings.Contains(r.Stderr, "console.password") {
		t.Errorf("beyond loopback with no password, weir up gave %+v", r)
	}
	locked := t.site.Start("console", "--set", "console.password=sesame", "--set", "overlay.listen=")
	defer locked.Stop()
	for _, tc := range []struct {
		path string
		user *url.Userinfo
		want int
	}{
		{"/", nil, 401}, {"/api/v1/system", nil, 401}, {"/api/v1/top", url.UserPassword("ann", "sesame"), 200},
		{"/metrics", nil, 401}, {"/statusz", url.UserPassword("ann", "wrong"), 401}, {"/statusz", url.UserPassword("ann", "sesame"), 200},
		{"/healthz", nil, 200}, {"/readyz", nil, 200},
	} {
		if status, body := get(t, "http://"+locked.HTTP+tc.path, tc.user); status != tc.want {
			t.Errorf("%s: %d %.100s, want %d", tc.path, status, body, tc.want)
		}
	}
}

func get(t tab, address string, user *url.Userinfo) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.URL.User = user
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(content)
}
