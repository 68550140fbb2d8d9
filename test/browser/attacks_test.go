//go:build suite

package browser

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirflow/weir/internal/weirtest"
)

// attackPages follows an attack from Overview to its flows, and approves and withdraws its rule.
func attackPages(t tab) {
	t.site = weirtest.NewSite(t.T, "collect.allow=127.0.0.2", "detect.networks=203.0.113.0/24", "detect.mitigation.mode=approve",
		"console.admins=[{name: noc, tokens: [root]}]", "console.readers=[{name: guest, tokens: [look]}]")
	t.site.Start("up")
	signIn := func(token string) { t.do(chromedp.Navigate("http://any:" + token + "@" + t.site.HTTP + "/icon.svg")) }
	signIn("look")
	t.open("attacks")
	t.shows("#attacks", "No attacks found")
	t.open("")
	t.site.Export("127.0.0.2", weirtest.Reflected("203.0.113.7", 64))
	t.await(`document.querySelector("#under-way")?.innerText.includes("needs approval")`) // with no reload
	t.shows("#under-way", "UDP amplification")
	t.screenshot("attack-overview")
	t.click("#under-way tbody a")
	t.await(`document.querySelector("#attack .chart:has(canvas)")`)
	t.shows("#rules", "udp from port 123 to 203.0.113.7")
	t.shows("#source-ports", "100.0%")
	if t.shows("#rules", "Sign in as an admin"); t.text("#rules button") != "" {
		t.Error("a reader has buttons")
	}
	detail := "attacks" + evaluate[string](t, "location.search")
	t.site.Await("SELECT count() > 0 FROM flows", "1")
	t.click("#attack a[href*=flows]")
	t.awaitParameter("filter", "dst_addr = 203.0.113.7")
	t.shows("#result", "203.0.113.7")

	t.do(chromedp.Navigate("http://any:root@" + t.site.HTTP + "/sign-in"))
	open := func(path string) {
		t.open(path)
		evaluate[bool](t, "(window.confirm = () => true)()")
	}
	open(detail)
	t.click("button[name=approve]")
	t.await(`document.querySelector("#actions")?.innerText.includes("noc (console)")`)
	t.shows("#rules", "in force")
	t.screenshot("attack")

	open("attacks")
	t.click(".block summary")
	t.click(".block input[name=target]")
	t.do(chromedp.KeyEvent("198.51.100.1" + kb.Enter))
	t.await(`document.querySelector(".block [role=alert]")?.innerText.includes("not within the protected networks")`)
	t.screenshot("attacks")
	t.await(`!document.querySelector("button[name=unblock]").disabled`)
	t.click("button[name=unblock]")
	t.await(`document.querySelector("#actions")?.innerText.includes("unblock")`)
	if rules := t.site.Run("attacks", "rules"); strings.Contains(rules, "active") {
		t.Errorf("the rule is still in force: %s", rules)
	}
}

func TestAttacks(t *testing.T) { attackPages(tab{t, startChromium(t), nil}) }
