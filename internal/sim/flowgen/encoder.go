// Package flowgen plays a flow exporter: it encodes flows as NetFlow, IPFIX or
// sFlow datagrams, and makes up a plausible mix of traffic.
package flowgen

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

var be = binary.BigEndian

// Encoder is one exporting process, with its own sequence numbers. Set its
// fields before the first call.
//
// NetFlow v9 and IPFIX carry a flow's counters, times, addresses, ports,
// protocol, flags, interfaces, VRFs, AS numbers, prefix lengths, next hop and
// sampling rate. NetFlow v5 has 32-bit counters and leaves out IPv6 flows.
// sFlow sends one sampled packet of Bytes bytes, and also DstAttributes.
type Encoder struct {
	Domain  uint32     // the observation domain, source id or sub-agent
	Agent   netip.Addr // sFlow's agent address
	MaxSize int        // of a datagram

	// SamplingRate, if set, goes out in an options record with the templates,
	// as most routers send it. Otherwise each record has its flow's rate.
	SamplingRate uint32

	kind     schemas.FlowType
	boot     time.Time
	sequence uint32
	samples  uint32
	started  bool
}

// NewEncoder returns an Encoder for one protocol.
func NewEncoder(kind schemas.FlowType) *Encoder {
	return &Encoder{Agent: netip.AddrFrom4([4]byte{192, 0, 2, 1}), MaxSize: 1400, kind: kind}
}

// Encode returns the flows as datagrams, in order. Unless Templates has been
// called, the first call starts with the templates.
func (e *Encoder) Encode(now time.Time, flows []schemas.Flow) [][]byte {
	var out [][]byte
	if !e.started {
		out = e.Templates(now)
	}
	for len(flows) > 0 {
		var b []byte
		switch e.kind {
		case schemas.NetFlow5:
			b, flows = e.netflow5(now, flows)
		case schemas.SFlow5:
			b, flows = e.sflow(now, flows)
		default:
			b, flows = e.data(now, flows)
		}
		out = append(out, b)
	}
	return out
}

// uptime is in milliseconds. The exporter booted a day before its first datagram.
func (e *Encoder) uptime(now, at time.Time) uint32 {
	if e.boot.IsZero() {
		e.boot = now.Add(-24 * time.Hour).Truncate(time.Second)
	}
	return uint32(at.Sub(e.boot).Milliseconds())
}

// next returns the sequence number, and uses up n.
func (e *Encoder) next(n int) uint32 {
	e.sequence += uint32(n)
	return e.sequence - uint32(n)
}

func (e *Encoder) netflow5(now time.Time, flows []schemas.Flow) (b []byte, rest []schemas.Flow) {
	rate, count := flows[0].SamplingRate, 0
	var records []byte
	for ; len(flows) > 0 && flows[0].SamplingRate == rate && count < min(30, max(1, (e.MaxSize-24)/48)); flows = flows[1:] {
		f := &flows[0]
		if f.SrcAddr.Is6() {
			continue
		}
		for _, fl := range netflow5Record {
			records = e.appendField(records, fl, now, f)
		}
		count++
	}
	b = appendUint(nil, 5<<16|uint64(count), 4)
	b = appendWords(b, e.uptime(now, now), uint32(now.Unix()), uint32(now.Nanosecond())/1e6*1e6, e.next(count))
	b = appendWords(b, e.Domain<<16|rate&0x3fff)
	return append(b, records...), flows
}

func appendUint(b []byte, v uint64, size uint16) []byte {
	var all [8]byte
	be.PutUint64(all[:], v)
	return append(b, all[8-size:]...)
}

func appendWords[T ~uint32](b []byte, words ...T) []byte {
	for _, w := range words {
		b = be.AppendUint32(b, uint32(w))
	}
	return b
}

// appendAddr appends an address, or zeros if it does not have that size.
func appendAddr(b []byte, a netip.Addr, size uint16) []byte {
	if a.BitLen() != 8*int(size) {
		return append(b, make([]byte, size)...)
	}
	b, _ = a.AppendBinary(b) // it never fails
	return b
}

func pad(b []byte) []byte { return append(b, make([]byte, -len(b)&3)...) }
