package manual

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// The guide's network has one router. The customer acme, on port 3, exchanges
// traffic with Google over Cogent, on port 1, and a little over Lumen, on port 2.
const router = "127.0.0.1" // for the guide's 192.0.2.1

var (
	acme, google, quad9 = netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("8.8.8.8"), netip.MustParseAddr("9.9.9.9")
	cogent              = schemas.Peer{Addr: netip.MustParseAddr("198.18.0.1"), AS: 174, BGPID: netip.MustParseAddr("198.18.0.1")}
	lumen               = schemas.Peer{Addr: netip.MustParseAddr("198.18.0.2"), AS: 3356, BGPID: netip.MustParseAddr("198.18.0.2")}
)

func flowsAt(now time.Time) []schemas.Flow {
	flows := []schemas.Flow{
		{InIf: 3, OutIf: 1, SrcAddr: acme, DstAddr: google, NextHop: cogent.Addr},
		{InIf: 1, OutIf: 3, SrcAddr: google, DstAddr: acme},
		{InIf: 3, OutIf: 2, SrcAddr: acme, DstAddr: quad9, NextHop: lumen.Addr},
		{InIf: 3, OutIf: 1, SrcAddr: netip.MustParseAddr("10.0.0.1"), DstAddr: google, NextHop: cogent.Addr}, // forged
	}
	for i := range flows {
		f := &flows[i]
		f.Proto, f.TCPFlags, f.DstPort, f.Bytes, f.Packets, f.FlowStart, f.FlowEnd = 6, 0x10, 443, 1500, 1, schemas.At(now), schemas.At(now)
	}
	return flows
}

// sendFlows plays an exporter that gives no sampling rate, until the test ends.
func sendFlows(t *testing.T, from, to string) {
	conn, encoder := weirtest.Dial(t, "udp", from, to), flowgen.NewEncoder(schemas.IPFIX)
	var sending sync.WaitGroup
	t.Cleanup(sending.Wait)
	sending.Go(func() {
		for tick := time.Tick(250 * time.Millisecond); t.Context().Err() == nil; <-tick {
			now := time.Now()
			for _, datagram := range append(encoder.Templates(now), encoder.Encode(now, flowsAt(now))...) {
				_, _ = conn.Write(datagram) // refused while Weir restarts
			}
		}
	})
}

// sendRoutes gives each destination a route over both providers. The one that the flows use has the shorter path.
func sendRoutes(t *testing.T, to string) {
	self, table := netip.MustParseAddr(router), routegen.AppendInitiation(nil, "edge1")
	for _, peer := range []schemas.Peer{cogent, lumen} {
		update := schemas.RouteUpdate{Action: schemas.PeerUp, Peer: peer, RIB: schemas.AdjInPost, LocalAddr: self, LocalAS: 64500, LocalBGPID: self}
		table = routegen.AppendBMP(table, &update)
		update = schemas.RouteUpdate{Action: schemas.Announce, Peer: peer, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast, NextHop: peer.Addr}
		for addr, origin := range map[netip.Addr]uint32{google: 15169, quad9: 19281} {
			path := []uint32{peer.AS, origin}
			if (addr == google) != (peer == cogent) {
				path = append(path, origin)
			}
			update.Routes, update.Attributes = []schemas.NLRI{{Prefix: must(addr.Prefix(24))}}, &schemas.Attributes{ASPath: path}
			table = routegen.AppendBMP(table, &update)
		}
		table = routegen.AppendBMP(table, &schemas.RouteUpdate{Action: schemas.EndOfRIB, Peer: peer, RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast})
	}
	weirtest.Send(t, weirtest.Dial(t, "tcp", router, to), table)
}

// sendNATEvent gives acme's ports from 40000 to a subscriber.
func sendNATEvent(t *testing.T, to string, at time.Time) {
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.3", to), flowgen.NewEncoder(schemas.IPFIX).EncodeNAT(time.Now(), []schemas.NATEvent{{
		EventTime: schemas.At(at), Action: schemas.NATAllocate, Kind: schemas.NATPortBlock,
		InsideAddr: netip.MustParseAddr("100.64.9.9"), OutsideAddr: acme, PortStart: 40000, PortEnd: 40511, PortStep: 1,
	}})...)
}

// nfdumpHistory returns an hour from each start, as nfdump prints it. At the
// guide's sampling rate of 1,000, acme sends 2 Gbit/s and receives half of that.
func nfdumpHistory(starts ...time.Time) string {
	const (
		layout = "2006-01-02T15:04:05.000"
		flow   = `{"first":%q,"last":%q,"ip4_router":%q,"proto":6,"tcp_flags":"...A....","input_snmp":%d,"output_snmp":%d,` +
			`"src4_addr":%q,"dst4_addr":%q,"ip4_next_hop":%q,"in_packets":10000,"in_bytes":%d}` + "\n"
	)
	var text strings.Builder
	for _, start := range starts {
		for minute := range 60 {
			from := start.UTC().Add(time.Duration(minute) * time.Minute)
			first, last := from.Format(layout), from.Add(time.Minute).Format(layout)
			fmt.Fprintf(&text, flow, first, last, router, 3, 1, acme, google, cogent.Addr, 15_000_000)
			fmt.Fprintf(&text, flow, first, last, router, 1, 3, google, acme, acme, 7_500_000)
		}
	}
	return text.String()
}

func saveIPFIXFile(t *testing.T, at time.Time) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(slices.Concat(flowgen.NewEncoder(schemas.IPFIX).Encode(at, flowsAt(at))...))
	if err := errors.Join(err, w.Close(), os.Mkdir("edge1", 0o700)); err != nil {
		t.Fatal(err)
	}
	save(t, "edge1/one.ipfix.gz", zipped.String())
}
