package weirtest

import (
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/schemas"
)

// Export has a router report some flows five times a second, until the result is called.
func (s *Site) Export(router string, flows func() []schemas.Flow) (stop func()) {
	conn, encoder, done := Dial(s.tb, "udp", router, s.Flows), flowgen.NewEncoder(schemas.IPFIX), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case now := <-ticks:
				list := flows()
				for i := range list {
					list[i].FlowStart, list[i].FlowEnd = schemas.At(now.Add(-200*time.Millisecond)), schemas.At(now)
				}
				for _, datagram := range encoder.Encode(now, list) {
					_, _ = conn.Write(datagram) // the collector may be restarting
				}
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); running.Wait() })
	s.tb.Cleanup(stop)
	return stop
}

// Reflected gives Export half a million NTP answers a second, from anywhere, with a forwarding status.
func Reflected(to string, status uint8) func() []schemas.Flow {
	return func() (flows []schemas.Flow) {
		for range 20 {
			flows = append(flows, schemas.Flow{
				SrcAddr: netip.AddrFrom4([4]byte{byte(11 + rand.N(100)), byte(rand.N(256)), 1, 1}), DstAddr: netip.MustParseAddr(to), Proto: 17,
				SrcPort: 123, DstPort: uint16(1024 + rand.N(60000)), Packets: 5000, Bytes: 5000 * 468, InIf: 1, OutIf: 2, ForwardingStatus: status,
			})
		}
		return flows
	}
}
