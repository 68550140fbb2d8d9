package flow

import (
	"cmp"
	"fmt"

	"github.com/weirflow/weir/ingest/internal/packet"
	"github.com/weirflow/weir/schemas"
)

// Flow record formats.
const (
	sampledHeader   = 1
	sampledEthernet = 2
	sampledIPv4     = 3
	sampledIPv6     = 4
	extendedSwitch  = 1001
	extendedRouter  = 1002
	extendedGateway = 1003
	extendedMPLS    = 1006
	extendedNAT     = 1007
	extendedNATPort = 1020
)

// headerTypes maps a sampled header's protocol to an EtherType.
var headerTypes = [...]uint16{1: packet.Ethernet, 11: packet.IPv4, 12: packet.IPv6, 13: packet.MPLS}

// sampleRecords are a flow sample's records. They come in any order and overlap,
// so they are collected first and then read in a fixed one.
type sampleRecords struct {
	header, ethernet, ip, vlans, router, gateway, mpls, nat, natPorts []byte
	addrLen                                                           uint64 // in ip
}

func (r *sampleRecords) collect(b []byte, count uint32) error {
	for i := range count {
		var format uint32
		var body []byte
		if format, body, b = cutTagged(b); body == nil {
			return fmt.Errorf("the length of record %d of %d runs past the sample", i+1, count)
		}
		switch format {
		case sampledHeader:
			if r.header == nil {
				r.header = body
			}
		case sampledEthernet:
			r.ethernet = body
		case sampledIPv4:
			r.ip, r.addrLen = body, 4
		case sampledIPv6:
			r.ip, r.addrLen = body, 16
		case extendedSwitch:
			r.vlans = body
		case extendedRouter:
			r.router = body
		case extendedGateway:
			r.gateway = body
		case extendedMPLS:
			r.mpls = body
		case extendedNAT:
			r.nat = body
		case extendedNATPort:
			r.natPorts = body
		}
	}
	return nil
}

// readRecords fills in a flow. It returns the name of a record that is cut off,
// if one is.
func (d *Decoder) readRecords(f *schemas.Flow, r *sampleRecords, tunnels packet.Tunnels) (failed string) {
	check := func(name string, whole bool) {
		if !whole {
			failed = name
		}
	}
	// Without a header there may be an Ethernet record, whose length includes the FCS.
	sizes, stripped := packet.Sizes{Framed: r.ethernet != nil}, uint64(schemas.EthernetFCS)
	if r.header != nil {
		var whole bool
		sizes, stripped, whole = d.readSampledHeader(f, r.header, tunnels)
		check("sampled header", whole)
	}
	if r.ethernet != nil && f.SrcMAC == 0 {
		check("Ethernet", readSampledEthernet(f, r.ethernet))
	}
	if r.ip != nil && !f.SrcAddr.IsValid() {
		var whole bool
		sizes.IP, whole = readSampledIP(f, r.ip, r.addrLen)
		check("IP", whole)
	}
	measureSample(f, sizes, stripped)
	if !sizes.Framed && len(r.ethernet) >= 4 {
		f.FrameBytes = max(f.FrameBytes, min(uint64(be.Uint32(r.ethernet)), f.Bytes+maxLinkHeaders))
	}
	if r.vlans != nil {
		check("switch", readSwitch(f, r.vlans))
	}
	if r.mpls != nil {
		check("MPLS", d.readMPLS(f, r.mpls))
	}
	if r.router != nil {
		x := xdr{b: r.router}
		f.NextHop = cmp.Or(x.address(), f.NextHop)
		f.SrcPrefix, f.DstPrefix = prefix(f.SrcAddr, uint64(x.uint32())), prefix(f.DstAddr, uint64(x.uint32()))
		check("router", !x.short)
	}
	if r.gateway != nil {
		check("gateway", d.readGateway(f, r.gateway))
	}
	if r.nat != nil {
		x := xdr{b: r.nat}
		f.SrcAddrNAT, f.DstAddrNAT = x.address(), x.address()
		check("NAT", !x.short)
	}
	if r.natPorts != nil {
		x := xdr{b: r.natPorts}
		f.SrcPortNAT, f.DstPortNAT = uint16(x.uint32()), uint16(x.uint32())
		check("NAT port", !x.short)
	}
	if r.header != nil && d.packets.Decapsulated {
		forgetRoute(f)
	}
	return failed
}

func (d *Decoder) readSampledHeader(f *schemas.Flow, b []byte, tunnels packet.Tunnels) (_ packet.Sizes, stripped uint64, whole bool) {
	var etype uint16
	var header []byte
	if len(b) >= 8 {
		if protocol := be.Uint32(b); protocol < uint32(len(headerTypes)) {
			etype = headerTypes[protocol]
		}
		f.Bytes = uint64(be.Uint32(b[4:]))
		var count uint32
		count, header, _ = cutTagged(b[8:]) // the count of bytes stripped is in place of a format
		// Some agents count what they cut off the sample's end as stripped, too.
		if stripped = uint64(count); stripped+uint64(len(header)) >= f.Bytes {
			stripped = min(stripped, schemas.EthernetFCS)
		}
	}
	return d.packets.Parse(f, etype, header, tunnels), stripped, header != nil
}

func readSampledEthernet(f *schemas.Flow, b []byte) bool {
	if len(b) < 24 {
		return false
	}
	f.Bytes = cmp.Or(f.Bytes, uint64(be.Uint32(b)))
	f.SrcMAC, f.DstMAC = schemas.MAC(be.Uint64(b[4:])>>16), schemas.MAC(be.Uint64(b[12:])>>16)
	f.EType = cmp.Or(f.EType, uint16(be.Uint32(b[20:])))
	return true
}

func readSampledIP(f *schemas.Flow, b []byte, addrLen uint64) (length int, whole bool) {
	x := xdr{b: b}
	length = int(x.uint32())
	f.Bytes = cmp.Or(f.Bytes, uint64(length))
	f.Proto = uint8(x.uint32())
	setAddresses(f, x.take(addrLen), x.take(addrLen))
	f.SrcPort, f.DstPort = uint16(x.uint32()), uint16(x.uint32())
	f.TCPFlags, f.TOS = uint16(x.uint32())&0xfff, uint8(x.uint32())
	return length, !x.short
}

func readSwitch(f *schemas.Flow, b []byte) bool {
	if len(b) < 16 {
		return false
	}
	// Agents send 0 or all ones for a VLAN that they do not know.
	if in := be.Uint32(b); in != 0 && in <= 0xfff {
		f.SrcVLAN = uint16(in)
	}
	if out := be.Uint32(b[8:]); out != 0 && out <= 0xfff {
		f.DstVLAN = uint16(out)
	}
	return true
}

// readMPLS takes the stack that the packet came with, or else the one it got.
func (d *Decoder) readMPLS(f *schemas.Flow, b []byte) bool {
	x := xdr{b: b}
	f.NextHop = x.address()
	stack, out := x.words(), x.words()
	if len(stack) == 0 {
		stack = out
	}
	if start := len(d.packets.Labels); f.MPLSLabels == nil {
		for i := range min(len(stack)/4, packet.MaxLabels) {
			d.packets.Labels = append(d.packets.Labels, be.Uint32(stack[4*i:])>>12)
		}
		f.MPLSLabels = d.packets.Stack(start)
	}
	return !x.short
}
