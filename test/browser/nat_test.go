//go:build suite

package browser

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// natPage follows a block that is freed, and given to another 200 ms later.
func natPage(t tab) {
	freed := time.Now().Add(-time.Minute).Truncate(time.Second)
	block := func(action schemas.NATAction, subscriber string, after time.Duration) schemas.NATEvent {
		return schemas.NATEvent{
			Action: action, Kind: schemas.NATPortBlock, EventTime: schemas.At(freed.Add(after)), InsideAddr: netip.MustParseAddr(subscriber),
			OutsideAddr: netip.MustParseAddr("203.0.113.7"), PortStart: 1024, PortEnd: 2047, PortStep: 1,
		}
	}
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", t.site.Flows), flowgen.NewEncoder(schemas.NetFlow9).EncodeNAT(time.Now(), []schemas.NATEvent{
		block(schemas.NATAllocate, "100.64.0.1", -time.Minute), block(schemas.NATRelease, "100.64.0.1", 0),
		block(schemas.NATAllocate, "2001:db8::2", 200*time.Millisecond),
	})...)
	t.site.Await("SELECT count() FROM nat_events", "3")

	t.open("system")
	t.click("nav a[href*=nat]")
	t.await(`document.querySelector("input[name=address]")`)
	t.click("input[name=address]")
	t.do(chromedp.KeyEvent("203.0.113.7:1500" + kb.Enter))
	t.awaitParameter("address", "203.0.113.7:1500")
	t.shows("#nat tbody", "2001:db8::2")
	t.shows("#nat tbody", "not released")

	at := func(after time.Duration) {
		t.open(fmt.Sprint("nat?address=203.0.113.7:1500&at=", freed.Add(after).UnixMilli()))
	}
	at(-time.Millisecond)
	t.shows("#nat tbody", "100.64.0.1")
	t.shows("#nat .note", "within a second")
	if csv := evaluate[string](t, `document.querySelector(".exports a").href`); !strings.Contains(csv, ".999Z") {
		t.Errorf("the export %s is not for the time that was asked", csv)
	}
	at(100 * time.Millisecond)
	t.shows(".empty", "No subscriber held")
	at(-time.Hour)
	t.shows(".empty", "cannot know")
	t.open("nat?address=203.0.113.7")
	t.shows("[role=alert]", "not an address and a port")
}
