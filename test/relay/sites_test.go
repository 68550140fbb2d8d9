package relay

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const router = "127.0.0.1"

// sendFlow sends one flow, which its port tells apart.
func sendFlow(t *testing.T, site *weirtest.Site, port uint16) {
	flow := schemas.Flow{Bytes: 1000, Packets: 1, Proto: 6, DstPort: port, SrcAddr: netip.MustParseAddr("198.51.100.7"), DstAddr: netip.MustParseAddr("203.0.113.9")}
	weirtest.Send(t, weirtest.Dial(t, "udp", router, site.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), []schemas.Flow{flow})...)
}

func contains(t *testing.T, text func() string, want string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if got := text(); !strings.Contains(got, want) {
			return fmt.Errorf("no %q in:\n%.2000s", want, got)
		}
		return nil
	})
}

func TestEdgeRelaysToCore(t *testing.T) {
	t.Parallel()
	const topics = "weir.flows,weir.bmp"
	address := weirtest.FreeAddress(t)
	core := weirtest.NewSite(t, "site=core", "overlay.listen="+address, "relay.import="+topics)
	edge := weirtest.NewSite(t, "site=ams", "overlay.peers="+address, "relay.export="+topics, "relay.stores=networks", "relay.store_writers=core")

	// The edge collects before the core exists.
	collector := edge.Start("up", "--stages", "collect,relay")
	weirtest.Send(t, weirtest.OpenBMP(t, router, edge.BMP), weirtest.Announcement(64511))
	collector.AwaitMetric(3, "weir_collect_bmp_messages_total")
	sendFlow(t, edge, 1)
	up := core.Start("up")
	core.Await("SELECT site, dst_prefix, dst_as, route_source FROM flows", "ams\t203.0.113.0/24\t64511\trouter")
	core.Await("SELECT site, prefix FROM routes WHERE action = 'announce'", "ams\t203.0.113.0/24")
	if _, err := os.Stat(filepath.Join(edge.DataDir, "clickhouse")); err == nil {
		t.Error("the edge started ClickHouse")
	}
	if up.Metric("weir_overlay_processing_seconds_count") == 0 || up.Metric("weir_relay_imported_records_total", `topic="weir.flows"`, `site="ams"`) == 0 {
		t.Error("the metrics show no relaying")
	}

	// The store's master is at the edge. Its networks outlast it, and a restart of the core.
	core.Run("store", "put", "networks", "203.0.113.77/24", "name=customer,role=hosting")
	port := uint16(1)
	contains(t, func() string {
		port++
		sendFlow(t, edge, port)
		return core.Query("SELECT DISTINCT dst_net_name FROM flows")
	}, "customer")
	collector.Stop()
	up.Stop()
	core.Start("up")
	sendFlow(t, core, 0)
	core.Await("SELECT site, dst_net_name, dst_net_role FROM flows WHERE dst_port = 0", "core\tcustomer\thosting")

	edge.Start("up", "--stages", "collect,relay")
	core.Await("SELECT count(), uniqExact(dst_port) FROM flows WHERE site = 'ams'", fmt.Sprintf("%d\t%d", port, port))
}
