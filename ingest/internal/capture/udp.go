package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/ingest/internal/flow"
	"github.com/weirflow/weir/schemas"
)

var be = binary.BigEndian

const maxExporters = 1 << 16 // that are remembered

var usualPorts = []uint16{2055, 4739, 6343, 9995, 9996}

// datagram passes on what looks like flows. A damaged datagram is passed on too,
// for the decoder to report, if it has a usual port or follows a valid one.
func (r *Reader) datagram(source, destination netip.AddrPort, payload []byte) {
	ends := [2]netip.AddrPort{source, destination}
	switch {
	case r.exporters[ends]:
	case plausible(payload, len(payload)+max(r.info.Length-r.info.CaptureLength, 0)):
		if len(r.exporters) < maxExporters {
			r.exporters[ends] = true
		}
	case isUnsupported(payload, destination.Port()):
		if r.Counts.Ignored++; !r.unsupported[source.Addr()] && len(r.unsupported) < maxExporters {
			r.unsupported[source.Addr()] = true
			r.fault("packet %d from %v is %s, which Weir cannot read; set the exporter to NetFlow v5 or v9, IPFIX or sFlow v5",
				r.Counts.Packets, source.Addr(), flow.Unsupported(payload))
		}
		return
	case flow.Sniff(payload) == 0 || !slices.Contains(usualPorts, destination.Port()):
		r.Counts.Ignored++
		return
	}
	r.emit(Item{Source: source, Payload: payload})
}

// isUnsupported reports whether b is a datagram of an old version of sFlow or NetFlow.
func isUnsupported(b []byte, port uint16) bool {
	if len(b) < 24 || flow.Unsupported(b) == "" {
		return false
	}
	count := int(be.Uint16(b[2:]))
	switch be.Uint16(b) {
	case 0: // sFlow's version and agent type are eight bytes to go by
		return true
	case 1:
		return len(b) == 16+48*count
	case 6, 7:
		return len(b) == 24+52*count
	}
	return slices.Contains(usualPorts, port)
}

// plausible reports whether b starts a flow datagram of the given size. The
// version alone is too little: one DNS query in 20,000 starts with one.
func plausible(b []byte, size int) bool {
	if len(b) < 24 {
		return false
	}
	firstSet := func(at int, templates uint16) bool {
		id, length := be.Uint16(b[at:]), int(be.Uint16(b[at+2:]))
		return (id&^1 == templates || id >= 256) && length >= 4 && at+length <= size
	}
	switch second := int(be.Uint16(b[2:])); flow.Sniff(b) {
	case schemas.NetFlow5:
		return second > 0 && size >= 24+48*second && second <= 255
	case schemas.NetFlow9:
		return firstSet(20, 0)
	case schemas.IPFIX:
		return second >= 20 && second <= size && firstSet(16, 2)
	case schemas.SFlow5:
		return be.Uint32(b[4:]) <= 2 // the agent's address type
	}
	return false
}
