// Package up tests the main job through the real binary: flows and BMP in,
// enriched rows out.
package up

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const router = "127.0.0.1"

// announce opens a BMP session with one route, and returns once Kafka has it.
func announce(t *testing.T, site *weirtest.Site, collector *weirtest.Process) {
	weirtest.Send(t, weirtest.OpenBMP(t, router, site.BMP), weirtest.Announcement(64511))
	collector.AwaitMetric(3, "weir_collect_bmp_messages_total")
	collector.AwaitMetric(0, "weir_collect_buffer_used_ratio")
}

// flows returns n flows of 1000 bytes to the announced prefix, sampled 1 in 10.
func flows(n int) []schemas.Flow {
	all := make([]schemas.Flow, n)
	for i := range all {
		all[i] = schemas.Flow{
			Bytes: 1000, Packets: 1, SamplingRate: 10, Proto: 6, SrcPort: uint16(1024 + i), DstPort: 443,
			SrcAddr: netip.MustParseAddr("198.51.100.7"), DstAddr: netip.MustParseAddr("203.0.113.9"),
		}
	}
	return all
}

func encode(kind schemas.FlowType, n int) [][]byte {
	return flowgen.NewEncoder(kind).Encode(time.Now(), flows(n))
}
