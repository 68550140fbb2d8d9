//go:build suite

package browser

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// TestRPKIAndSpoofingPages has a site of its own, since the others' has no RPKI data.
func TestRPKIAndSpoofingPages(test *testing.T) {
	vrps := filepath.Join(test.TempDir(), "vrps.json")
	err := os.WriteFile(vrps, []byte(`{"roas": [{"prefix": "30.0.0.0/16", "maxLength": 16, "asn": 64501}, {"prefix": "40.0.0.0/16", "maxLength": 16, "asn": 64999}]}`), 0o644)
	if err != nil {
		test.Fatal(err)
	}
	site := weirtest.NewSite(test, "enrich.rpki.files="+vrps, fmt.Sprintf(`enrich.exporters=[{subnet: 127.0.0.11, interfaces: [
		{index: 1, boundary: external, connectivity: transit}, {index: 2, boundary: external, connectivity: customer, provider: '%s'}]}]`, hostile))
	site.Start("up")
	t := tab{test, startChromium(test), site}
	for _, page := range []string{"rpki", "spoofing"} {
		t.open(page)
		t.shows(".empty", "Unknown")
	}

	bmp := t.connectRouter("127.0.0.11", "north")
	transit, customer := t.peerUp(bmp, 1, ""), t.peerUp(bmp, 2, "")
	transit.announce("30.0.0.0/16", 100)
	transit.announce("30.0.1.0/24", 100)
	customer.announce("40.0.0.0/16", 100)
	site.Await("SELECT count() FROM routes WHERE prefix != ''", "3")
	flow := func(in uint32, src, dst string, packets uint64) schemas.Flow {
		return schemas.Flow{SrcAddr: netip.MustParseAddr(src), DstAddr: netip.MustParseAddr(dst), InIf: in, OutIf: 3 - in, Bytes: 1000 * packets, Packets: packets, SamplingRate: 1000}
	}
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.11", site.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), []schemas.Flow{
		flow(1, "30.0.0.1", "40.0.0.1", 5), flow(2, "40.0.0.1", "30.0.1.1", 3), flow(2, "30.0.0.77", "30.0.0.1", 2),
	})...)
	site.Await("SELECT count() FROM flows WHERE time < now() - 1", "3")

	t.open("rpki")
	for selector, want := range map[string]string{"#lost_bps": "50.0%", "#moved_bps": "30.0%", "#unanswered_bps": "30.0%", "#impact tbody": hostile} {
		t.shows(selector, want)
	}
	t.shows("#invalid tbody", "Its ROAs name another AS")
	t.shows("#invalid tbody", "40.0.0.0/16-16 AS64999")
	t.click("#invalid tbody a")
	t.awaitParameter("address", "40.0.0.0/16")
	t.shows("#routes tbody", "invalid")
	t.open("routes?address=30.0.1.1")
	t.shows("#routes tbody tr:first-child", "invalid, covered")

	t.open("rpki")
	t.click("#impact tbody a")
	t.awaitParameter("by", "dst_prefix")
	t.shows("main", "40.0.0.0/16")

	t.open("spoofing")
	t.shows("#spoofing tbody", hostile)
	t.click("#spoofing tbody a")
	t.awaitParameter("by", "source")
	t.shows("#spoofing tbody", "30.0.0.77")
	t.lacks("#spoofing tbody", "40.0.0.1")

	t.do(chromedp.EmulateViewport(375, 700))
	for _, page := range []string{"rpki", "spoofing"} {
		if t.open(page); evaluate[int](t, "document.documentElement.scrollWidth") > 375 {
			t.Errorf("%s is too wide for a phone", page)
		}
	}
}
