package routing

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

const (
	// backgroundRate is the flows a second that arrive while the tables do.
	backgroundRate = 10_000
	// sendBuffer is as small as a router's, so that the kernel hides no stall.
	sendBuffer = 64 << 10
)

// sendTable returns the longest that one write took. The session stays open.
func sendTable(b *testing.B, address string, router int, stream []byte) (longest time.Duration) {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(isp.Router(router).Addr(), 0))}
	conn, err := dialer.DialContext(b.Context(), "tcp", address)
	if tcp, ok := conn.(*net.TCPConn); ok {
		b.Cleanup(func() { conn.Close() })
		err = tcp.SetWriteBuffer(sendBuffer)
	}
	for ; err == nil && len(stream) > 0; stream = stream[min(len(stream), sendBuffer):] {
		began := time.Now()
		_, err = conn.Write(stream[:min(len(stream), sendBuffer)])
		longest = max(longest, time.Since(began))
	}
	if err != nil {
		b.Errorf("router %d: %v", router, err)
	}
	return longest
}

// BenchmarkUp drives a real `weir up`, on its embedded engines.
func BenchmarkUp(b *testing.B) {
	table := isp.Table(b)
	all := isp.Streams(table)
	site := weirtest.NewSite(b, "worker.batch_interval=1s")
	up := site.Start("up")
	e := isp.NewSender(b, site.Flows, isp.Routers, isp.Datagrams(table.Prefixes, 200_000))

	ctx, stopFlows := context.WithCancel(b.Context())
	defer stopFlows()
	var background, tables sync.WaitGroup
	background.Go(func() {
		for tick := time.Tick(time.Second * 1000 / backgroundRate); ctx.Err() == nil; <-tick {
			if err := e.Send(1000); err != nil {
				b.Error(err)
				return
			}
		}
	})
	began, routes := time.Now(), float64(isp.Routers*len(table.Prefixes))
	var longest [isp.Routers]time.Duration
	for i := range isp.Routers {
		tables.Go(func() { longest[i] = sendTable(b, site.BMP, i, all[i]) })
	}
	tables.Wait()
	sent := time.Since(began)
	up.AwaitMetric(routes, "weir_rib_routes")
	loaded := time.Since(began)
	stopFlows()
	background.Wait()
	up.AwaitMetric(routes+isp.Routers, "weir_route_changes_stored_total") // with each Peer Up
	stored := time.Since(began)
	site.Await("SELECT count() FROM flows", strconv.Itoa(e.Sent.Flows))

	weirCPU, engineCPU := spentCPU(b, up)
	blocked := slices.Max(longest[:])
	result.AtMost(b, "routing: longest BMP write, in seconds, of four full tables at once", blocked.Seconds(), 1,
		"%.0f routes sent in %.1f s, in the RIB after %.1f s and in weir.routes after %.1f s, beside %d flows, none lost; CPU %.1f s in weir, %.1f s in ClickHouse",
		routes, sent.Seconds(), loaded.Seconds(), stored.Seconds(), e.Sent.Flows, weirCPU, engineCPU)
	resets := isp.Routers - up.Metric("weir_collect_bmp_sessions")
	if resets != 0 {
		b.Errorf("%v BMP sessions were reset", resets)
	}
}

// spentCPU returns the processor seconds of weir and of its ClickHouse so far.
func spentCPU(b *testing.B, up *weirtest.Process) (weir, engine float64) {
	weir = up.Metric("process_cpu_seconds_total")
	return weir, result.TreeCPU(b, up.PID()) - weir
}
