package flow

import (
	"github.com/weirflow/weir/ingest/internal/packet"
	"github.com/weirflow/weir/schemas"
)

// Exporters count bytes at different layers. This file gives each flow its bytes
// at the IP layer and as Ethernet frames, so that all can be summed.

const minIPHeader = 20

// measureSample sets the sizes of a flow that is one sampled packet, of f.Bytes bytes. Of
// those, stripped are not among its headers: the FCS, and tags taken off before.
func measureSample(f *schemas.Flow, s packet.Sizes, stripped uint64) {
	link, ip := uint64(s.Link), uint64(s.IP)
	if s.Framed {
		link = max(link, schemas.EthernetHeader) // the sample may end within it
	}
	// A host that offloads segmentation leaves the length 0, and a forged one can be anything.
	if ip < minIPHeader || ip > f.Bytes {
		ip = f.Bytes - min(f.Bytes, link+stripped)
	}
	if !s.Framed {
		link += schemas.EthernetHeader
	}
	f.SetIPBytes(ip)
	f.FrameBytes = max(f.Bytes, link+ip+schemas.EthernetFCS, schemas.MinFrame) // many exporters leave the FCS out
}

// measure sets the sizes of a record's flow, once its counters are final.
func (r *recordReader) measure(f *schemas.Flow, w window) {
	if !r.t.hasLayers {
		f.SetIPBytes(f.Bytes)
		return
	}
	s := &r.l.slots
	var tags uint64 // IE 58 may be a port's VLAN, but these two are in the frame
	for _, tag := range [...]slot{sDot1qVLAN, sCustomerVLAN} {
		if w.uint(s[tag])&0xfff != 0 {
			tags += f.Packets * schemas.EthernetTag
		}
	}
	switch element := r.t.element[sBytes]; {
	case r.isSample && !f.Reverse && f.Packets == 1:
		measureSample(f, r.sample, 0)
	case isLayer2(element):
		link := f.Packets*uint64(schemas.EthernetHeader+schemas.EthernetTag*len(f.MPLSLabels)) + tags
		f.SetIPBytes(f.Bytes - min(f.Bytes, link))
		f.FrameBytes = max(f.Bytes+f.Packets*schemas.EthernetFCS, f.Packets*schemas.MinFrame)
	case element == ieInitiatorOctets:
		f.SetIPBytes(f.Bytes + f.Packets*leastHeaders(f))
		f.FrameBytes += tags
	default:
		f.SetIPBytes(f.Bytes)
		f.FrameBytes += tags
		// The record may count the same packets at layer 2 as well.
		if frames := w.uint(s[sLayer2Bytes]); element == ieOctets && !f.Reverse && frames > f.Bytes && frames-f.Bytes <= f.Packets*maxLinkHeaders {
			f.FrameBytes = max(frames+f.Packets*schemas.EthernetFCS, f.Packets*schemas.MinFrame)
		}
	}
}

// maxLinkHeaders is more than any stack of tags, labels and pseudowire headers.
const maxLinkHeaders = 256

// isLayer2 reports whether an element counts link-layer headers too, though not the FCS.
func isLayer2(element uint16) bool { return element == ieLayer2Octets || element == ieLayer2Total }

// leastHeaders returns the size of a packet's IP and transport headers, without
// options. IE 231 and 232 count only what follows those.
func leastHeaders(f *schemas.Flow) uint64 {
	n := uint64(minIPHeader)
	if f.EType == packet.IPv6 {
		n = 40
	}
	switch f.Proto {
	case packet.TCP:
		n += 20
	case packet.UDP, packet.ICMP, packet.ICMPv6:
		n += 8
	}
	return n
}
