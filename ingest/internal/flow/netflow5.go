package flow

import (
	"fmt"
	"time"

	"github.com/weirflow/weir/ingest/internal/packet"
	"github.com/weirflow/weir/schemas"
)

const (
	netflow5HeaderLen = 24
	netflow5RecordLen = 48
)

func (d *Decoder) netflow5(dst []schemas.Flow, m *message, b []byte) ([]schemas.Flow, error) {
	if len(b) < netflow5HeaderLen {
		return dst, errHeader(len(b), netflow5HeaderLen)
	}
	count := int(be.Uint16(b[2:]))
	m.uptime = be.Uint32(b[4:])
	m.exported = m.shifted(unixSeconds(be.Uint32(b[8:]))).Add(time.Duration(be.Uint32(b[12:])) % time.Second)
	m.domain = uint32(be.Uint16(b[20:])) // engine type and id
	rate := uint32(be.Uint16(b[22:]) & 0x3fff)
	d.observe(m.owner, sequenceKey{stream: m.stream}, be.Uint32(b[16:]), uint32(count), true)

	b = b[netflow5HeaderLen:]
	for i := range count {
		if len(b) < netflow5RecordLen {
			return dst, fmt.Errorf("the header's count is %d, and the datagram holds %d records", count, i)
		}
		r := b[:netflow5RecordLen]
		b = b[netflow5RecordLen:]
		var f *schemas.Flow
		dst, f = m.begin(dst)
		f.EType, f.SrcAddr, f.DstAddr, f.NextHop = packet.IPv4, address(r[:4]), address(r[4:8]), specified(r[8:12])
		f.InIf, f.OutIf = uint32(be.Uint16(r[12:])), uint32(be.Uint16(r[14:]))
		f.Packets, f.Bytes = uint64(be.Uint32(r[16:])), uint64(be.Uint32(r[20:]))
		f.SetIPBytes(f.Bytes)
		f.FlowStart, f.FlowEnd = bounded(m.fromUptime(m.uptime, be.Uint32(r[24:]), be.Uint32(r[28:])))
		f.SrcPort, f.DstPort = be.Uint16(r[32:]), be.Uint16(r[34:])
		f.TCPFlags, f.Proto, f.TOS = uint16(r[37]), r[38], r[39]
		f.SrcAS, f.DstAS = uint32(be.Uint16(r[40:])), uint32(be.Uint16(r[42:]))
		f.SrcPrefix, f.DstPrefix = prefix(f.SrcAddr, uint64(r[44])), prefix(f.DstAddr, uint64(r[45]))
		if f.Proto == packet.ICMP {
			f.ICMPType, f.ICMPCode = r[34], r[35]
		}
		f.SamplingRate, f.SamplingSource = rate, schemas.SamplingRecord
		dst = d.finish(dst, m)
	}
	return dst, nil
}

func errHeader(have, want int) error {
	return fmt.Errorf("the header has %d of %d bytes", have, want)
}
