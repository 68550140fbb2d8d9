//go:build suite

package browser

import (
	"fmt"
	"strings"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// billingPage follows a month from its list to a closed bill whose data then changes.
// Port 77 has 100 Mbit/s for a day, with 14 bursts of 900, and then nothing is heard.
func billingPage(t tab) {
	from := (start/86400 - 100) * 86400
	addDay := func() {
		for _, table := range []string{"flows_5m", "flows_1h"} {
			t.site.Run("query", fmt.Sprintf(`INSERT INTO %s (time, exporter, in_if, out_if, ip_bytes, flows)
				SELECT %d + number * 300, toIPv6('192.0.2.77'), 77, 77, 37500000 * if(number < 14, 900, 100), 10 FROM numbers(288)`, table, from))
		}
	}
	addDay()
	console := t.site.Start("console", "--set", "overlay.listen=", "--set", "console.admins=[{name: ann, tokens: [root]}]",
		"--set", `billing.accounts=[{name: "<b>acme", filter: "in_if = 77", price: "12.3456", currency: EUR}, {name: typo, filter: "in_if = 78"}]`)
	defer console.Stop()
	open := func(path string) {
		t.do(chromedp.Navigate("http://" + console.HTTP + "/" + path))
		t.awaitLoaded()
	}
	period := fmt.Sprintf("billing?start=%d&end=%d", from, from+2*86400)
	open(period)
	t.shows("#bills tbody", "1,234.56 EUR")
	t.shows("#bills .note", "typo: Its filter")
	t.shows(".closing", "Sign in as an admin")

	t.do(chromedp.Navigate("http://any:root@" + console.HTTP + "/sign-in"))
	open(period)
	t.click("#bills tbody a")
	t.awaitParameter("account", "<b>acme")
	t.shows("#bills .figures", "100,000,000 bit/s")
	t.shows("#bills .figures", "288 samples missing")
	// The axis ends at 1 Gbit/s, and the second day is shaded.
	if got := evaluate[string](t, `document.querySelector("line.percentile").getAttribute("y1") + document.querySelector("rect.missing").getAttribute("x")`); got != "90%50%" {
		t.Errorf("the percentile line and the gap are at %s", got)
	}
	t.click("#close")
	t.await(`document.querySelector("#confirm")`)
	t.click("#confirm")
	t.await(`document.querySelector("#bills dl").innerText.includes("by ann")`)

	addDay()
	open(period + "&account=%3Cb%3Eacme")
	t.shows("#bills .figures", "1,234.56 EUR")
	t.shows("#bills tbody", "2,469.12 EUR")

	media := func(name string) {
		if _, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Media: name}); err != nil {
			t.Fatal(err)
		}
	}
	media("print")
	defer media("")
	if page := t.text("body"); strings.Contains(page, "Export") || strings.Contains(page, "Overview") || !strings.Contains(page, "95th percentile 100 Mbit/s") {
		t.Errorf("on paper the page has %q", page)
	}
	open("billing?zone=Mars/Olympus")
	t.shows("[role=alert]", "not a known time zone")
}
