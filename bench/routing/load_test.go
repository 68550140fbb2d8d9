package routing

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/schemas"
)

const (
	// backgroundRate is the flows a second that arrive while the tables do.
	backgroundRate = 10_000
	// window is how many datagrams may be on their way to Kafka. It keeps the
	// senders from outrunning the collector, since UDP would not tell them.
	window = 1500
	// sendBuffer is as small as a router's, so that the kernel hides no stall.
	sendBuffer = 64 << 10
)

// exporters sends IPFIX from each router's address in turn.
type exporters struct {
	conns     []net.Conn
	datagrams [][]byte
	flows     []int // in each datagram
	next      int
	sent      struct{ datagrams, flows int }
}

func newExporters(b *testing.B, address string, table *routegen.Table) *exporters {
	e := &exporters{}
	encoder, now := flowgen.NewEncoder(schemas.IPFIX), time.Now()
	templates := encoder.Templates(now)
	for i := range routers {
		dialer := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(netip.AddrPortFrom(routerAddr(i), 0))}
		conn, err := dialer.DialContext(b.Context(), "udp", address)
		must(b, err)
		b.Cleanup(func() { conn.Close() })
		e.conns = append(e.conns, conn)
		for _, template := range templates {
			_, err := conn.Write(template)
			must(b, err)
			e.sent.datagrams++
		}
	}
	// Grouping by family fills the datagrams, as a router's flow cache does.
	for flows := range slices.Chunk(flowgen.NewMix(1, table.Prefixes).Flows(now, 1_000_000), 1000) {
		slices.SortStableFunc(flows, func(a, b schemas.Flow) int { return a.DstAddr.BitLen() - b.DstAddr.BitLen() })
		datagrams := encoder.Encode(now, flows)
		e.datagrams = append(e.datagrams, datagrams...)
		e.flows = append(append(e.flows, make([]int, len(datagrams)-1)...), len(flows))
	}
	return e
}

// send sends the next thousand flows.
func (e *exporters) send() error {
	conn := e.conns[e.sent.flows/1000%routers]
	for flows := 0; flows == 0; e.next = (e.next + 1) % len(e.datagrams) {
		if _, err := conn.Write(e.datagrams[e.next]); err != nil {
			return err
		}
		flows = e.flows[e.next]
		e.sent.datagrams++
		e.sent.flows += flows
	}
	return nil
}

// sendTable returns the longest that one write took. The session stays open.
func sendTable(b *testing.B, address string, router int, stream []byte) (longest time.Duration) {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(routerAddr(router), 0))}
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
	table := fullTable(b)
	all := streams(table)
	site := weirtest.NewSite(b, "worker.batch_interval=1s")
	up := site.Start("up")
	e := newExporters(b, site.Flows, table)

	ctx, stopFlows := context.WithCancel(b.Context())
	defer stopFlows()
	var background, tables sync.WaitGroup
	background.Go(func() {
		for tick := time.Tick(time.Second * 1000 / backgroundRate); ctx.Err() == nil; <-tick {
			if err := e.send(); err != nil {
				b.Error(err)
				return
			}
		}
	})
	began, routes := time.Now(), float64(routers*len(table.Prefixes))
	var longest [routers]time.Duration
	for i := range routers {
		tables.Go(func() { longest[i] = sendTable(b, site.BMP, i, all[i]) })
	}
	tables.Wait()
	sent := time.Since(began)
	up.AwaitMetric(routes, "weir_rib_routes")
	loaded := time.Since(began)
	stopFlows()
	background.Wait()
	up.AwaitMetric(routes+routers, "weir_route_changes_stored_total") // with each Peer Up
	stored := time.Since(began)
	site.Await("SELECT count() FROM flows", strconv.Itoa(e.sent.flows))

	weirCPU, engineCPU := spentCPU(b, site, up)
	blocked := slices.Max(longest[:])
	result.AtMost(b, "routing: longest BMP write, in seconds, of four full tables at once", blocked.Seconds(), 1,
		"%.0f routes sent in %.1f s, in the RIB after %.1f s and in weir.routes after %.1f s, beside %d flows, none lost; CPU %.1f s in weir, %.1f s in ClickHouse",
		routes, sent.Seconds(), loaded.Seconds(), stored.Seconds(), e.sent.flows, weirCPU, engineCPU)
	resets := routers - up.Metric("weir_collect_bmp_sessions")
	if resets != 0 {
		b.Errorf("%v BMP sessions were reset", resets)
	}
	measureFlows(b, site, up, e)
}

func measureFlows(b *testing.B, site *weirtest.Site, up *weirtest.Process, e *exporters) {
	measuredFlows := 2_000_000
	if testing.Short() {
		measuredFlows /= 10
	}
	weirCPU, engineCPU := spentCPU(b, site, up)
	before, began := e.sent.flows, time.Now()
	var inKafka float64
	for e.sent.flows < before+measuredFlows {
		for float64(e.sent.datagrams) > inKafka+window {
			if inKafka = up.Metric("weir_collect_stored_records_total", `topic="weir.flows"`); time.Since(began) > weirtest.Patience {
				b.Fatalf("%v of %d datagrams reached Kafka", inKafka, e.sent.datagrams)
			}
			time.Sleep(time.Millisecond)
		}
		must(b, e.send())
	}
	up.AwaitMetric(float64(e.sent.flows), "weir_worker_stored_flows_total")
	took := time.Since(began)
	weirAfter, engineAfter := spentCPU(b, site, up)
	perFlow := 1e6 / float64(measuredFlows)
	site.Await(fmt.Sprintf("SELECT count(), countIf(route_source = 'router') >= %d FROM flows", measuredFlows), fmt.Sprint(e.sent.flows, "\t1"))
	result.Report(b, "end to end: flows a second, UDP to ClickHouse, with four full tables loaded", float64(measuredFlows)/took.Seconds(),
		"%d IPFIX flows in %.1f s, each with its route; CPU a flow: %.1f µs in weir with its Kafka, %.1f µs in ClickHouse",
		measuredFlows, took.Seconds(), (weirAfter-weirCPU)*perFlow, (engineAfter-engineCPU)*perFlow)
}

// spentCPU returns the processor seconds of weir and of its ClickHouse so far.
func spentCPU(b *testing.B, site *weirtest.Site, up *weirtest.Process) (weir, engine float64) {
	engine, err := strconv.ParseFloat(site.Query(
		"SELECT sum(value) / 1e6 FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')"), 64)
	must(b, err)
	return up.Metric("process_cpu_seconds_total"), engine
}
