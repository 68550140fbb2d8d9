package flow

import (
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

// Firewall events (IE 233).
const (
	eventCreated = 1
	eventDeleted = 2
	eventDenied  = 3
	eventUpdated = 5
)

// updateSlots bounds how many connections' updates are remembered. A teardown
// follows its last update at once, so few are enough.
const updateSlots = 4096

// firewallUpdate is what a connection's update events have counted, forward
// and in reverse.
type firewallUpdate struct {
	id          uint64
	last, total [2]uint64
}

// isDuplicateTeardown reports whether a record is a teardown whose bytes were counted
// before. Cisco's ASA sends a connection's last counters twice, in an update
// and in the teardown, unless it is set to send teardowns alone.
func (e *exporter) isDuplicateTeardown(event, id uint64, counts [2]uint64) bool {
	slot := uint32(id * 0x9e3779b97f4a7c15 >> 32 % updateSlots)
	u, found := e.updates[slot]
	found = found && u.id == id
	switch {
	case event == eventUpdated:
		if !found {
			u = firewallUpdate{id: id}
		}
		u.last, u.total = counts, [2]uint64{u.total[0] + counts[0], u.total[1] + counts[1]}
		put(&e.updates, slot, u)
	case event == eventDeleted && found:
		delete(e.updates, slot)
		return counts == u.last || counts == u.total
	}
	return false
}

// finishCounters finishes dst's last flow, whose record has running totals or
// counts both directions. It adds the other direction, if that had traffic.
func (r *recordReader) finishCounters(dst []schemas.Flow, w window) []schemas.Flow {
	t, s, owner, first := r.t, &r.l.slots, r.m.owner, len(dst)-1
	f := &dst[first]
	c := counts{f.Bytes, f.Packets, w.uint(s[sRevBytes]), w.uint(s[sRevPackets])}
	if owner.options.ReplyCounters && !t.hasReverse && t.element[sBytes] != ieOutOctets {
		c[2], c[3] = w.uint(s[sOutBytes]), w.uint(s[sOutPackets])
	}
	var update totalsUpdate
	if t.hasTotals {
		update = r.growth(f, w, &c)
	}
	if t.element[sBytes] == ieInitiatorOctets && t.element[sFlowID] != 0 {
		known := len(owner.updates)
		if owner.isDuplicateTeardown(w.uint(s[sEvent]), w.uint(s[sFlowID]), [2]uint64{c[0], c[2]}) {
			c = counts{}
		}
		r.charge(max(len(owner.updates)-known, 0) * totalsBytes)
	}
	f.Bytes, f.Packets = c[0], c[1]
	r.measure(f, w)
	if dst = r.finish(dst, r.m); len(dst) == first {
		return dst
	}
	if c[2]|c[3] != 0 {
		if dst = r.appendReverse(dst, w, c[2], c[3]); len(dst) == first+1 {
			owner.stats.Flows-- // the record is dropped as a whole
			return dst[:first]
		}
	}
	if t.hasTotals {
		r.updateTotals(r.m, update)
	}
	return dst
}

func (r *recordReader) appendReverse(dst []schemas.Flow, w window, bytes, packets uint64) []schemas.Flow {
	dst = append(dst, dst[len(dst)-1])
	s, f := &r.l.slots, &dst[len(dst)-1]
	reverse(f)
	f.Bytes, f.Packets = bytes, packets
	f.TCPFlags, f.TOS = uint16(w.uint(s[sRevTCPFlags]))&0xfff, uint8(w.uint(s[sRevTOS]))
	if typeCode := w.uint(s[sRevICMP]); isICMP(f) {
		f.ICMPType, f.ICMPCode = uint8(typeCode>>8), uint8(typeCode)
	}
	if in := w.uint(s[sRevInIf]); in != 0 {
		f.InIf = uint32(in)
	}
	if out := w.uint(s[sRevOutIf]); out != 0 {
		f.OutIf = uint32(out)
	}
	if w.uint(s[sRevEnd]) != 0 {
		f.FlowStart, f.FlowEnd = r.times(w, sRevStart, sRevEnd)
	}
	r.measure(f, w)
	return r.finish(dst, r.m)
}

// reverse swaps a flow's ends, and clears what holds for one direction only.
func reverse(f *schemas.Flow) {
	f.Reverse = true
	f.SrcAddr, f.DstAddr = f.DstAddr, f.SrcAddr
	f.SrcPort, f.DstPort = f.DstPort, f.SrcPort
	f.SrcMAC, f.DstMAC = f.DstMAC, f.SrcMAC
	f.SrcAddrNAT, f.DstAddrNAT = f.DstAddrNAT, f.SrcAddrNAT
	f.SrcPortNAT, f.DstPortNAT = f.DstPortNAT, f.SrcPortNAT
	f.SrcPrefix, f.DstPrefix = f.DstPrefix, f.SrcPrefix
	f.SrcAS, f.DstAS = f.DstAS, f.SrcAS
	f.InIf, f.OutIf = f.OutIf, f.InIf
	f.InVRF, f.OutVRF = f.OutVRF, f.InVRF
	f.InRD, f.OutRD = f.OutRD, f.InRD
	f.InVRFName, f.OutVRFName = f.OutVRFName, f.InVRFName
	if f.DstVLAN != 0 { // a probe on one link has one VLAN for both directions
		f.SrcVLAN, f.DstVLAN = f.DstVLAN, f.SrcVLAN
	}
	if f.Direction != 0 {
		f.Direction = schemas.Ingress + schemas.Egress - f.Direction
	}
	f.NextHop, f.MPLSLabels, f.TTL, f.RouteSource = netip.Addr{}, nil, 0, schemas.RouteNone
	f.DstPeerAS, f.Fragment = 0, 0
}
