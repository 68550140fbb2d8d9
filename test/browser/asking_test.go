//go:build suite

package browser

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// kathmandu is 5:45 ahead of UTC.
var kathmandu = time.FixedZone("Asia/Kathmandu", 5*3600+45*60)

// midnight is one in Kathmandu, five or six days before the other tests' flows.
var midnight = (start/86400-5)*86400 - (5*3600 + 45*60)

// aroundMidnight is the hour on each side of it.
var aroundMidnight = fmt.Sprintf("&from=%d&to=%d", midnight-3600, midnight+3600)

// addAroundMidnight stores these rates in Mbit/s, by the minute of those two hours:
//
//	source         path                           flags    rate
//	10.70.1.1, .2  64801 64801 64811              ack      150 each before midnight, then 50 each
//	10.70.2.1      64801 64812 64812 64822        syn      900 in minute 30
//	10.70.3.1      64803                          syn+ack  500 in minutes 40 to 49
//	2001:db8:7::1  64801 64814, to its own port   ack      200 in the last minute
func (t tab) addAroundMidnight() {
	t.site.Run("query", fmt.Sprintf(`INSERT INTO flows (time, flow_start, flow_end, exporter, exporter_name, direction, bytes, packets, sampling_rate,
	  proto, src_addr, dst_addr, src_port, dst_port, tcp_flags, dst_as_path, in_if, in_if_boundary, out_if, out_if_boundary)
	WITH toDateTime64(%d + number * 10, 3) AS began, intDiv(number, 6) AS m, if(m < 60, 150, 50) AS steady
	SELECT began + 9, began, began + 9, '::ffff:192.0.2.9', 'lab', 'ingress', p.1 * 1250, p.1, 1000,
	  6, p.2, '::ffff:10.60.0.1', if(p.1 = 200, 443, 50000), 443, p.3, p.4, 1, 'external', 2, 'external'
	FROM numbers(720) ARRAY JOIN arrayFilter(p -> p.1 > 0, [
	  (steady, '::ffff:10.70.1.1', 16, [64801, 64801, 64811]), (steady, '::ffff:10.70.1.2', 16, [64801, 64801, 64811]),
	  (if(m = 30, 900, 0), '::ffff:10.70.2.1', 2, [64801, 64812, 64812, 64822]),
	  (if(m BETWEEN 40 AND 49, 500, 0), '::ffff:10.70.3.1', 18, [64803]),
	  (if(m = 119, 200, 0), '2001:db8:7::1', 16, [64801, 64814])]) AS p`, midnight-3600))
}

func asking(t tab) {
	t.addAroundMidnight()
	for _, test := range []struct {
		name string
		run  func(tab)
	}{
		{"derived columns", derivedColumns}, {"filters", flagsPairsAndHints}, {"rank", ranks}, {"charts", sharesAndGrid},
		{"time zone", timeZone}, {"auto-refresh", autoRefresh}, {"weir top", topCommand},
	} {
		t.Run(test.name, func(sub *testing.T) { test.run(tab{sub, t.ctx, t.site}) })
	}
}

// pick chooses from the menu of a parameter.
func (t tab) pick(name, value string) {
	t.Helper()
	evaluate[bool](t, `((menu) => (menu.value = %q, menu.dispatchEvent(new Event("change"))))(document.querySelector("select[name=%s]"))`, value, name)
}

// awaitGroups waits until the table's first column reads so, with bars between the rows.
func (t tab) awaitGroups(want string) {
	t.Helper()
	t.await(`[...document.querySelectorAll("#forward tbody td:first-child")].map((c) => c.innerText.trim()).join("|") === %q`, want)
}

func derivedColumns(t tab) {
	t.open("explore?by=none" + aroundMidnight)
	t.click("#by")
	t.do(chromedp.KeyEvent("src_addr/23/32" + kb.Enter))
	t.awaitParameter("by", "src_addr/23/32")
	t.awaitGroups("10.70.0.0/23|10.70.2.0/23|2001:db8::/32|Total")
	t.hasRow("#forward", "10.70.0.0/23|100 Mbit/s|200 Mbit/s|300 Mbit/s|")
	t.follow("10.70.2.0/23")
	t.awaitParameter("filter", "src_addr in 10.70.2.0/23")
	t.awaitGroups("10.70.2.0/23|Total")

	t.open("explore?by=dst_as_path[2]" + aroundMidnight)
	t.awaitGroups("64811|0 none|64812|64814|Total")
	t.follow("64812")
	t.awaitGroups("64812|Total")
}

func flagsPairsAndHints(t tab) {
	t.open("explore?by=tcp_flags" + aroundMidnight)
	t.press("/")
	const box = `document.querySelector("[name=filter]")`
	for _, step := range [][2]string{{"tcp_flags has syn+a", "syn+ack "}, {"or src_port = dst_port_", "dst_port_nat "}} {
		t.do(chromedp.KeyEvent(step[0]))
		t.press("Tab")
		t.await(box+`.value.endsWith(%q)`, step[1])
	}
	t.do(chromedp.KeyEvent(strings.Repeat(kb.Backspace, len("_nat ")) + kb.Enter))
	t.awaitParameter("filter", "tcp_flags has syn+ack or src_port = dst_port")
	t.awaitGroups("18 syn+ack|16 ack|Total")
	t.hasRow("#forward", "|200 Mbit/s|0 bit/s|1.5 GB|")

	t.open("explore?by=dst_as_path[1]&filter=" + url.QueryEscape("dst_as_path = 64812") + aroundMidnight)
	t.shows(".note", "write dst_as_path has 64812")
	t.await(`document.querySelector(".hint button")`)
	t.screenshot("hint")
	t.click(".hint button")
	t.awaitParameter("filter", "dst_as_path has 64812")
	t.awaitGroups("64801|Total")
}

// leaders has the top source network by each figure, and that figure in bit/s.
var leaders = map[string][2]string{"max": {"10.70.2.0/24", "900000000"}, "p95": {"10.70.3.0/24", "500000000"}, "last": {"2001:db8:7::/48", "200000000"}}

func ranks(t tab) {
	t.open("explore?by=src_addr/24&limit=1" + aroundMidnight)
	t.awaitGroups("10.70.1.0/24|Other|Total")
	for rank, leader := range leaders {
		t.pick("rank", rank)
		t.awaitParameter("rank", rank)
		t.awaitGroups(leader[0] + "|Other|Total")
		t.await(`document.querySelector("#forward tbody tr").cells[[...document.querySelectorAll("#forward th")].findIndex((th) => th.innerText.includes("↓"))].firstChild.value === %q`, leader[1])
	}
}

// paintedAt returns the opacity, from 0 to 255, of the nth graph at some fractions of its width and height.
func (t tab) paintedAt(n int, x, y float64) int {
	t.Helper()
	return evaluate[int](t, `((c) => c.getContext("2d").getImageData(c.width * %v, c.height * %v, 1, 1).data[3])(document.querySelectorAll(".chart canvas")[%d])`, x, y, n)
}

func sharesAndGrid(t tab) {
	t.open("explore?by=src_addr/24" + aroundMidnight)
	t.click("[name=chart][value=percent]")
	t.awaitParameter("chart", "percent")
	t.hasRow("#forward", "|180 GB|79.7%|") // of 225.75 GB
	// After midnight the traffic is a twelfth of its peak, and fills the graph all the same.
	t.await(`document.querySelector(".chart").ariaLabel.startsWith("Shares")`)
	if t.paintedAt(0, 0.8, 0.12) < 200 {
		t.Error("the stack does not reach 100%")
	}
	t.screenshot("percent")

	t.click("[name=chart][value=grid]")
	t.awaitParameter("chart", "grid")
	t.shows(".multiples figcaption", "10.70.1.0/24\n10.70.3.0/24\n10.70.2.0/24\n2001:db8:7::/48")
	t.await(`document.querySelector(".multiples .chart").ariaLabel.includes("on average 200 Mbit/s")`)
	t.screenshot("grid")
	if t.paintedAt(0, 0.4, 0.25) > 200 {
		t.Error("300 Mbit/s reach the top of a scale that has room for 900")
	}
	t.click("[name=same_scale]")
	t.awaitParameter("same_scale", "false")
	t.await(`((c) => c.getContext("2d").getImageData(c.width * 0.4, c.height * 0.25, 1, 1).data[3] > 200)(document.querySelector(".chart canvas"))`)
}

func timeZone(t tab) {
	local := func(offset int64) string { return time.Unix(midnight+offset, 0).In(kathmandu).Format(time.DateTime) }
	t.open("explore?by=none&step=1d&filter=src_addr+in+10.70.1.0/24" + aroundMidnight)
	t.hasRow("#forward", "Total|200 Mbit/s|200 Mbit/s|200 Mbit/s|") // one day of UTC
	name := evaluate[string](t, `[...document.querySelector("[name=tz]").options].find((o) => /Kath?mandu/.test(o.value)).value`)
	t.pick("tz", name)
	defer evaluate[bool](t, `localStorage.removeItem("tz"), true`)
	t.awaitParameter("tz", name)
	t.await(`document.querySelector("#forward tbody").innerText.includes("300 Mbit/s")`)
	t.hasRow("#forward", "Total|100 Mbit/s|200 Mbit/s|300 Mbit/s|")
	t.shows("#result .aside", local(-3600)+" to "+local(3600)+" "+name)

	// What is typed is in the zone too, and links keep it.
	t.open("explore?by=src_addr/24&tz=Asia/Kathmandu&from=" + url.QueryEscape(local(-3600)) + "&to=" + url.QueryEscape(local(600)))
	t.screenshot("zone")
	t.pick("compare", "year")
	t.awaitParameter("compare", "year")
	t.await(`document.querySelector("#earlier")?.innerText.includes("%d-")`, time.Unix(midnight-3600, 0).In(kathmandu).Year()-1)
	t.shows("#earlier", " 23:00:00 to ")
	t.follow("Flows")
	t.awaitParameter("chart", "flows")
	t.hasRow("#result", local(599)+".000|")
	t.click("nav a[href*=billing]")
	t.awaitLoaded()
	t.await(`location.search.includes("Kathmandu") && document.querySelector("[name=zone]").value === ""`)
	if asked := evaluate[string](t, `performance.getEntriesByType("resource").findLast((r) => r.name.includes("/bill")).name`); strings.Contains(asked, "tz=") {
		t.Errorf("bills follow the console's zone: %s", asked)
	}
	t.open("")
	t.awaitParameter("tz", name)
}

func autoRefresh(t tab) {
	t.open(fmt.Sprintf("explore?by=dst_port&from=%d&to=%d", midnight+3000, midnight+3600))
	t.awaitGroups("443 https|Total")
	t.pick("refresh", "10s")
	t.awaitParameter("refresh", "10s")
	t.site.Run("query", fmt.Sprintf(`INSERT INTO flows (time, exporter, direction, bytes, packets, sampling_rate, dst_port, in_if, in_if_boundary)
		VALUES (toDateTime(%d), '::ffff:192.0.2.9', 'ingress', 1, 1, 1, 64999, 1, 'external')`, midnight+3300))
	t.awaitGroups("443 https|64999|Total")
}

func topCommand(t tab) {
	clock := func(offset int64) string { return time.Unix(midnight+offset, 0).In(kathmandu).Format(time.DateTime) }
	top := func(args ...string) []string {
		return strings.Fields(t.site.Run(append([]string{"top", "--format", "csv", "--tz", "Asia/Kathmandu", "--since", clock(-3600), "--until", clock(3600)}, args...)...))
	}
	for rank, leader := range leaders {
		rows := top("src_addr/24", "--rank", rank, "--limit", "2")
		if len(rows) != 3 || !strings.HasSuffix(rows[0], ","+rank+"_bits_per_second") || !strings.HasPrefix(rows[1], leader[0]+",") || !strings.HasSuffix(rows[1], ","+leader[1]) {
			t.Errorf("by %s: %q, want %q first", rank, rows, leader)
		}
	}
	rows := top("dst_as_path[3]", "--by", "packets", "--rank", "max", "--filter", "tcp_flags has syn and src_port > dst_port", "--limit", "1")
	if want := "64822,6750000000,5400000,6,7500000,15.3,90000"; rows[1] != want {
		t.Errorf("got %q, want %s", rows, want)
	}
	if result := t.site.Try("top", "src_addr/200"); result.Status != 2 || !strings.Contains(result.Stderr, "prefix length") {
		t.Errorf("a length past 128: %+v", result)
	}
}
