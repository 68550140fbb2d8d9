package flowgen

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

// headerSize is how much of a packet a sample holds, as agents default to.
const headerSize = 128

func (e *Encoder) sflow(now time.Time, flows []schemas.Flow) (b []byte, rest []schemas.Flow) {
	b = appendTypedAddr(appendWords[uint32](nil, 5), e.Agent)
	b = appendWords(b, e.Domain, e.next(1), e.uptime(now, now), 0)
	countAt, count := len(b)-4, 0
	for ; count < len(flows); count++ {
		longer := appendTagged(b, 1, e.sample(&flows[count]))
		if count > 0 && len(longer) > e.MaxSize {
			break
		}
		b = longer
		e.samples++
	}
	be.PutUint32(b[countAt:], uint32(count))
	return b, flows[count:]
}

func (e *Encoder) sample(f *schemas.Flow) []byte {
	frame, rate := Frame(f), cmp.Or(e.SamplingRate, f.SamplingRate)
	header := appendWords(nil, 1, uint32(f.Bytes), 4, uint32(len(frame)))
	records, count := appendTagged(nil, 1, pad(append(header, frame...))), uint32(2)
	records = appendTagged(records, 1001, appendWords(nil, uint32(f.SrcVLAN), 0, uint32(f.DstVLAN), 0))
	if f.NextHop.IsValid() || f.SrcPrefix.IsValid() || f.DstPrefix.IsValid() {
		router := appendWords(appendTypedAddr(nil, f.NextHop), uint32(max(f.SrcPrefix.Bits(), 0)), uint32(max(f.DstPrefix.Bits(), 0)))
		records, count = appendTagged(records, 1002, router), count+1
	}
	if f.SrcAS != 0 || f.DstAS != 0 || f.DstAttributes != nil {
		a := cmp.Or(f.DstAttributes, &schemas.Attributes{ASPath: []uint32{f.DstAS}, LocalPref: 100})
		gateway := appendWords(appendTypedAddr(nil, f.NextHop), 0, f.SrcAS, 0, 1, 2, uint32(len(a.ASPath)))
		gateway = appendWords(appendWords(gateway, a.ASPath...), uint32(len(a.Communities)))
		gateway = appendWords(appendWords(gateway, a.Communities...), a.LocalPref)
		records, count = appendTagged(records, 1003, gateway), count+1
	}
	source := f.InIf
	if f.Direction == schemas.Egress {
		source = f.OutIf
	}
	return append(appendWords(nil, e.samples, source&0xffffff, rate, e.samples*rate, 0, f.InIf, f.OutIf, count), records...)
}

func appendTagged(b []byte, format uint32, body []byte) []byte {
	return append(appendWords(b, format, uint32(len(body))), body...)
}

func appendTypedAddr(b []byte, a netip.Addr) []byte {
	if a.Is6() {
		return appendAddr(appendWords[uint32](b, 2), a, 16)
	}
	return appendAddr(appendWords[uint32](b, 1), a, 4)
}

// Frame returns the start of an Ethernet frame of a flow, without checksums.
func Frame(f *schemas.Flow) []byte {
	b := appendUint(appendUint(make([]byte, 0, headerSize), uint64(f.DstMAC), 6), uint64(f.SrcMAC), 6)
	length, ttl := uint32(min(max(f.Bytes, 78), 65535))-18, uint32(cmp.Or(f.TTL, 64))
	if f.SrcAddr.Is6() {
		b = appendWords(append(b, 0x86, 0xdd), 6<<28|uint32(f.TOS)<<20, (length-40)<<16|uint32(f.Proto)<<8|ttl)
		b = appendAddr(appendAddr(b, f.SrcAddr, 16), f.DstAddr, 16)
	} else {
		b = appendWords(append(b, 0x08, 0x00), 0x45<<24|uint32(f.TOS)<<16|length, 0, ttl<<24|uint32(f.Proto)<<16)
		b = appendAddr(appendAddr(b, f.SrcAddr, 4), f.DstAddr, 4)
	}
	ports := uint32(f.SrcPort)<<16 | uint32(f.DstPort)
	switch f.Proto {
	case 1, 58:
		b = append(b, f.ICMPType, f.ICMPCode)
	case 6:
		b = appendWords(b, ports, 0, 0, 5<<28|uint32(f.TCPFlags)<<16|0xffff, 0)
	default:
		b = appendWords(b, ports, (length-20)<<16)
	}
	return b[:max(len(b), int(min(f.Bytes, headerSize)))]
}
