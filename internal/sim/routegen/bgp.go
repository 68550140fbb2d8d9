package routegen

import (
	"bytes"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// families has the AFI and SAFI of each family, as on the wire.
var families = [...][3]byte{
	schemas.IPv4Unicast: {0, 1, 1}, schemas.IPv6Unicast: {0, 2, 1},
	schemas.IPv4Labeled: {0, 1, 4}, schemas.IPv6Labeled: {0, 2, 4},
	schemas.IPv4VPN: {0, 1, 128}, schemas.IPv6VPN: {0, 2, 128},
}

func isVPN(f schemas.Family) bool { return f == schemas.IPv4VPN || f == schemas.IPv6VPN }

// Path attributes, each as its flags and its type.
const (
	attrOrigin              = 0x4001
	attrASPath              = 0x4002
	attrNextHop             = 0x4003
	attrMED                 = 0x8004
	attrLocalPref           = 0x4005
	attrCommunities         = 0xc008
	attrReach               = 0x800e
	attrUnreach             = 0x800f
	attrExtendedCommunities = 0xc010
	attrLargeCommunities    = 0xc020
)

var marker = bytes.Repeat([]byte{0xff}, 16)

func appendMessage(b []byte, kind byte, body []byte) []byte {
	const headerLen = 19
	b = be.AppendUint16(append(b, marker...), uint16(headerLen+len(body)))
	return append(append(b, kind), body...)
}

// appendOpen offers four-byte AS numbers and every family.
func appendOpen(b []byte, as uint32, id netip.Addr) []byte {
	const open, version, asTrans, holdTime, capabilities, multiprotocol, fourByteAS = 1, 4, 23456, 180, 2, 1, 65
	offers := be.AppendUint32([]byte{fourByteAS, 4}, as)
	for _, f := range families[1:] {
		offers = append(offers, multiprotocol, 4, f[0], f[1], 0, f[2])
	}
	if as > 0xffff {
		as = asTrans
	}
	body := appendID(be.AppendUint16(be.AppendUint16([]byte{version}, uint16(as)), holdTime), id)
	body = append(body, byte(2+len(offers)), capabilities, byte(len(offers)))
	return appendMessage(b, open, append(body, offers...))
}

// appendUpdate encodes an announcement, a withdrawal, or an End-of-RIB, which
// is a withdrawal of nothing.
func appendUpdate(b []byte, u *schemas.RouteUpdate) []byte {
	const update = 2
	var withdrawn, attrs, announced []byte
	family, routes := families[u.Family], appendRoutes(nil, u)
	switch classic := u.Family == schemas.IPv4Unicast; {
	case u.Action != schemas.Announce && classic:
		withdrawn = routes
	case u.Action != schemas.Announce:
		attrs = appendAttr(nil, attrUnreach, append(family[:], routes...))
	case classic && u.NextHop.Is4():
		attrs, announced = appendAttr(appendAttrs(nil, u), attrNextHop, u.NextHop.AsSlice()), routes
	default:
		hop := u.NextHop.AsSlice()
		if family[1] == 2 { // an IPv4 next hop is mapped
			mapped := u.NextHop.As16()
			hop = mapped[:]
		}
		if isVPN(u.Family) {
			hop = append(make([]byte, 8), hop...)
		}
		reach := slices.Concat(family[:], []byte{byte(len(hop))}, hop, []byte{0}, routes)
		attrs = appendAttr(appendAttrs(nil, u), attrReach, reach)
	}
	body := append(be.AppendUint16(nil, uint16(len(withdrawn))), withdrawn...)
	body = append(be.AppendUint16(body, uint16(len(attrs))), attrs...)
	return appendMessage(b, update, append(body, announced...))
}

func appendRoutes(b []byte, u *schemas.RouteUpdate) []byte {
	for _, r := range u.Routes {
		start := len(b)
		b = append(b, 0)
		if u.Family != schemas.IPv4Unicast && u.Family != schemas.IPv6Unicast {
			b = append(b, byte(r.Label>>12), byte(r.Label>>4), byte(r.Label<<4)|1) // bottom of stack
		}
		if isVPN(u.Family) {
			b = be.AppendUint64(b, uint64(r.RD))
		}
		b[start] = byte(8*(len(b)-start-1) + r.Prefix.Bits())
		b = append(b, r.Prefix.Addr().AsSlice()[:(r.Prefix.Bits()+7)/8]...)
	}
	return b
}

// appendSegments appends AS numbers in as many segments as they need.
func appendSegments(path []byte, kind schemas.SegmentType, numbers []uint32) []byte {
	for segment := range slices.Chunk(numbers, 255) {
		path = append(path, byte(kind), byte(len(segment)))
		for _, as := range segment {
			path = be.AppendUint32(path, as)
		}
	}
	return path
}

func appendAttrs(b []byte, u *schemas.RouteUpdate) []byte {
	a, sequence := u.Attributes, len(u.Attributes.ASPath)
	if a.EndsInSet {
		sequence = int(a.PathLength) - 1
	}
	path := appendSegments(nil, schemas.ASConfedSequence, u.ConfederationPath)
	path = appendSegments(appendSegments(path, schemas.ASSequence, a.ASPath[:sequence]), schemas.ASSet, a.ASPath[sequence:])
	var communities, large, targets []byte
	for _, t := range u.RouteTargets {
		const subtype = 2
		targets = be.AppendUint64(targets, uint64(t)>>48<<56|subtype<<48|uint64(t)<<16>>16)
	}
	for _, c := range a.Communities {
		communities = be.AppendUint32(communities, uint32(c))
	}
	for _, c := range a.LargeCommunities {
		large = be.AppendUint32(be.AppendUint32(be.AppendUint32(large, c.Global), c.Local1), c.Local2)
	}
	b = appendAttr(appendAttr(b, attrOrigin, []byte{a.Origin}), attrASPath, path)
	if a.MED != 0 {
		b = appendAttr(b, attrMED, be.AppendUint32(nil, a.MED))
	}
	b = appendAttr(b, attrLocalPref, be.AppendUint32(nil, a.LocalPref))
	if communities != nil {
		b = appendAttr(b, attrCommunities, communities)
	}
	if targets != nil {
		b = appendAttr(b, attrExtendedCommunities, targets)
	}
	if large != nil {
		b = appendAttr(b, attrLargeCommunities, large)
	}
	return b
}

func appendAttr(b []byte, kind uint16, value []byte) []byte {
	const extendedLength = 0x1000
	if len(value) > 255 {
		return append(be.AppendUint16(be.AppendUint16(b, kind|extendedLength), uint16(len(value))), value...)
	}
	return append(append(be.AppendUint16(b, kind), byte(len(value))), value...)
}
