//go:build suite

package deploy

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

func TestAlertRules(t *testing.T) {
	run(t, exec.Command("promtool", "check", "config", path("deploy/prometheus/prometheus.yaml")))
	run(t, exec.Command("promtool", "test", "rules", path("deploy/prometheus/alerts_test.yaml")))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "deploy/prometheus/alerts.yaml"), -1) {
		for _, file := range []string{"docs/reference/operations.md", "deploy/prometheus/alerts_test.yaml"} {
			if !strings.Contains(read(t, file), alert[1]) {
				t.Errorf("%s lacks %s", file, alert[1])
			}
		}
	}
}

// query is one line of a dashboard's panel.
type query struct{ Expr, LegendFormat string }

func dashboardQueries(t *testing.T) (queries []query) {
	var dashboard struct{ Panels []struct{ Targets []query } }
	text := strings.ReplaceAll(read(t, "deploy/grafana/weir.json"), "$__rate_interval", "5m")
	must(t, json.Unmarshal([]byte(text), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

// TestMonitoring has Prometheus scrape a running Weir. Each metric of the alerts
// must exist, and each of the dashboard's queries must give the labels of its legend.
func TestMonitoring(t *testing.T) {
	t.Parallel()
	mesh := weirtest.FreeAddress(t)
	site := weirtest.NewSite(t, "site=ams", "overlay.listen="+mesh, "relay.export=weir.flows", "enrich.rpki.servers="+weirtest.FreeAddress(t))
	site.Start("up")
	weirtest.NewSite(t, "site=core", "overlay.peers="+mesh, "relay.import=weir.flows").Start("up", "--stages", "relay")
	weirtest.Send(t, weirtest.Dial(t, "tcp", "127.0.0.1", site.BMP), routegen.AppendInitiation(nil, "edge1"))
	flows := flowgen.NewMix(1, []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.51.100.0/24")}).Flows(time.Now(), 5)
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), flows)...)

	address := weirtest.FreeAddress(t)
	config := strings.NewReplacer("127.0.0.1:8080", site.HTTP, "15s", "500ms", "alerts.yaml", path("deploy/prometheus/alerts.yaml")).
		Replace(read(t, "deploy/prometheus/prometheus.yaml"))
	prometheus := weirtest.Launch(t, exec.Command("prometheus",
		"--config.file", write(t, "prometheus.yaml", config), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address))
	prometheus.HTTP = address

	queries := dashboardQueries(t)
	for _, name := range regexp.MustCompile(`\bweir_[a-z_]+`).FindAllString(read(t, "deploy/prometheus/alerts.yaml"), -1) {
		queries = append(queries, query{Expr: name})
	}
	for _, q := range queries {
		// Panels of losses hide what is 0, and nothing is lost here.
		q.Expr = strings.TrimSuffix(q.Expr, " > 0")
		weirtest.Eventually(t, func() error { return q.check(prometheus) })
	}
}

func (q query) check(prometheus *weirtest.Process) error {
	page, err := prometheus.Get("/api/v1/query?query=" + url.QueryEscape(q.Expr))
	if err != nil {
		return err
	}
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if err := json.Unmarshal([]byte(page), &answer); err != nil || len(answer.Data.Result) == 0 {
		return fmt.Errorf("%s gives no series: %s", q.Expr, page)
	}
	for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(q.LegendFormat, -1) {
		if answer.Data.Result[0].Metric[label[1]] == "" {
			return fmt.Errorf("%s gives no label %s", q.Expr, label[1])
		}
	}
	return nil
}
