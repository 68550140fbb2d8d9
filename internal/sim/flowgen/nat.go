package flowgen

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

const firstNATTemplate = 270

var (
	natKindFields = map[schemas.NATKind][]field{
		schemas.NATSession:   {{4, 1}, {7, 2}, {227, 2}, {12, 4}, {11, 2}},
		schemas.NATBinding:   {{4, 1}, {7, 2}, {227, 2}},
		schemas.NATPortBlock: {{361, 2}, {362, 2}, {363, 2}},
	}
	// natCodes are RFC 8158's events that allocate, for NAT44 and NAT64. The next one releases.
	natCodes = map[schemas.NATKind][2]uint64{
		schemas.NATSession: {4, 6}, schemas.NATBinding: {8, 10}, schemas.NATAddress: {14, 14}, schemas.NATPortBlock: {16, 16},
	}
)

// EncodeNAT returns allocations and releases as RFC 8158's records, in NetFlow
// v9 or IPFIX. Each datagram has the templates that it needs. An event without
// an EventTime happens now.
func (e *Encoder) EncodeNAT(now time.Time, events []schemas.NATEvent) (datagrams [][]byte) {
	const largestEvent = 140 // with its template
	for len(events) > 0 {
		var sets []byte
		var defined []uint16
		count := 0
		for ; count < len(events) && (count == 0 || 20+len(sets)+largestEvent <= e.MaxSize); count++ {
			event := &events[count]
			id, fields := natTemplate(event)
			if !slices.Contains(defined, id) {
				defined = append(defined, id)
				sets = appendSet(sets, e.templateSet(), appendSpecs(appendSpecs(nil, field{id, uint16(len(fields))}), fields...))
			}
			var record []byte
			for _, fl := range fields {
				record = appendNATField(record, fl, now, event)
			}
			sets = appendSet(sets, id, record)
		}
		datagrams, events = append(datagrams, e.message(now, sets, len(defined), count)), events[count:]
	}
	return datagrams
}

func natTemplate(event *schemas.NATEvent) (id uint16, fields []field) {
	id, inside := firstNATTemplate+2*uint16(event.Kind), field{8, 4}
	if event.InsideAddr.Is6() {
		id, inside = id+1, field{27, 16}
	}
	return id, append([]field{{323, 8}, {230, 1}, {234, 4}, inside, {225, 4}}, natKindFields[event.Kind]...)
}

func appendNATField(b []byte, fl field, now time.Time, event *schemas.NATEvent) []byte {
	var v uint64
	switch fl.id {
	case 8, 27:
		return appendAddr(b, event.InsideAddr, fl.size)
	case 225:
		return appendAddr(b, event.OutsideAddr, fl.size)
	case 12:
		return appendAddr(b, event.RemoteAddr, fl.size)
	case 323:
		v = uint64(cmp.Or(event.EventTime, schemas.At(now)) / 1e6)
	case 230:
		if v = natCodes[event.Kind][0]; event.InsideAddr.Is6() {
			v = natCodes[event.Kind][1]
		}
		if event.Action == schemas.NATRelease {
			v++
		}
	case 234:
		v = uint64(event.VRF)
	case 4:
		v = uint64(event.Proto)
	case 7:
		v = uint64(event.InsidePort)
	case 11:
		v = uint64(event.RemotePort)
	case 227, 361:
		v = uint64(event.PortStart)
	case 362:
		v = uint64(event.PortEnd)
	case 363:
		v = uint64(event.PortStep)
	}
	return appendUint(b, v, fl.size)
}
