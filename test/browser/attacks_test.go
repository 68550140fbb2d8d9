//go:build suite

package browser

import (
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// flood sends a million NTP answers a second to 203.0.113.7, until the result is called.
func flood(t tab) (stop func()) {
	conn, encoder, done := weirtest.Dial(t, "udp", "127.0.0.2", t.site.Flows), flowgen.NewEncoder(schemas.IPFIX), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for now := range time.Tick(500 * time.Millisecond) {
			flows := make([]schemas.Flow, 20)
			for i := range flows {
				flows[i] = schemas.Flow{
					SrcAddr: netip.AddrFrom4([4]byte{byte(11 + i), 0, 0, 1}), DstAddr: netip.MustParseAddr("203.0.113.7"), Proto: 17, SrcPort: 123, DstPort: 443,
					SrcAS: uint32(64500 + i%3), InIf: uint32(1 + i%2), Packets: 25_000, Bytes: 25_000 * 468,
					FlowStart: schemas.At(now.Add(-500 * time.Millisecond)), FlowEnd: schemas.At(now),
				}
			}
			for _, datagram := range encoder.Encode(now, flows) {
				_, _ = conn.Write(datagram) // the page tells if they are lost
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	return func() { close(done); running.Wait() }
}

// attackPages follows an attack from Overview to its flows, and approves and withdraws its rule.
func attackPages(t tab) {
	t.site = weirtest.NewSite(t, "collect.allow=127.0.0.2", "detect.networks=203.0.113.0/24", "detect.mitigation.mode=approve",
		"console.admins=[{name: noc, tokens: [root]}]", "console.readers=[{name: guest, tokens: [look]}]")
	defer t.site.Start("up").Stop()
	signIn := func(token string) { t.do(chromedp.Navigate("http://any:" + token + "@" + t.site.HTTP + "/icon.svg")) }
	signIn("look")
	t.open("attacks")
	t.shows("#attacks", "No attacks found")
	t.open("")
	defer flood(t)()
	t.await(`document.querySelector("#under-way")?.innerText.includes("needs approval")`) // with no reload
	t.shows("#under-way", "UDP amplification")
	t.screenshot("attack-overview")
	t.click("#under-way tbody a")
	t.await(`document.querySelector("#attack .chart:has(canvas)")`)
	t.shows("#rules", "udp from port 123 to 203.0.113.7 port 443")
	t.shows("#source-ports", "100.0%")
	if t.shows("#rules", "Sign in as an admin"); t.text("#rules button") != "" {
		t.Error("a reader has buttons")
	}
	detail := "attacks" + evaluate[string](t, "location.search")
	t.site.Await("SELECT count() > 0 FROM flows", "1")
	t.click("#attack a[href*=flows]")
	t.awaitParameter("filter", "dst_addr = 203.0.113.7")
	t.shows("#result", "11.0.0.1")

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
