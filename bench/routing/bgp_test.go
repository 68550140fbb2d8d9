package routing

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
)

// holdTime is the shortest that BGP allows.
const holdTime = 3 * time.Second

// overBGP returns an OPEN, a KEEPALIVE and the UPDATEs within a BMP stream.
func overBGP(b *testing.B, stream []byte) []byte {
	const headers = 6 + 42 // BMP's common and per-peer ones
	open, err := bgp.NewBGPOpenMessage(64496, uint16(holdTime.Seconds()), netip.MustParseAddr("192.0.2.1"), []bgp.OptionParameterInterface{
		bgp.NewOptionParameterCapability([]bgp.ParameterCapabilityInterface{
			bgp.NewCapMultiProtocol(bgp.RF_IPv4_UC), bgp.NewCapMultiProtocol(bgp.RF_IPv6_UC), bgp.NewCapFourOctetASNumber(64496),
		}),
	})
	isp.Must(b, err)
	out, err := open.Serialize()
	isp.Must(b, err)
	out = append(out, bgpwire.Keepalive()...)
	for n, _ := ingest.SplitBMP(stream); n > 0; n, _ = ingest.SplitBMP(stream) {
		if stream[5] == 0 {
			out = append(out, stream[headers:n]...)
		}
		stream = stream[n:]
	}
	return out
}

// BenchmarkPlainBGP sends one full table to a real `weir up`, in turns over BMP
// and BGP. The first turn only fills the prefix index that all routers share.
func BenchmarkPlainBGP(b *testing.B) {
	table, listen := isp.Table(b), weirtest.FreeAddress(b)
	bmpStream := isp.Streams(table)[0]
	bgpStream := overBGP(b, bmpStream)
	site := weirtest.NewSite(b, "worker.batch_interval=1s", "collect.bgp_listen="+listen, "collect.bgp_peers=[{subnet: 127.0.0.0/8}]")
	up := site.Start("up")

	var peers sync.WaitGroup
	var longestSilence atomic.Int64
	ctx, stop := context.WithCancel(b.Context())
	defer peers.Wait()
	defer stop()
	keepUp := func(conn net.Conn) {
		context.AfterFunc(ctx, func() { conn.Close() })
		peers.Go(func() {
			for last := time.Now(); ctx.Err() == nil; last = time.Now() {
				if _, err := conn.Read(make([]byte, 4096)); err != nil {
					return
				}
				longestSilence.Store(max(longestSilence.Load(), int64(time.Since(last))))
			}
		})
	}

	took := map[string]time.Duration{}
	for i, protocol := range []string{"warm-up", "BMP", "BGP", "BGP", "BMP"} {
		address, stream := site.BMP, bmpStream
		if protocol == "BGP" {
			address, stream = listen, bgpStream
		}
		conn, began := weirtest.Dial(b, "tcp", fmt.Sprint("127.0.9.", i+1), address), time.Now()
		if protocol == "BGP" {
			keepUp(conn)
		}
		weirtest.Send(b, conn, stream)
		if protocol == "BGP" {
			peers.Go(func() {
				for retry.Sleep(ctx, holdTime/3) {
					_, _ = conn.Write(bgpwire.Keepalive()) // the count of sessions tells of a failure
				}
			})
		}
		up.AwaitMetric(float64((i+1)*len(table.Prefixes)), "weir_rib_routes")
		took[protocol] += time.Since(began) / 2
		up.AwaitMetric(float64((i+1)*(len(table.Prefixes)+1)), "weir_route_changes_stored_total") // with each Peer Up
	}
	silence := time.Duration(longestSilence.Load())
	if sessions := up.Metric("weir_collect_bgp_sessions"); sessions != 2 || silence >= holdTime {
		b.Errorf("a hold timer expired: %v of 2 sessions are up, and Weir was silent for %v", sessions, silence)
	}
	result.AtMost(b, "routing: time to load a full table, plain BGP to BMP", took["BGP"].Seconds()/took["BMP"].Seconds(), 1.5,
		"%d routes in the RIB after %.2f s and %.2f s; at a hold time of %v, Weir's keepalives were at most %.2f s apart",
		len(table.Prefixes), took["BGP"].Seconds(), took["BMP"].Seconds(), holdTime, silence.Seconds())
}
