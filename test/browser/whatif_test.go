//go:build suite

package browser

import (
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

// whatIfPage fails a link, of whose two prefixes one has another route.
func whatIfPage(t tab) {
	const router = "127.0.0.77"
	bmp := t.connectRouter(router, "edge77")
	defer bmp.Close()
	first, second := t.peerUp(bmp, 71, ""), t.peerUp(bmp, 73, "")
	first.announce("10.71.0.0/16", 200)
	first.announce("10.72.0.0/16", 200)
	second.announce("10.71.0.0/16", 100)
	second.announce("10.73.0.0/16", 100)
	t.site.Await("SELECT count() FROM routes WHERE router = '"+router+"' AND action = 'announce'", "4")
	by := func(link uint32, hop netip.Addr, addr string) schemas.Flow {
		f := flowTo(addr, 0)
		f.OutIf, f.NextHop = link, hop
		return f
	}
	t.sendFrom(router, t.site.Flows, by(71, first.Addr, "10.71.0.1"), by(71, first.Addr, "10.72.0.1"), by(73, second.Addr, "10.73.0.1"))
	t.site.Await("SELECT count() FROM flows WHERE exporter = '"+router+"' AND time < now() - 1", "3")

	t.open("whatif")
	t.shows("#loads h2", "worst single failure")
	t.click("#loads td a[href*='out_if+%3D+71']")
	t.awaitParameter("down", "exporter = "+router+" and out_if = 71")
	t.shows("#shifts tbody", "10.71.0.0/16")
	t.shows("#loads tbody", "down")
	t.shows("#uncertain", "The failure touches")
	t.await(`[...document.querySelectorAll("#shifts tbody tr")].some(r => /73/.test(r.cells[1].innerText) && r.innerText.includes("10.71.0.0/16"))`)
	t.screenshot("whatif")

	t.open("whatif?down=dst_as+%3D+1")
	t.shows("[role=alert]", "names no router, link or peer")
}
