package capture

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// A decoder releases about this much held data for each datagram, at the least.
const releasedBytes = 1 << 20

// maxEnds is enough for all that a decoder can hold, however long the import.
const maxEnds = 1024

// captureEnds makes the empty datagrams that tell a decoder that a sender's
// capture is over. Flows that wait for a sampling rate are then stored at once.
type captureEnds map[netip.Addr]captureEnd

type captureEnd struct {
	time  schemas.Timestamp
	bytes int
}

func (c captureEnds) add(d *schemas.Datagram) {
	if b := d.Payload; len(b) > 1 && (b[1] == 9 || b[1] == 10) { // only NetFlow v9 and IPFIX can wait
		end := c[d.Source.Addr()]
		c[d.Source.Addr()] = captureEnd{max(end.time, d.Time), end.bytes + len(b)}
	}
}

func (c captureEnds) datagrams() (ends []schemas.Datagram) {
	for _, addr := range slices.SortedFunc(maps.Keys(c), netip.Addr.Compare) {
		for range min(1+c[addr].bytes/releasedBytes, maxEnds) {
			ends = append(ends, schemas.Datagram{Time: c[addr].time, Source: netip.AddrPortFrom(addr, 0)})
		}
	}
	return ends
}
