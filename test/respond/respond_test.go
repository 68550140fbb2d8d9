package respond

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

type event struct {
	Event, Target, Name, Text string
	Rules                     []struct{ ID, State, Text string }
}

// receiver is a webhook that fails until it is opened.
type receiver struct {
	URL    string
	open   atomic.Bool
	mu     sync.Mutex
	events []event
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var e event
		if !r.open.Load() || json.NewDecoder(request.Body).Decode(&e) != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, e)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL + "/SECRET"
	return r
}

// await waits until the receiver has had exactly these events, besides any escalations.
func (r *receiver) await(t *testing.T, want ...string) (events []event) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		events = slices.DeleteFunc(slices.Clone(r.events), func(e event) bool { return e.Event == "escalation" })
		var got []string
		for _, e := range events {
			got = append(got, e.Event+" "+e.Target+e.Name)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the events are %q, want %q", got, want)
		}
		return nil
	})
	return events
}

func call(t *testing.T, site *weirtest.Site, method, path, token string) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, "http://"+site.HTTP+"/api/v1/"+path, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

const admin, reader = "admin-token-0123456789abcdef", "reader-token-0123456789abcdef"

// No ClickHouse runs here.
func TestAttackIsToldOnceAndApprovedAcrossAFailover(t *testing.T) {
	t.Parallel()
	hook, file := newReceiver(t), filepath.Join(t.TempDir(), "records")
	site := weirtest.NewSite(t, "kafka.brokers="+weirtest.Broker(t).Address, "worker.session_timeout=3s", "collect.allow=127.0.0.0/24",
		"detect.networks=203.0.113.0/24", "detect.quiet_time=8s", "detect.mitigation.mode=approve",
		"detect.webhooks=[{url: '"+hook.URL+"'}]", "detect.command=[tee, -a, '"+file+"']",
		"console.admins=[{name: ada, tokens: ["+admin+"]}]", "console.readers=[{name: bob, tokens: ["+reader+"]}]")
	site.Start("console")
	site.Start("collect")
	first := site.Start("detect")
	stops := []func(){site.Export("127.0.0.2", weirtest.Reflected("203.0.113.7", 64)), site.Export("127.0.0.3", weirtest.Reflected("203.0.113.7", 64))}
	weirtest.Eventually(t, func() error {
		if said := site.Try("status"); !strings.Contains(said.Stdout, "502 Bad Gateway") {
			return fmt.Errorf("the status does not name the webhook's failure: %v", said)
		} else if strings.Contains(said.Stdout+first.Log()+site.Run("config", "show"), "SECRET") {
			t.Fatal("the webhook's URL is shown")
		}
		return nil
	})

	// The start waits for the webhook across a kill. The command has had it already.
	second := site.Start("detect")
	first.Kill()
	hook.open.Store(true)
	rule := hook.await(t, "start 203.0.113.7")[0].Rules[0]
	if rule.State != "pending" || rule.Text != "udp from port 123 to 203.0.113.7, 234 bytes or more" {
		t.Errorf("the rule is %+v", rule)
	}
	has(t, call(t, site, "GET", "attacks?state=active", reader), "200 ", `"target":"203.0.113.7"`, `"mitigation":"pending"`)
	has(t, call(t, site, "POST", "attacks/approve?target="+rule.ID, reader), "403 ")
	has(t, call(t, site, "POST", "attacks/block?target=198.51.100.1", admin), "400 ", "not within the protected networks")
	has(t, call(t, site, "POST", "attacks/approve?reason=ticket+7&target="+rule.ID, admin), "200 ", `"state":"active"`, "No router has the rule")

	second.Stop()
	site.Start("detect")
	has(t, site.Run("attacks", "--format", "json"), `"kind":"udp_amplification"`, `"end":null`, `"mitigation":"active"`)
	site.Run("attacks", "unblock", "203.0.113.7")
	if again := site.Try("attacks", "unblock", "203.0.113.7"); again.Status != 1 || !strings.Contains(again.Stderr, "no rule") {
		t.Errorf("a second unblock gives %+v", again)
	}
	has(t, site.Run("attacks", "log", "--format", "csv"), "ada (console),approve,false,203.0.113.7", "ticket 7", "ada (console),block,true,198.51.100.1", ",unblock,false,")
	for _, stop := range stops {
		stop()
	}
	hook.await(t, "start 203.0.113.7", "end 203.0.113.7")
	weirtest.Eventually(t, func() error {
		if got, _ := os.ReadFile(file); strings.Count(string(got), `"event":"start"`) != 1 || strings.Count(string(got), `"event":"end"`) != 1 {
			return fmt.Errorf("the command got %s", got)
		}
		return nil
	})
}

func TestAlertFiresAndADroppingRuleIsKept(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t)
	hook.open.Store(true)
	site := weirtest.NewSite(t, "collect.allow=127.0.0.0/24", "worker.batch_interval=200ms", "detect.webhooks=[{url: '"+hook.URL+"', events: [alerts]}]",
		"detect.networks=203.0.113.0/24", "detect.rules=[{networks: [203.0.113.0/24], ignore: true}]", "detect.mitigation.mode=approve",
		"enrich.exporters=[{subnet: 127.0.0.2, name: edge1, interfaces: [{index: 1, name: et-1, speed: 2G}]}, "+
			"{subnet: 127.0.0.4/31, interfaces: [{index: 1, provider: east}, {index: 3, provider: west}]}]",
		"detect.alerts=[{name: full, by: [exporter_name, in_if_name], unit: in_percent, above: 90%, window: 10s}, "+
			"{name: halved, filter: 'in_if_provider in (east, west)', by: [in_if_provider], compare: previous, below: 60%, window: 10s}]")
	up := site.Start("up")
	// 500,000 frames of 468 + 38 bytes are 101% of 2 Gbit/s.
	stop := site.Export("127.0.0.2", weirtest.Reflected("203.0.113.7", 130))
	site.Export("127.0.0.2", func() []schemas.Flow { return weirtest.Reflected("203.0.113.8", 64)()[:1] })
	from := func(router string, link uint32, flows int) (stop func()) {
		return site.Export(router, func() []schemas.Flow {
			list := weirtest.Reflected("203.0.113.9", 64)()[:flows]
			for i := range list {
				list[i].InIf = link
			}
			return list
		})
	}
	from("127.0.0.4", 1, 1)
	from("127.0.0.4", 3, 1)
	stopRouter, stopMostOfWest := from("127.0.0.5", 1, 9), from("127.0.0.4", 3, 9)
	has(t, hook.await(t, "firing full")[0].Text, "edge1 et-1 is", "above 90.0%")
	has(t, site.Run("alerts"), "full", "firing")
	up.AwaitMetric(1, "weir_alerts_firing")

	site.Run("attacks", "block", "203.0.113.7", "--proto", "udp", "--src-port", "123", "--min-size", "200", "--for", "10s")
	site.Run("attacks", "block", "203.0.113.8", "--proto", "tcp", "--for", "10s")
	site.Run("attacks", "block", "203.0.113.8", "--proto", "gre")
	up.AwaitMetric(1, "weir_mitigation_actions_total", `action="expire"`)
	has(t, site.Run("attacks", "rules", "--format", "json"), `"target":"203.0.113.7","state":"active"`)
	has(t, site.Run("attacks", "rules", "--all", "--format", "json"), `"target":"203.0.113.8","state":"expired"`)
	weirtest.Eventually(t, func() error {
		rules := site.Run("attacks", "rules", "--format", "json")
		if !strings.Contains(rules, `or more","covers":null,"normal_share":1,`) || !strings.Contains(rules, `"gre to 203.0.113.8","covers":null,"normal_share":0,`) {
			return fmt.Errorf("the UDP rule should match all normal traffic and the GRE rule none:\n%s", rules)
		}
		return nil
	})
	stop()
	hook.await(t, "firing full", "resolved full")

	// East falls as far as west, but only because a router has gone silent.
	stopRouter()
	stopMostOfWest()
	has(t, hook.await(t, "firing full", "resolved full", "firing halved")[2].Text, "halved: west is")
	up.AwaitMetric(2, "weir_mitigation_actions_total", `action="expire"`)
	hook.await(t, "firing full", "resolved full", "firing halved")
}
