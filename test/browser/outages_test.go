//go:build suite

package browser

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// TestRoutesAndOutages starts the console before the servers that it needs, and stops them before it.
func TestRoutesAndOutages(t *testing.T) {
	site := weirtest.NewSite(t, `rib.vrfs=[{id: 7, name: red, rd: "64496:1"}]`)
	site.Start("console")
	ctx := startChromium(t)
	run := func(name string, test func(tab)) { t.Run(name, func(t *testing.T) { test(tab{t, ctx, site}) }) }

	run("both down", bothDown)
	up := site.Start("up", "--stages", "collect,registry,enrich")
	run("back up", func(t tab) { // the page is still open
		t.await(`!document.querySelector(".outage, .unknown") && document.querySelector("#partitions tbody")`)
	})
	run("winners", winners)
	run("no false moves", noFalseMoves)
	run("providers under a filter", providersUnderAFilter)
	run("Kafka down", kafkaDown)
	run("many exporters", manyExporters)
	run("relay-only site", relayOnlySite)
	run("down while open", func(t tab) {
		t.open("peering")
		up.Stop()
		t.click("nav a[href*=moved]")
		t.awaitDown("Kafka is down.\nClickHouse is down.")
		t.await(`document.querySelector("#moves .unknown")`)
	})
}

func (t tab) lacks(selector string, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if got := t.text(selector); strings.Contains(got, text) {
			t.Errorf("%s shows %q in %q", selector, text, got)
		}
	}
}

func (t tab) awaitDown(want string) {
	t.Helper()
	t.await(`[...document.querySelectorAll(".outage strong")].map((e) => e.innerText).join("\n") === %q`, want)
	t.awaitLoaded()
}

// on returns the tab, for another process's console.
func (t tab) on(p *weirtest.Process) tab {
	t.site = &weirtest.Site{HTTP: p.HTTP}
	return t
}

func bothDown(t tab) {
	for _, page := range []string{"", "explore", "interfaces", "routes?address=10.1.0.1", "moved", "peering", "nat?address=203.0.113.7:1500", "system"} {
		t.open(page)
		t.awaitDown("Kafka is down.\nClickHouse is down.")
		t.shows(".unknown", "Unknown")
		t.lacks("main", "dial tcp", "Nothing is wrong", "nothing is wrong", "No exporter has", "No flows", "Nothing moved", "weir migrate", "0 bit/s", "0 BMP")
	}
}

func kafkaDown(t tab) {
	dead := "kafka.brokers=" + weirtest.FreeAddress(t)
	console := t.site.Start("console", "--set", dead)
	defer console.Stop()
	printed := t.site.Run("status", "--set", dead, "--set", "http.listen="+console.HTTP)
	if strings.Count(printed, "Unknown, because Kafka is down") < 3 || strings.Contains(printed, "None yet") || !strings.Contains(printed, "- Kafka: It does not answer") {
		t.Errorf("weir status prints\n%s", printed)
	}
	t = t.on(console)
	t.open("system")
	t.awaitDown("Kafka is down.")
	for _, card := range []string{"#exporters", "#routers", "#partitions"} {
		t.shows(card, "Because Kafka is down")
	}
	t.open("?" + secondHour)
	t.awaitDown("Kafka is down.")
	t.shows("#exporters", "Unknown")
	t.shows("#dst_as", "bit/s") // ClickHouse still answers
}

func (t tab) sendFrom(exporter, collector string, flows ...schemas.Flow) {
	conn := weirtest.Dial(t, "udp", exporter, collector)
	defer conn.Close()
	weirtest.Send(t, conn, flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), flows)...)
}

func manyExporters(t tab) {
	const exporters = 120
	for i := range exporters {
		flow := flowTo("10.9.0.1", 0)
		if i+1 == 117 {
			flow.SamplingRate = 0
		}
		t.sendFrom(fmt.Sprint("127.0.9.", i+1), t.site.Flows, flow)
	}
	var printed string
	weirtest.Eventually(t, func() error {
		if printed = t.site.Run("status"); !strings.Contains(printed, fmt.Sprint(exporters, " exporters, such as 127.0.9.")) {
			return fmt.Errorf("weir status prints\n%s", printed)
		}
		return nil
	})
	if strings.Count(printed, "\n") > 80 {
		t.Errorf("weir status prints\n%s", printed)
	}
	t.open("system")
	t.shows("#problems", fmt.Sprint(exporters, " exporters, such as"))
	t.await(`document.querySelectorAll("#problems li").length < 10 && document.querySelectorAll("#exporters tbody tr").length === 50`)
	t.click("input[name=find]")
	t.do(chromedp.KeyEvent("127.0.9.117" + kb.Enter))
	t.await(`document.querySelectorAll("#exporters tbody tr").length === 1`)
	t.shows("#exporters td[data-title=Sampling]", "unknown")
	t.lacks("#exporters td[data-title=Sampling]", "1:")
}

func relayOnlySite(t tab) {
	edge := weirtest.NewSite(t, "site=edge", "overlay.insecure=true", "overlay.listen="+weirtest.FreeAddress(t), "relay.export=weir.flows")
	up := edge.Start("up", "--stages", "collect,relay")
	defer up.Stop()
	t.sendFrom("127.0.0.1", edge.Flows, flowTo("10.9.0.1", 0))
	weirtest.Eventually(t, func() error {
		if !holdsDatagrams(t, edge) {
			return fmt.Errorf("%s holds no datagram", edge.Kafka)
		}
		return nil
	})
	if printed := edge.Run("status"); !strings.Contains(printed, "Problems:\nNone.") || !strings.Contains(printed, "this site relays its flows") {
		t.Errorf("weir status prints\n%s", printed)
	}
	// It has no ClickHouse either.
	console := edge.Start("console")
	defer console.Stop()
	t = t.on(console)
	t.open("system")
	t.awaitDown("ClickHouse is down.")
	t.shows("#problems", "ClickHouse")
	t.shows("#partitions", "this site relays its flows")
	t.lacks("main", "no worker owns", "Nothing is wrong")
}

func holdsDatagrams(t tab, site *weirtest.Site) (found bool) {
	client, err := site.KafkaClient()
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ends, _ := kadm.NewClient(client).ListEndOffsets(t.Context(), schemas.TopicFlows) // the caller tries again
	ends.Each(func(end kadm.ListedOffset) { found = found || end.Offset > 0 })
	return found
}
