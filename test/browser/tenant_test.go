//go:build suite

package browser

import (
	"strings"

	"github.com/chromedp/chromedp"
)

// tenantPages signs in as a tenant, then as an admin who views as that tenant.
func tenantPages(t tab) {
	console := t.site.Start("console", "--set", "overlay.listen=", "--set", "console.admins=[{name: noc, tokens: [root]}]",
		"--set", `console.tenants=[{name: acme, tokens: [own], filter: "dst_as = 64502"}]`)
	defer console.Stop()
	open := func(token, path string) {
		if token != "" { // a page whose URL holds credentials cannot fetch, so this only makes the browser remember them
			t.do(chromedp.Navigate("http://any:" + token + "@" + console.HTTP + "/icon.svg"))
		}
		t.do(chromedp.Navigate("http://" + console.HTTP + "/" + path))
		t.awaitLoaded()
	}
	isTenants := func() {
		t.Helper()
		t.shows("#traffic", "Traffic of acme")
		t.shows("#dst_as", "64502")
		if page := t.text("body"); strings.Contains(page, "64501") || strings.Contains(page, "System") || strings.Contains(page, "edge1") || t.text("[role=alert]") != "" {
			t.Errorf("the tenant's page shows %q", page)
		}
	}
	open("own", "system?"+ragged)
	isTenants()
	open("", "explore?chart=flows&"+ragged)
	t.shows("#result", "10.2.0.")
	if page := t.text("#result"); strings.Contains(page, "10.1.0.") || strings.Contains(page, "SQL") {
		t.Errorf("the tenant's flows are %.500q", page)
	}

	t.do(chromedp.Navigate("http://any:root@" + console.HTTP + "/sign-in"))
	open("", "?"+ragged)
	t.shows("#dst_as", "64501")
	evaluate[bool](t, `(() => { const s = document.querySelector("#view-as"); s.value = "acme"; return s.dispatchEvent(new Event("change")); })()`)
	t.await(`document.querySelector("#traffic")?.innerText.includes("acme")`)
	t.awaitLoaded()
	isTenants()
}
