// Package packet reads sampled packet headers into flows. A sample may be cut
// off anywhere, so each layer keeps what it has and none is an error.
package packet

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

// EtherTypes.
const (
	IPv4 = 0x0800
	IPv6 = 0x86dd
	MPLS = 0x8847

	// Ethernet is the type of a bridged frame, as GRE names it.
	Ethernet = 0x6558

	arp           = 0x0806
	mplsMulticast = 0x8848
	dot1Q         = 0x8100
	dot1AD        = 0x88a8
	oldQinQ       = 0x9100
	backbone      = 0x88e7 // 802.1ah
	pppoe         = 0x8864
)

// IP protocols.
const (
	ICMP   = 1
	TCP    = 6
	UDP    = 17
	ICMPv6 = 58

	ipv4InIP     = 4
	ipv6InIP     = 41
	gre          = 47
	noNextHeader = 59
	sctp         = 132
	ethernetInIP = 143
)

const (
	vxlanPort      = 4789
	vxlanLinuxPort = 8472

	// MaxLabels is the most MPLS labels kept for a flow.
	MaxLabels = 16
	maxLayers = 16
)

// snapHeader comes before the EtherType in an 802.3 frame (RFC 1042).
const snapHeader = "\xaa\xaa\x03\x00\x00\x00"

var be = binary.BigEndian

// Tunnels says which encapsulations are removed, to record the packet inside.
type Tunnels struct{ VXLAN, GRE, IPInIP, SRv6 bool }

// Decapsulates reports whether f's header is that of one of the tunnels.
func (t Tunnels) Decapsulates(f *schemas.Flow) bool {
	switch f.Proto {
	case ipv4InIP, ipv6InIP:
		// SRv6 leaves the routing header out when there is one segment.
		return t.IPInIP || t.SRv6 && f.EType == IPv6
	case ethernetInIP:
		return t.SRv6 && f.EType == IPv6
	case gre:
		return t.GRE
	case UDP:
		return t.VXLAN && (f.DstPort == vxlanPort || f.DstPort == vxlanLinuxPort)
	}
	return false
}

// Parser holds the label stacks of the flows that it fills in.
type Parser struct {
	Labels       []uint32
	Decapsulated bool // the latest packet was replaced by the one inside it
}

// Sizes is what a sample's headers say of its size.
type Sizes struct {
	Framed bool // it starts with an Ethernet header
	Link   int  // the bytes before the network layer
	IP     int  // the outer IP packet's length by its own header, or 0 if that gives none
}

// Parse reads b, which starts with a header of the given EtherType, into f.
func (p *Parser) Parse(f *schemas.Flow, etype uint16, b []byte, tunnels Tunnels) Sizes {
	sizes, payload := p.parse(f, etype, b)
	p.Decapsulated = false
	for range maxLayers {
		if payload == nil || !tunnels.Decapsulates(f) {
			break
		}
		// A tunnel whose inner header was cut off, or is not IP, stays as it is.
		var inner schemas.Flow
		etype, b = unwrap(f.Proto, payload)
		if _, payload = p.parse(&inner, etype, b); !inner.SrcAddr.IsValid() {
			break
		}
		p.Decapsulated = true
		f.EType, f.Proto, f.TOS, f.TTL = inner.EType, inner.Proto, inner.TOS, inner.TTL
		f.SrcAddr, f.DstAddr, f.SrcPort, f.DstPort = inner.SrcAddr, inner.DstAddr, inner.SrcPort, inner.DstPort
		f.TCPFlags, f.ICMPType, f.ICMPCode = inner.TCPFlags, inner.ICMPType, inner.ICMPCode
		f.Fragment = cmp.Or(inner.Fragment, f.Fragment)
		if etype == Ethernet {
			f.SrcMAC, f.DstMAC = inner.SrcMAC, inner.DstMAC
		}
	}
	return sizes
}

// parse reads up to the first transport header, and returns the IP payload.
func (p *Parser) parse(f *schemas.Flow, etype uint16, b []byte) (s Sizes, payload []byte) {
	s.Framed = etype == Ethernet
	framed, tagged, size := false, false, len(b)
	for range maxLayers {
		s.Link = size - len(b)
		switch etype {
		case IPv4:
			s.IP, payload = parseIPv4(f, b)
			return s, payload
		case IPv6:
			s.IP, payload = parseIPv6(f, b)
			return s, payload
		case Ethernet:
			if len(b) < 14 {
				return s, nil
			}
			if !framed {
				f.DstMAC, f.SrcMAC = schemas.MAC(be.Uint64(b)>>16), schemas.MAC(be.Uint64(b[4:])&(1<<48-1))
			}
			etype, b, framed = be.Uint16(b[12:]), b[14:], true
		case dot1Q, dot1AD, oldQinQ:
			if len(b) < 4 {
				return s, nil
			}
			switch {
			case tagged:
			case f.Direction == schemas.Egress: // sampled on its way out
				f.DstVLAN = be.Uint16(b) & 0xfff
			default:
				f.SrcVLAN = be.Uint16(b) & 0xfff
			}
			etype, b, tagged = be.Uint16(b[2:]), b[4:], true
		case MPLS, mplsMulticast:
			f.EType, tagged = etype, true // a pseudowire's VLAN is not the link's
			if etype, b = p.parseMPLS(f, b); etype == 0 {
				return s, nil
			}
		case backbone:
			etype, b = Ethernet, skip(b, 4)
		case pppoe:
			if f.EType = etype; len(b) < 8 || (be.Uint16(b[6:]) != 0x21 && be.Uint16(b[6:]) != 0x57) {
				return s, nil
			}
			etype, b = IPType(b[8:]), b[8:]
		default:
			if etype >= 0x600 { // less is the length of an 802.3 frame
				f.EType = etype
				return s, nil
			}
			if !framed || len(b) < 8 || string(b[:6]) != snapHeader {
				return s, nil
			}
			etype, b = be.Uint16(b[6:]), b[8:]
		}
	}
	return s, nil
}

// IPType returns the EtherType of the IP packet in b, or 0 if it is none.
func IPType(b []byte) uint16 {
	switch {
	case len(b) > 0 && b[0]>>4 == 4:
		return IPv4
	case len(b) > 0 && b[0]>>4 == 6:
		return IPv6
	}
	return 0
}

// parseMPLS reads a label stack. It returns the EtherType of what follows, or 0.
func (p *Parser) parseMPLS(f *schemas.Flow, b []byte) (etype uint16, rest []byte) {
	start, bottom := len(p.Labels), false
	for ; !bottom && len(b) >= 4; b = b[4:] {
		if len(p.Labels)-start < MaxLabels {
			p.Labels = append(p.Labels, be.Uint32(b)>>12)
		}
		bottom = b[2]&1 != 0
	}
	if len(f.MPLSLabels) == 0 {
		f.MPLSLabels = p.Stack(start)
	}
	if !bottom || len(b) == 0 {
		return 0, nil
	}
	return mplsPayload(b)
}

// Stack returns the labels that were appended since there were start of them.
func (p *Parser) Stack(start int) []uint32 {
	if end := len(p.Labels); end > start {
		return p.Labels[start:end:end]
	}
	return nil
}

func parseIPv4(f *schemas.Flow, b []byte) (length int, payload []byte) {
	if f.EType = IPv4; len(b) < 20 || b[0]>>4 != 4 {
		return 0, nil
	}
	f.TOS, f.TTL, f.Proto = b[1], b[8], b[9]
	f.SrcAddr, f.DstAddr = netip.AddrFrom4([4]byte(b[12:])), netip.AddrFrom4([4]byte(b[16:]))
	f.Fragment = FragmentOf(be.Uint16(b[6:]))
	if n := int(b[0]&0xf) * 4; n >= 20 && f.Fragment != schemas.LaterFragment {
		payload = skip(b, n)
		parseTransport(f, payload)
	}
	return int(be.Uint16(b[2:])), payload
}

// FragmentOf reads the flags and the fragment offset of an IPv4 header.
func FragmentOf(flagsAndOffset uint16) schemas.Fragment {
	const moreFragments, offset = 0x2000, 0x1fff
	switch {
	case flagsAndOffset&offset != 0:
		return schemas.LaterFragment
	case flagsAndOffset&moreFragments != 0:
		return schemas.FirstFragment
	}
	return 0
}

func parseIPv6(f *schemas.Flow, b []byte) (length int, payload []byte) {
	if f.EType = IPv6; len(b) < 40 || b[0]>>4 != 6 {
		return 0, nil
	}
	f.TOS, f.TTL = uint8(be.Uint16(b)>>4), b[7]
	f.SrcAddr, f.DstAddr = netip.AddrFrom16([16]byte(b[8:])), netip.AddrFrom16([16]byte(b[24:]))
	f.Proto, f.Fragment, payload = skipExtensions(b[6], b[40:])
	parseTransport(f, payload)
	// A jumbogram, or a segment that a host has yet to split, has a payload length of 0.
	if n := int(be.Uint16(b[4:])); n != 0 || b[6] == noNextHeader {
		length = 40 + n
	}
	return length, payload
}

// skipExtensions passes over IPv6 extension headers. The payload is nil if they
// are cut off, or if this is not a packet's first fragment.
func skipExtensions(next uint8, b []byte) (proto uint8, part schemas.Fragment, payload []byte) {
	for len(b) >= 2 {
		switch next {
		case 0, 43, 60: // hop-by-hop, routing, destination
			next, b = b[0], skip(b, 8+8*int(b[1]))
		case 51: // authentication
			next, b = b[0], skip(b, 8+4*int(b[1]))
		case 44: // fragment
			if len(b) >= 4 { // IPv6 has the flags after the offset
				part = FragmentOf(bits.RotateLeft16(be.Uint16(b[2:]), -3))
			}
			if len(b) < 8 || part == schemas.LaterFragment {
				return b[0], part, nil
			}
			next, b = b[0], b[8:]
		default:
			return next, part, b
		}
	}
	return next, part, nil
}

func parseTransport(f *schemas.Flow, b []byte) {
	switch f.Proto {
	case TCP, UDP, sctp:
		if len(b) >= 4 {
			f.SrcPort, f.DstPort = be.Uint16(b), be.Uint16(b[2:])
		}
		if f.Proto == TCP && len(b) >= 14 {
			f.TCPFlags = be.Uint16(b[12:]) & 0xfff
		}
	case ICMP, ICMPv6:
		if len(b) >= 2 {
			f.ICMPType, f.ICMPCode = b[0], b[1]
		}
	}
}

// unwrap strips a tunnel's own header from an IP payload.
func unwrap(proto uint8, b []byte) (etype uint16, inner []byte) {
	switch proto {
	case ethernetInIP:
		return Ethernet, b
	case UDP:
		return Ethernet, skip(b, 16)
	case gre:
		if len(b) < 4 || b[1]&7 != 0 { // version 1 is PPTP
			return 0, nil
		}
		n := 4
		for _, flag := range [...]byte{0x80, 0x20, 0x10} { // checksum, key, sequence
			if b[0]&flag != 0 {
				n += 4
			}
		}
		return be.Uint16(b[2:]), skip(b, n)
	}
	return IPType(b), b
}

func skip(b []byte, n int) []byte {
	if n > len(b) {
		return nil
	}
	return b[n:]
}
