package flow

import (
	"bytes"
	"cmp"
	"math"
	"net/netip"

	"github.com/weirflow/weir/ingest/internal/packet"
	"github.com/weirflow/weir/schemas"
)

// statusDropped is RFC 7270's "dropped, for an unknown reason".
const statusDropped = 128

// recordReader turns the records of one data set into flows.
type recordReader struct {
	*Decoder
	m      *message
	t      *template
	id     uint16
	l      *layout
	length int // of the current record

	isSample bool // the current record is one sampled packet
	sample   packet.Sizes

	mayWait     bool   // for a sampling rate
	firstSerial uint64 // of the sets that are held from this one

	// Options cannot change within a set, so its flows share these look-ups.
	query        rateQuery
	rateOwner    *exporter
	rate         uint32
	rateExpected bool
	bootTime     uint64
	hasBoot      bool
}

// flows appends a record's flow, and its reverse if it is a biflow.
func (r *recordReader) flows(dst []schemas.Flow, w window) []schemas.Flow {
	t, s := r.t, &r.l.slots
	dst, f := r.m.begin(dst)
	f.Bytes, f.Packets = w.uint(s[sBytes]), w.uint(s[sPackets])
	f.InIf, f.OutIf = uint32(w.uint(s[sInIf])), uint32(w.uint(s[sOutIf]))
	f.InVRF, f.OutVRF = uint32(w.uint(s[sInVRF])), uint32(w.uint(s[sOutVRF]))
	f.SrcMAC, f.DstMAC = schemas.MAC(w.uint(s[sSrcMAC])), schemas.MAC(w.uint(s[sDstMAC]))
	f.SrcVLAN, f.DstVLAN = uint16(w.uint(s[sSrcVLAN]))&0xfff, uint16(w.uint(s[sDstVLAN]))&0xfff
	f.TTL, f.ForwardingStatus = uint8(w.uint(s[sTTL])), uint8(w.uint(s[sStatus]))
	if direction := w.uint(s[sDirection]); s[sDirection].size != 0 && direction <= 1 {
		f.Direction = schemas.Ingress + schemas.Direction(direction)
	}
	r.readHeader(f, w)
	if t.hasFragments {
		f.Fragment = r.fragment(f, w)
	}
	if t.hasExtras {
		r.readExtras(f, w)
	}
	if s[sLabel].size != 0 {
		r.readLabels(f, w)
	}
	if t.element[sSection] == 0 || !r.readSection(f, w) {
		r.readRoute(f, w)
	}
	if s[sProto2].size != 0 && r.m.owner.tunnels.Decapsulates(f) {
		r.readInner(f, w)
	}
	if t.hasNAT {
		f.SrcAddrNAT, f.DstAddrNAT = specified(w.bytes(s[sSrcNAT])), specified(w.bytes(s[sDstNAT]))
		f.SrcPortNAT, f.DstPortNAT = uint16(w.uint(s[sSrcPortNAT])), uint16(w.uint(s[sDstPortNAT]))
	}
	if t.hasFallbacks {
		r.readFallbacks(f, w)
	}
	if len(r.l.custom) > 0 {
		r.readCustom(f, w)
	}
	f.FlowStart, f.FlowEnd = r.times(w, sStart, sEnd)
	owner := r.m.owner
	if len(owner.vrfs) > 0 {
		in, out := owner.vrfs[f.InVRF], owner.vrfs[f.OutVRF]
		f.InRD, f.OutRD = cmp.Or(f.InRD, in.rd), cmp.Or(f.OutRD, out.rd)
		f.InVRFName, f.OutVRFName = cmp.Or(f.InVRFName, in.name), cmp.Or(f.OutVRFName, out.name)
	}
	isEvent := t.hasNATEvent && r.config.OnNAT != nil && r.readNAT(&r.natEvent, f, w)
	if isEvent && !r.natEvent.IsFlow {
		r.yieldNAT()
		return dst[:len(dst)-1]
	}
	// A held record is read again, so nothing before this may have a lasting effect.
	if expected := r.readRate(f, w); expected && r.mayWait && r.holdForRate(w) {
		return dst[:len(dst)-1]
	}
	if isEvent {
		r.yieldNAT()
	}
	if t.hasReverse || t.hasTotals || owner.options.ReplyCounters {
		return r.finishCounters(dst, w)
	}
	r.measure(f, w)
	return r.finish(dst, r.m)
}

// readHeader reads the network and transport fields.
func (r *recordReader) readHeader(f *schemas.Flow, w window) {
	s := &r.l.slots
	src, dst := w.bytes(s[sSrcAddr]), w.bytes(s[sDstAddr])
	// A template for both families leaves one pair of addresses zero.
	if s[sSrcAddr2].size != 0 && allZero(src) && allZero(dst) {
		src2, dst2 := w.bytes(s[sSrcAddr2]), w.bytes(s[sDstAddr2])
		version := w.uint(s[sIPVersion])
		if !allZero(src2) || !allZero(dst2) || version != 0 && (version == 4) == (len(src2) == 4) {
			src, dst = src2, dst2
		}
	}
	if setAddresses(f, src, dst); f.EType == 0 {
		f.EType = uint16(w.uint(s[sEType]))
	}
	f.Proto, f.TOS = uint8(w.uint(s[sProto])), uint8(w.uint(s[sTOS]))
	f.SrcPort, f.DstPort = uint16(w.uint(s[sSrcPort])), uint16(w.uint(s[sDstPort]))
	f.TCPFlags = uint16(w.uint(s[sTCPFlags])) & 0xfff
	if s[sProto].size == 0 {
		f.Proto = r.impliedProtocol(f, w)
	}
	if !isICMP(f) {
		return
	}
	typeCode := r.icmpTypeCode(w)
	if !r.t.has(sICMP4, sICMP6, sICMPType, sICMPType6) {
		typeCode = uint64(f.DstPort) // as NetFlow v5 has it
	}
	f.ICMPType, f.ICMPCode = uint8(typeCode>>8), uint8(typeCode)
}

// fragment reads the fragment fields of IPv4's header, which serve both families,
// or else the list of IPv6's extension headers.
func (r *recordReader) fragment(f *schemas.Flow, w window) schemas.Fragment {
	s := &r.l.slots
	if part := packet.FragmentOf(uint16(w.uint(s[sFragmentFlags]))<<8&0xe000 | uint16(w.uint(s[sFragmentOffset]))); part != 0 {
		return part
	}
	// The list's bits have been numbered from either end, so the ports must agree with it.
	const first, later = 1 << 4, 1 << 6
	switch headers, hasPorts := w.uint(s[sExtensionHeaders]), f.SrcPort|f.DstPort != 0; {
	case f.Proto != packet.TCP && f.Proto != packet.UDP:
	case headers&first != 0 && hasPorts:
		return schemas.FirstFragment
	case headers&later != 0 && !hasPorts:
		return schemas.LaterFragment
	}
	return 0
}

func (r *recordReader) icmpTypeCode(w window) uint64 {
	s := &r.l.slots
	return cmp.Or(w.uint(s[sICMP4]), w.uint(s[sICMP6]), w.uint(s[sICMPType])<<8|w.uint(s[sICMPCode]), w.uint(s[sICMPType6])<<8|w.uint(s[sICMPCode6]))
}

// impliedProtocol infers the protocol of a record without IE 4, from the elements that only one protocol has.
func (r *recordReader) impliedProtocol(f *schemas.Flow, w window) uint8 {
	t, s := r.t, &r.l.slots
	hasPorts := t.has(sSrcPort, sDstPort, sSrcUDPPort, sDstUDPPort)
	switch {
	case t.has(sICMP4, sICMP6, sICMPType, sICMPType6) && (!hasPorts || r.icmpTypeCode(w) != 0): // an echo reply is all zeros
		if f.EType == packet.IPv6 || f.EType != packet.IPv4 && !t.has(sICMP4, sICMPType) {
			return packet.ICMPv6
		}
		return packet.ICMP
	case w.uint(s[sSrcUDPPort])|w.uint(s[sDstUDPPort]) != 0:
		return packet.UDP
	case t.element[sDstPort] == ieTCPDstPort && f.DstPort != 0:
		return packet.TCP
	}
	return 0
}

func isICMP(f *schemas.Flow) bool { return f.Proto == packet.ICMP || f.Proto == packet.ICMPv6 }

// readInner replaces a tunnel's header with the one that the record repeats.
func (r *recordReader) readInner(f *schemas.Flow, w window) {
	s := &r.l.slots
	src, dst := w.bytes(s[sSrcAddr2]), w.bytes(s[sDstAddr2])
	if allZero(src) && allZero(dst) {
		return
	}
	setAddresses(f, src, dst)
	f.Proto, f.TOS = uint8(w.uint(s[sProto2])), uint8(w.uint(s[sTOS2]))
	f.SrcPort, f.DstPort = uint16(w.uint(s[sSrcPort2])), uint16(w.uint(s[sDstPort2]))
	f.TCPFlags = uint16(w.uint(s[sTCPFlags2])) & 0xfff
	if isICMP(f) {
		f.ICMPType, f.ICMPCode = uint8(f.DstPort>>8), uint8(f.DstPort)
	}
	forgetRoute(f)
}

// forgetRoute clears what the exporter said of the route to a tunnel's end.
func forgetRoute(f *schemas.Flow) {
	f.SrcPrefix, f.DstPrefix, f.SrcAS, f.DstAS, f.DstPeerAS, f.DstAttributes = netip.Prefix{}, netip.Prefix{}, 0, 0, 0, nil
}

func (r *recordReader) readRoute(f *schemas.Flow, w window) {
	s := &r.l.slots
	f.SrcAS, f.DstAS, f.DstPeerAS = asNumber(w.uint(s[sSrcAS])), asNumber(w.uint(s[sDstAS])), asNumber(w.uint(s[sDstPeerAS]))
	srcBits, dstBits := w.uint(s[sSrcMask4]), w.uint(s[sDstMask4])
	if f.EType == packet.IPv6 { // some exporters use IPv4's elements for both families
		srcBits, dstBits = cmp.Or(w.uint(s[sSrcMask6]), srcBits), cmp.Or(w.uint(s[sDstMask6]), dstBits)
	}
	f.SrcPrefix, f.DstPrefix = prefix(f.SrcAddr, srcBits), prefix(f.DstAddr, dstBits)
	// BGP's next hop comes first, because it is the one that routes have.
	for hop := sBGPHop4; hop <= sHop6 && !f.NextHop.IsValid(); hop++ {
		if s[hop].size != 0 {
			f.NextHop = nextHop(w.bytes(s[hop]))
		}
	}
}

// asNumber reads an AS number. Juniper sends all ones when it knows none.
func asNumber(n uint64) uint32 {
	if n >= math.MaxUint32 {
		return 0
	}
	return uint32(n)
}

// readExtras reads the elements that few exporters send.
func (r *recordReader) readExtras(f *schemas.Flow, w window) {
	s := &r.l.slots
	f.SrcPort = cmp.Or(f.SrcPort, uint16(w.uint(s[sSrcUDPPort])))
	f.DstPort = cmp.Or(f.DstPort, uint16(w.uint(s[sDstUDPPort])))
	f.TOS = cmp.Or(f.TOS, uint8(w.uint(s[sDSCP]))<<2)
	if f.EType == 0 { // an aggregated flow has prefixes in place of addresses
		setAddresses(f, w.bytes(s[sSrcNet]), w.bytes(s[sDstNet]))
	}
	if rd, name := schemas.RD(w.uint(s[sRD])), r.intern(text(w.bytes(s[sVRFName]))); f.Direction == schemas.Egress {
		f.OutRD, f.OutVRFName = rd, name
	} else {
		f.InRD, f.InVRFName = rd, name
	}
	if f.ForwardingStatus == 0 && (w.uint(s[sEvent]) == eventDenied || r.hasJuniperException(w)) {
		f.ForwardingStatus = statusDropped
	}
	if r.m.sender.reportsIdentity() {
		r.learnIdentity(r.m, cmp.Or(specified(w.bytes(s[sExporter4])), specified(w.bytes(s[sExporter6]))))
	}
}

// intern returns a name as a string, without allocating for one that came lately.
func (d *Decoder) intern(b []byte) string {
	const maxNames = 1024
	name, ok := d.names[string(b)]
	if !ok && len(b) > 0 {
		if name = string(b); len(d.names) >= maxNames {
			clear(d.names)
		}
		put(&d.names, name, name)
	}
	return name
}

// hasJuniperException reports whether inline monitoring says that the packet was
// dropped. Its properties share one element, whose first six bits tell them apart.
func (r *recordReader) hasJuniperException(w window) bool {
	const forwardingException = 2
	for _, at := range r.l.slots[sJuniper:] {
		if b := w.bytes(at); len(b) > 0 && b[0]>>2 == forwardingException && (b[0]&3 != 0 || !allZero(b[1:])) {
			return true
		}
	}
	return false
}

// readFallbacks is for templates that have two elements for one column, of which
// each record fills the one that applies.
func (r *recordReader) readFallbacks(f *schemas.Flow, w window) {
	s := &r.l.slots
	f.SrcMAC = cmp.Or(f.SrcMAC, schemas.MAC(w.uint(s[sPostSrcMAC])))
	f.DstMAC = cmp.Or(f.DstMAC, schemas.MAC(w.uint(s[sPostDstMAC])))
	f.SrcVLAN = cmp.Or(f.SrcVLAN, uint16(w.uint(s[sDot1qVLAN]))&0xfff)
	f.DstVLAN = cmp.Or(f.DstVLAN, uint16(w.uint(s[sPostDot1qVLAN]))&0xfff)
	f.SrcAddrNAT = cmp.Or(f.SrcAddrNAT, specified(w.bytes(s[sSrcNAT6])))
	f.DstAddrNAT = cmp.Or(f.DstAddrNAT, specified(w.bytes(s[sDstNAT6])))
}

func (r *recordReader) readLabels(f *schemas.Flow, w window) {
	start := len(r.packets.Labels)
	end := start // zeros are an explicit null if a label follows them, and unused fields if not
	for _, at := range r.l.slots[sLabel : sLabel+numLabels] {
		entry := w.uint(at)
		if at.size == 4 { // with the TTL, which the element should leave out
			entry >>= 8
		}
		if at.size == 0 {
			break
		}
		if r.packets.Labels = append(r.packets.Labels, uint32(entry>>4)&0xfffff); entry != 0 {
			end = len(r.packets.Labels)
		}
		if entry&1 != 0 {
			break // the bottom of the stack
		}
	}
	r.packets.Labels = r.packets.Labels[:end]
	f.MPLSLabels = r.packets.Stack(start)
}

// readSection reads a record that holds one sampled packet. It reports whether
// the packet was decapsulated.
func (r *recordReader) readSection(f *schemas.Flow, w window) (decapsulated bool) {
	section, etype := w.bytes(r.l.slots[sSection]), uint16(packet.Ethernet)
	switch r.t.element[sSection] {
	case ieIPSection:
		etype = packet.IPType(section)
	case ieMPLSSection:
		etype = packet.MPLS
	}
	r.sample = r.packets.Parse(f, etype, section, r.m.owner.tunnels)
	if r.isSample = f.Packets <= 1; r.isSample {
		f.Bytes = cmp.Or(w.uint(r.l.slots[sFrameSize]), f.Bytes, uint64(r.sample.IP), uint64(len(section)))
		f.Packets = 1
	}
	return r.packets.Decapsulated
}

func (r *recordReader) readCustom(f *schemas.Flow, w window) {
	start := len(r.values)
	for i, at := range r.l.custom {
		var v schemas.CustomValue
		switch b := w.bytes(at); {
		case len(b) == 0:
		case r.config.Custom[i].Kind == schemas.CustomNumber:
			v.Number = w.uint(at)
		case r.config.Custom[i].Kind == schemas.CustomText:
			v.Bytes = bytes.TrimRight(b, "\x00")
		case len(b) == 4 || len(b) == 16:
			v.Bytes = b
		}
		r.values = append(r.values, v)
	}
	f.Custom = r.values[start:len(r.values):len(r.values)]
}
