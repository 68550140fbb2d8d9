//go:build suite

package browser

import (
	"fmt"
	"net/url"
	"reflect"
	"strings"

	"github.com/chromedp/chromedp"
)

// fillDialog sets fields of the open dialog, given as name, value, name, value.
func (t tab) fillDialog(fields ...string) {
	t.Helper()
	for i := 0; i < len(fields); i += 2 {
		t.await(`document.querySelector("dialog[open] [name=%s]")`, fields[i])
		evaluate[bool](t, `(() => { const f = document.querySelector("dialog [name=%s]"), v = %q;
			f.value = f.options ? [...f.options].find((o) => o.text.includes(v)).value : v;
			return f.dispatchEvent(new Event(f.options ? "change" : "input")); })()`, fields[i], fields[i+1])
	}
}

const submitButton = "dialog[open] [type=submit]:enabled"

func (t tab) openDialog(button string) {
	t.Helper()
	t.click(button)
	t.await("document.querySelector(%q)", submitButton)
}

// submit waits until the change is stored, and an element shows some text.
func (t tab) submit(selector, want string) {
	t.Helper()
	t.click(submitButton)
	t.await(`!document.querySelector("dialog") && document.querySelector(%q)?.innerText.includes(%q)`, selector, want)
	t.awaitLoaded()
}

// savedViews saves, opens, replaces and deletes a view on a console with no login.
func savedViews(t tab) {
	const name = `<img src=x onerror="errors.push(1)">`
	parameters := "by=src_addr/24&chart=grid&rank=p95&tz=Asia/Kolkata&filter=proto+%3D+udp&option-of-a-later-release=1%2B1&" + ragged
	t.open("explore?" + parameters)
	before := t.text("#forward")
	t.openDialog("#save-view")
	t.shows("dialog", "no login of your own")
	t.fillDialog("name", name)
	t.submit("#views tbody", name)

	t.open("views")
	evaluate[bool](t, `document.querySelector("#views tbody a").click(), true`) // it wraps, so its middle is no link
	t.awaitParameter("by", "src_addr/24")
	want, _ := url.ParseQuery(parameters)
	if got, _ := url.ParseQuery(evaluate[string](t, "location.search.slice(1)")); !reflect.DeepEqual(got, want) || t.text("#forward") != before {
		t.Errorf("the view came back with %v and %q, want %v and %q", got, t.text("#forward"), want, before)
	}

	t.open("peering?" + ragged)
	t.openDialog("#save-view")
	t.fillDialog("name", name)
	t.await(`document.querySelector("dialog .note")?.innerText.includes("This replaces")`)
	t.submit("#views tbody", "peering")
	t.openDialog("#views [value=Delete]")
	t.submit("#views", "No views yet")
}

func dashboards(t tab) {
	t.open("explore?by=dst_as&chart=percent&limit=50&tz=Asia/Kolkata&" + ragged)
	t.openDialog("#save-view")
	t.fillDialog("name", "Destinations", "place", "a new dashboard", "dashboard", "Edge")
	t.submit("#dashboard-name", "Edge")
	t.shows("#panel-0 .aside", "Asia/Kolkata")

	t.open(fmt.Sprintf("explore?by=src_as&filter=proto+%%3D+udp&from=%d&to=%d", start, start+3600))
	t.openDialog("#save-view")
	t.fillDialog("name", "Sources", "place", "A panel of Edge")
	t.await(`document.querySelector("[name=own-range]")`)
	t.click("[name=own-range]")
	t.submit("#panel-1", "Sources")
	hasAverages := func(panel, column, where string, from, to int64) {
		t.Helper()
		t.equalsSQL(panel+" .legend > span", fmt.Sprintf("SELECT %s, sum(%s) / %d AS rate FROM flows WHERE %s AND %s AND %s GROUP BY 1 ORDER BY rate DESC",
			column, bits, to-from, entering, where, between(from, to)))
	}
	hasAverages("#panel-0", "dst_as", "true", from, to)
	hasAverages("#panel-1", "src_as", "proto = 17", start, start+3600)

	// A range that the user chooses holds for every panel.
	board := "views" + evaluate[string](t, "location.search")
	t.open(fmt.Sprintf("%s&from=%d&to=%d", board, start+3600, start+7200))
	hasAverages("#panel-0", "dst_as", "true", start+3600, start+7200)
	hasAverages("#panel-1", "src_as", "proto = 17", start+3600, start+7200)

	t.click("#edit")
	t.await(`document.querySelector("#store")`)
	t.click("#panel-1 [value=earlier]")
	t.await(`document.querySelector("#panel-0 h2").innerText === "Sources"`)
	t.click("#store")
	t.await(`document.querySelector("#edit")`)
	t.open(board)
	hasAverages("#panel-0", "src_as", "proto = 17", start, start+3600)
	hasAverages("#panel-1", "dst_as", "true", start+3600, start+7200)
	t.openDialog("[value=Delete]")
	t.submit("#dashboards", "No dashboards yet")
}

// privateAndDeclaredViews has a tenant and an operator use a second console.
func privateAndDeclaredViews(t tab) {
	console := t.site.Start("console", "--set", "overlay.listen=", "--set", "console.admins=[{name: noc, tokens: [root]}]",
		"--set", `console.tenants=[{name: acme, tokens: [own], filter: "dst_as = 64502"}]`,
		"--set", fmt.Sprintf(`console.dashboards=[{name: Yours, tenants: ["*"], from: "%d", settings: "to=%d", panels: [{title: ASes, url: "by=dst_as"}]}]`, from, to))
	defer console.Stop()
	open := func(path string) {
		t.do(chromedp.Navigate("http://" + console.HTTP + "/" + path))
		t.awaitLoaded()
	}
	t.do(chromedp.Navigate("http://any:own@" + console.HTTP + "/icon.svg"))
	open("views")
	t.click("#dashboards tbody a")
	t.await(`document.querySelector("#panel-0 .legend")`)
	if legend := t.text("#panel-0 .legend > span"); !strings.HasPrefix(legend, "64502") || strings.Contains(legend, "\n") || t.text("#edit") != "" {
		t.Errorf("the tenant's dashboard shows %q, and offers %q", legend, t.text(".actions"))
	}
	t.openDialog("[value=Copy]")
	t.submit("#dashboard-name", "Copy of Yours")
	t.shows("#dashboard-name", "private")

	t.do(chromedp.Navigate("http://any:root@" + console.HTTP + "/sign-in"))
	open("views")
	t.shows("#dashboards", "No dashboards yet")
	evaluate[bool](t, `sessionStorage.setItem("tenant", "acme"), true`)
	open("views")
	if got := t.text("#dashboards tbody a"); got != "Yours" {
		t.Errorf("an admin who views as the tenant sees %q", got)
	}
}
