//go:build suite

// Package restart shows that a killed worker gets its routes back from Kafka,
// with gobgpd as the router.
package restart

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const routerConfig = `
[global.config]
as = 64496
router-id = "192.0.2.1"
port = -1

[[bmp-servers]]
[bmp-servers.config]
address = "127.0.0.1"
port = %s
route-monitoring-policy = "local-rib"
sys-name = "edge-1"
`

// startRouter runs gobgpd, and returns a function that changes its table.
func startRouter(t *testing.T, station string) (rib func(args ...string)) {
	_, stationPort, _ := net.SplitHostPort(station)
	api := weirtest.FreeAddress(t)
	_, apiPort, _ := net.SplitHostPort(api)
	file := filepath.Join(t.TempDir(), "gobgpd.toml")
	if err := os.WriteFile(file, fmt.Appendf(nil, routerConfig, stationPort), 0o600); err != nil {
		t.Fatal(err)
	}
	weirtest.Launch(t, exec.CommandContext(t.Context(), "gobgpd", "-f", file, "--api-hosts", api, "--pprof-disable"))
	return func(args ...string) {
		weirtest.Eventually(t, func() error {
			cmd := exec.CommandContext(t.Context(), "gobgp", append([]string{"-u", "127.0.0.1", "-p", apiPort, "global", "rib"}, args...)...)
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("gobgp: %w: %s", err, out)
			}
			return nil
		})
	}
}

// wantPath sends one flow, known by its byte count, and waits for its row.
func wantPath(t *testing.T, site *weirtest.Site, id uint64, to, want string) {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "udp", site.Flows)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	flow := schemas.Flow{SrcAddr: netip.MustParseAddr("10.0.0.1"), DstAddr: netip.MustParseAddr(to), Bytes: id, Packets: 1}
	for _, datagram := range flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), []schemas.Flow{flow}) {
		if _, err := conn.Write(datagram); err != nil {
			t.Fatal(err)
		}
	}
	from := fmt.Sprint(" FROM flows WHERE bytes = ", id)
	site.Await("SELECT count()"+from, "1")
	if got := site.Query("SELECT arrayStringConcat(dst_as_path, ' ')" + from); got != want {
		t.Errorf("flow %d has the path %q, want %q", id, got, want)
	}
}

func TestWorkerRestoresItsRoutesAfterAKill(t *testing.T) {
	site := weirtest.NewSite(t, "rib.checkpoint_interval=2s", "worker.session_timeout=3s")
	site.Start("engine", "kafka")
	site.Start("engine", "clickhouse")
	collector, worker := site.Start("collect"), site.Start("enrich")
	rib := startRouter(t, site.BMP)
	collector.AwaitMetric(1, "weir_collect_bmp_sessions")

	rib("add", "203.0.113.0/24", "aspath", "64500 64501", "nexthop", "198.51.100.1")
	worker.AwaitMetric(1, "weir_rib_routes")
	wantPath(t, site, 1, "203.0.113.9", "64500 64501")
	saved := worker.Metric("weir_rib_checkpoints_total")
	weirtest.Eventually(t, func() error {
		if worker.Metric("weir_rib_checkpoints_total") == saved {
			return fmt.Errorf("no checkpoint after the first %v", saved)
		}
		return nil
	})

	worker.Kill()
	rib("add", "198.18.0.0/15", "aspath", "64500 64502", "nexthop", "198.51.100.1")
	worker = site.Start("enrich")
	wantPath(t, site, 2, "203.0.113.9", "64500 64501") // from the checkpoint
	wantPath(t, site, 3, "198.18.0.9", "64500 64502")  // from the log after it

	before := time.Now().UTC().Format(time.RFC3339Nano)
	rib("del", "203.0.113.0/24")
	worker.AwaitMetric(1, "weir_rib_routes")
	wantPath(t, site, 4, "203.0.113.9", "")
	site.Await("SELECT action, prefix FROM routes WHERE prefix != '' ORDER BY time",
		"announce\t203.0.113.0/24\nannounce\t198.18.0.0/15\nwithdraw\t203.0.113.0/24")
	if got := site.Query("SELECT uniqExact(opened), countIf(event = 'closed') FROM bmp_sessions"); got != "1\t0" {
		t.Errorf("the BMP sessions opened and closed are %q, want 1 and 0", got)
	}
	checkRouteCommand(t, site, before)
}

func checkRouteCommand(t *testing.T, site *weirtest.Site, beforeWithdrawal string) {
	var route struct {
		Chosen bool
		Name   string `json:"router_name"`
		Origin uint32 `json:"origin_as"`
	}
	out := site.Run("route", "203.0.113.9", "--at", beforeWithdrawal, "--exporter", "127.0.0.1", "--format", "json")
	if err := json.Unmarshal([]byte(out), &route); err != nil || !route.Chosen || route.Name != "edge-1" || route.Origin != 64501 {
		t.Errorf("before the withdrawal: %s (%v)", out, err)
	}
	if r := site.Try("route", "203.0.113.9"); r.Status != 0 || r.Stdout != "" || !strings.Contains(r.Stderr, "No route") {
		t.Errorf("after the withdrawal: %+v", r)
	}
	if r := site.Try("route", "example.net"); r.Status != 2 {
		t.Errorf("for a name: %+v", r)
	}
}
