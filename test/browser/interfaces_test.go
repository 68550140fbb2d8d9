//go:build suite

package browser

import (
	"fmt"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// interfacesPage has a router of its own, in an hour before the known past. Its port counts
// 80 Mbit/s, and its flows have a quarter of that.
func interfacesPage(t tab) {
	const router, name = "'::ffff:192.0.2.50'", `<img src=x onerror="errors.push(1)">`
	at := start - 50*3600
	t.site.Query(fmt.Sprintf(`INSERT INTO flows (time, flow_start, flow_end, site, exporter, bytes, packets, sampling_rate, in_if, in_if_name)
		SELECT toDateTime(%d + number) AS at, at, at, 'default', %s, 24550, 25, 100, 7, 'et-7' FROM numbers(3600)`, at, router))
	t.site.Query(fmt.Sprintf(`INSERT INTO interface_counters (time, site, exporter, if_index, source, seconds, last_second, in_octets, in_packets, in_errors, if_name, if_description, if_speed)
		SELECT %d + 300 * number, 'default', %s, 7, 'snmp', 300, 300, 3e9, 3e6, 1, 'et-7', '%s', 1000 FROM numbers(12)`, at, router, name))
	t.site.Query(fmt.Sprintf(`INSERT INTO exporter_health (time, site, exporter, datagrams, flows, sampling_rate, imported)
		SELECT %d + 300 * number, 'default', %s, 300, 300, 100, true FROM numbers(12)`, at, router))

	t.open(fmt.Sprintf("interfaces?from=%d&to=%d", at, at+3600))
	t.shows("#mismatches", "its flows have 100, and 400 would fit")
	for _, want := range []string{name, "80 Mbit/s", "8.2%", "12", "wrong rate, 400 fits", "25.0%"} {
		t.shows("#interfaces tbody", want)
	}
	t.click("#interfaces tbody a")
	t.awaitParameter("unit", "frame_bits")
	t.shows("#counters", "interface counters")
	x, y := t.point(".chart", 0.5)
	t.do(chromedp.MouseEvent("mouseMoved", x, y))
	t.await(`/Interface counters\s+80 Mbit/.test(document.querySelector(".tooltip")?.innerText)`)

	t.open("interfaces?" + ragged) // ports that only flows name
	t.shows("#interfaces .note", "no interface counters")
	t.click("input[name=search]")
	t.do(chromedp.KeyEvent("edge2 et-3" + kb.Enter))
	t.awaitParameter("search", "edge2 et-3")
	t.shows("#interfaces .caption", "1 interface.")

	for _, page := range []string{"", "peering"} {
		t.open(fmt.Sprintf("%s?from=%d&to=%d", page, at+2*3600, at+3*3600))
		t.shows(".empty", "No data for this time range")
		t.lacks("main", "No flows", "No transit traffic")
	}
	t.open(fmt.Sprintf("peering?from=%d&to=%d", at, at+3600))
	t.shows(".empty", "interface classifier")
}
