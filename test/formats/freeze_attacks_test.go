package formats

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// The hosts of detect.networks.
const (
	attacked = "198.18.0.1" // in weir.attacks
	passed   = "198.18.1.1" // has a flood before the detector's position, which was ignored then
	missed   = "198.18.2.1" // has one after it
	blocked  = "198.18.3.1" // in weir.responses and weir.requests
	busy     = "198.18.4.1" // has a baseline
)

// fillAttacks runs a detector, while no worker does.
func fillAttacks(t *testing.T, core site) {
	importFlood := func(victim string) {
		encoder := flowgen.NewEncoder(schemas.IPFIX)
		core.importCapture(victim+".pcap", "192.0.2.4", past, past.Add(10*time.Second), time.Second, func(at time.Time) [][]byte {
			flows := weirtest.Reflected(victim, 0)()
			for i := range flows {
				flows[i].FlowStart, flows[i].FlowEnd = schemas.At(at.Add(-time.Second)), schemas.At(at)
			}
			return encoder.Encode(at, flows)
		})
	}
	detector := core.start("detect", "--set", "detect.rules=[{networks: ["+passed+"], ignore: true}]", "--set", "detect.command=[true]")
	awaitText(t, detector.Log, "this is the active detector")
	importFlood(passed)
	stopBusy := core.Export("127.0.0.5", func() []schemas.Flow {
		return []schemas.Flow{{SrcAddr: netip.MustParseAddr("10.0.0.1"), DstAddr: netip.MustParseAddr(busy), Proto: 50, Packets: 60_000, Bytes: 60_000 * 500, InIf: 1}}
	})
	stopFlood := core.Export("127.0.0.4", weirtest.Reflected(attacked, 0))
	core.awaitRow(row{"target": attacked, "state": "active"}, "attacks")
	stopFlood()
	core.awaitRow(row{"target": attacked, "state": "ended"}, "attacks")
	core.run("attacks", "block", blocked, "--proto", "udp", "--src-port", "123", "--for", "175200h", "--reason", "from-request")
	time.Sleep(40 * time.Second) // nothing shows when a baseline has been learned
	stopBusy()
	detector.Stop()
	stored := core.broker().lastWhere(schemas.TopicDetect, 0, func(r *kgo.Record) bool { return string(r.Key) == "memory/0" })
	if memory := gunzip(t, stored.Value[1:]); !bytes.Contains(memory, []byte(busy)) {
		t.Fatalf("no baseline was stored: %s", memory)
	}
	importFlood(missed)
}
