package flowgen

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// field is an information element and its length.
type field struct{ id, size uint16 }

const (
	ipv4Template = 256 + iota
	ipv6Template
	samplerTemplate
	padding = 210
)

var (
	commonFields = []field{
		{1, 8}, {2, 8}, {4, 1}, {7, 2}, {11, 2}, {6, 1}, {5, 1}, {10, 4}, {14, 4},
		{16, 4}, {17, 4}, {61, 1}, {89, 1}, {234, 4}, {235, 4},
	}
	familyFields = map[uint16][]field{
		ipv4Template: {{8, 4}, {12, 4}, {18, 4}, {9, 1}, {13, 1}},
		ipv6Template: {{27, 16}, {28, 16}, {63, 16}, {29, 1}, {30, 1}},
	}
	netflow5Record = []field{
		{8, 4}, {12, 4}, {18, 4}, {10, 2}, {14, 2}, {2, 4}, {1, 4}, {22, 4}, {21, 4}, {7, 2}, {11, 2},
		{padding, 1}, {6, 1}, {4, 1}, {5, 1}, {16, 2}, {17, 2}, {9, 1}, {13, 1}, {padding, 2},
	}
)

func (e *Encoder) fields(template uint16) []field {
	times, sampling := []field{{152, 8}, {153, 8}}, []field{{34, 4}}
	if e.kind == schemas.NetFlow9 {
		times = []field{{22, 4}, {21, 4}}
	}
	if e.SamplingRate != 0 {
		sampling = []field{{48, 2}}
	}
	return slices.Concat(familyFields[template], commonFields, times, sampling)
}

// Templates returns the datagram that defines the templates, or none for a
// protocol that has none.
func (e *Encoder) Templates(now time.Time) [][]byte {
	if e.started = true; e.kind != schemas.NetFlow9 && e.kind != schemas.IPFIX {
		return nil
	}
	var body []byte
	for _, id := range []uint16{ipv4Template, ipv6Template} {
		fields := e.fields(id)
		body = appendSpecs(body, field{id, uint16(len(fields))})
		body = appendSpecs(body, fields...)
	}
	set, sampler := e.templateSet(), []byte{1, 2, 0, 2, 0, 1, 0, 48, 0, 2, 0, 50, 0, 4} // scope: sampler id; rate
	if e.kind == schemas.NetFlow9 {
		sampler = []byte{1, 2, 0, 4, 0, 8, 0, 1, 0, 0, 0, 48, 0, 2, 0, 50, 0, 4} // scope: system
	}
	sets := appendSet(nil, set, body)
	if e.SamplingRate == 0 {
		return [][]byte{e.message(now, sets, 2, 0)}
	}
	sets = appendSet(sets, set+1, sampler)
	sets = appendSet(sets, samplerTemplate, appendWords([]byte{0, 1}, e.SamplingRate))
	return [][]byte{e.message(now, sets, 3, 1)}
}

// templateSet returns the id of a set of templates. That of options templates is the next.
func (e *Encoder) templateSet() uint16 {
	if e.kind == schemas.NetFlow9 {
		return 0
	}
	return 2
}

func appendSpecs(b []byte, fields ...field) []byte {
	for _, f := range fields {
		b = be.AppendUint16(be.AppendUint16(b, f.id), f.size)
	}
	return b
}

func appendSet(b []byte, id uint16, body []byte) []byte {
	body = pad(body)
	return append(appendSpecs(b, field{id, uint16(4 + len(body))}), body...)
}

func (e *Encoder) message(now time.Time, sets []byte, templates, records int) []byte {
	if e.kind == schemas.NetFlow9 {
		b := appendSpecs(nil, field{9, uint16(templates + records)})
		// The header has whole seconds, and the uptime must be of the same moment.
		b = appendWords(b, e.uptime(now, now.Truncate(time.Second)), uint32(now.Unix()), e.next(1), e.Domain)
		return append(b, sets...)
	}
	b := appendSpecs(nil, field{10, uint16(16 + len(sets))})
	return append(appendWords(b, uint32(now.Unix()), e.next(records), e.Domain), sets...)
}

// data fills one datagram, with a set for each run of flows of one family.
func (e *Encoder) data(now time.Time, flows []schemas.Flow) (b []byte, rest []schemas.Flow) {
	const overhead = 20 + 2*(4+3) // the header, and two sets' headers and padding
	var sets, body []byte
	var template uint16
	var fields []field
	count := 0
	for ; count < len(flows); count++ {
		f, id := &flows[count], uint16(ipv4Template)
		if f.SrcAddr.Is6() || f.DstAddr.Is6() {
			id = ipv6Template
		}
		if id != template {
			if len(body) > 0 {
				sets = appendSet(sets, template, body)
			}
			template, fields, body = id, e.fields(id), body[:0]
		}
		before := len(body)
		for _, fl := range fields {
			body = e.appendField(body, fl, now, f)
		}
		if count > 0 && overhead+len(sets)+len(body) > e.MaxSize {
			body = body[:before]
			break
		}
	}
	if len(body) > 0 {
		sets = appendSet(sets, template, body)
	}
	return e.message(now, sets, 0, count), flows[count:]
}

func (e *Encoder) appendField(b []byte, fl field, now time.Time, f *schemas.Flow) []byte {
	var v uint64
	switch end := cmp.Or(f.FlowEnd, schemas.At(now)); fl.id {
	case 8, 27:
		return appendAddr(b, f.SrcAddr, fl.size)
	case 12, 28:
		return appendAddr(b, f.DstAddr, fl.size)
	case 18, 63:
		return appendAddr(b, f.NextHop, fl.size)
	case 1:
		v = f.Bytes
	case 2:
		v = f.Packets
	case 4:
		v = uint64(f.Proto)
	case 5:
		v = uint64(f.TOS)
	case 6:
		v = uint64(f.TCPFlags)
	case 7:
		v = uint64(f.SrcPort)
	case 11:
		v = uint64(f.DstPort)
	case 10:
		v = uint64(f.InIf)
	case 14:
		v = uint64(f.OutIf)
	case 9, 29:
		v = uint64(max(f.SrcPrefix.Bits(), 0))
	case 13, 30:
		v = uint64(max(f.DstPrefix.Bits(), 0))
	case 16:
		v = uint64(f.SrcAS)
	case 17:
		v = uint64(f.DstAS)
	case 34:
		v = uint64(f.SamplingRate)
	case 48:
		v = 1
	case 61:
		v = uint64(f.Direction - schemas.Ingress) // 255 if unknown
	case 89:
		v = uint64(f.ForwardingStatus)
	case 234:
		v = uint64(f.InVRF)
	case 235:
		v = uint64(f.OutVRF)
	case 22:
		v = uint64(e.uptime(now, cmp.Or(f.FlowStart, end).Time()))
	case 21:
		v = uint64(e.uptime(now, end.Time()))
	case 152:
		v = uint64(cmp.Or(f.FlowStart, end) / 1e6)
	case 153:
		v = uint64(end / 1e6)
	}
	return appendUint(b, v, fl.size)
}
