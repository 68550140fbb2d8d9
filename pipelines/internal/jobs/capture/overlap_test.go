package capture

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

func second(n int) time.Time { return longAgo.Add(time.Duration(n) * time.Second) }

// storedFlows saves a router's flows, by when each was received, that keep selects. Every other one was exported 40 s after its end.
func storedFlows(t *testing.T, router string, keep func(ended, received int) bool) string {
	var text strings.Builder
	for received := range 1000 {
		if ended := received - received%2*40; keep(ended, received) {
			fmt.Fprintf(&text, `{"last":%q,"received":%q,"ip4_router":%q,"in_bytes":%d}`,
				second(ended).Format(time.RFC3339), second(received).Format(time.RFC3339), router, 1+received)
		}
	}
	return save(t, []byte(text.String()))
}

// withoutReceipt saves a copy of stored flows that does not say when they were received, as nfdump 1.6 need not.
func withoutReceipt(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	rt.Must(t, err)
	return save(t, regexp.MustCompile(`"received":"[^"]*",`).ReplaceAll(text, nil))
}

func receivedIn(from, to int) func(int, int) bool {
	return func(_, received int) bool { return received >= from && received < to }
}

func endedIn(from, to int) func(int, int) bool {
	return func(ended, _ int) bool { return ended >= from && ended < to }
}

// capturedFlows saves a capture of a datagram in each second.
func capturedFlows(t *testing.T, from, to int) string {
	router, encoder := netip.MustParseAddrPort("192.0.2.1:40000"), flowgen.NewEncoder(schemas.IPFIX)
	var all []pcapgen.Packet
	for n := from; n < to; n++ {
		for _, d := range encoder.Encode(second(n), []schemas.Flow{{SrcAddr: router.Addr(), DstAddr: router.Addr(), Bytes: 100, Packets: 1}}) {
			all = append(all, pcapgen.Packet{Time: second(n), Data: pcapgen.UDP(router, d)})
		}
	}
	return save(t, pcapgen.File(all...))
}

func TestImportRefusesInputsThatOverlap(t *testing.T) {
	t.Parallel()
	flows := func(keep func(int, int) bool) string { return storedFlows(t, "192.0.2.1", keep) }
	onlyEnds := func(from, to int) string { return withoutReceipt(t, flows(receivedIn(from, to))) }
	middle := flows(receivedIn(300, 600))
	for name, tc := range map[string]struct {
		first, second string
		overlap       bool
	}{
		"the next file":            {middle, flows(receivedIn(600, 900)), false},
		"the file before":          {middle, flows(receivedIn(0, 300)), false},
		"the next range of ends":   {flows(endedIn(300, 600)), flows(endedIn(600, 900)), false},
		"another router":           {middle, storedFlows(t, "192.0.2.2", receivedIn(400, 700)), false},
		"the next capture":         {capturedFlows(t, 0, 10), capturedFlows(t, 10, 20), false},
		"the next, by ends alone":  {onlyEnds(300, 600), onlyEnds(600, 900), false},
		"short ones, by ends":      {onlyEnds(300, 360), onlyEnds(360, 420), false},
		"a shared file, by ends":   {onlyEnds(0, 600), onlyEnds(300, 900), true},
		"a part, by ends":          {onlyEnds(0, 600), onlyEnds(400, 401), true},
		"two seconds at the end":   {middle, flows(receivedIn(598, 900)), true},
		"two at the start":         {middle, flows(receivedIn(0, 302)), true},
		"one flow from within":     {middle, flows(receivedIn(400, 401)), true},
		"more on both sides":       {middle, flows(receivedIn(0, 900)), true},
		"captures":                 {capturedFlows(t, 0, 10), capturedFlows(t, 5, 20), true},
		"a capture of those flows": {middle, capturedFlows(t, 400, 410), true},
	} {
		t.Run(name, func(t *testing.T) {
			together, s := site{rt.NewBroker(t)}, site{rt.NewBroker(t)}
			rt.Must(t, s.run(ImportOptions{}, tc.first))
			before := len(s.records())
			for _, err := range []error{together.run(ImportOptions{}, tc.first, tc.second), s.run(ImportOptions{}, tc.second)} {
				if tc.overlap {
					wantError(t, err, "both cover 192.0.2.1")
				} else {
					rt.Must(t, err)
				}
			}
			if wrote := len(s.records()) > before; wrote == tc.overlap {
				t.Errorf("the second import wrote records: %v", wrote)
			}
			rt.Must(t, s.run(ImportOptions{Force: true}, tc.second))
		})
	}
}

func TestImportRefusesWhatArrivedWhileWeirWasLive(t *testing.T) {
	t.Parallel()
	s, o := site{rt.NewBroker(t)}, ImportOptions{KeepTime: true, Live: func() LiveSpans {
		return LiveSpans{netip.MustParseAddr("192.0.2.1"): {{schemas.At(second(300)), schemas.At(second(600))}}}
	}}
	// These ended before Weir began, and were exported to it all the same.
	wantError(t, s.run(o, storedFlows(t, "192.0.2.1", endedIn(0, 300))), "20 of its flows could count twice")
	wantError(t, s.run(o, capturedFlows(t, 290, 303)), "3 of its datagrams could count twice")
	rt.Must(t, s.run(o, storedFlows(t, "192.0.2.1", receivedIn(0, 300)), storedFlows(t, "192.0.2.1", receivedIn(600, 900))))
}
