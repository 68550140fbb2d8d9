package migrate

import (
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
)

// The old collector repeats all that it gets to Weir, as it may have done before.
func TestForward(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has all of 127.0.0.0/8")
	}
	old, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0")))
	if err != nil {
		t.Fatal(err)
	}
	defer old.Close()
	dead := weirtest.FreeAddress(t)
	site := weirtest.NewSite(t, "kafka.brokers="+weirtest.Broker(t).Address)
	if r := site.Try("collect", "--set", "collect.forward="+site.Flows); r.Status == 0 || !strings.Contains(r.Stderr, "own address") {
		t.Errorf("forwarding to itself gives %+v", r)
	}
	collector := site.Start("collect", "--set", fmt.Sprintf("collect.forward=[%q, %q]", dead, old.LocalAddr()))

	const each = 20
	buffer := make([]byte, 1<<16)
	for _, router := range []string{"127.0.0.2", "127.0.0.3"} {
		conn := weirtest.Dial(t, "udp", router, site.Flows)
		for i := range each {
			sent := fmt.Sprint(router, " ", i, strings.Repeat(".", 3000*i))
			weirtest.Send(t, conn, []byte(sent))
			_ = old.SetReadDeadline(time.Now().Add(weirtest.Timeout))
			n, from, err := old.ReadFromUDPAddrPort(buffer)
			if err != nil || string(buffer[:n]) != sent || from.Addr().String() != router {
				t.Fatalf("datagram %d of %s came from %v with %d of %d bytes: %v", i, router, from, n, len(sent), err)
			}
			if _, err := old.WriteToUDPAddrPort(buffer[:n], netip.MustParseAddrPort(site.Flows)); err != nil {
				t.Fatal(err)
			}
		}
	}
	collector.AwaitMetric(2*each, "weir_dropped_total", `reason="forward_loop"`)
	collector.AwaitMetric(2*each, "weir_collect_forwarded_total", fmt.Sprintf("target=%q", old.LocalAddr()))
	weirtest.Eventually(t, func() error {
		// A refusal shows with the router's next datagram, and a busy kernel may merge two.
		if failed := collector.Metric("weir_dropped_total", `reason="forward_failed"`); failed < each || failed > 2*(each-1) {
			return fmt.Errorf("%v copies are counted as refused", failed)
		}
		if said := site.Try("status", "problems").Stdout; !strings.Contains(said, "forward "+dead) || !strings.Contains(said, "connection refused") {
			return fmt.Errorf("the status is %s", said)
		}
		return nil
	})
}
