package flow

import (
	"cmp"
	"math"
	"net/netip"

	"github.com/weirflow/weir/internal/privateip"
	"github.com/weirflow/weir/schemas"
)

// natEvents gives the meaning of natEvent (IE 230), by RFC 8158. The others are notices.
var natEvents = [...]struct {
	action schemas.NATAction
	kind   schemas.NATKind
}{
	1: {schemas.NATAllocate, schemas.NATSession}, 2: {schemas.NATRelease, schemas.NATSession}, // Cisco's NEL
	4: {schemas.NATAllocate, schemas.NATSession}, 5: {schemas.NATRelease, schemas.NATSession},
	6: {schemas.NATAllocate, schemas.NATSession}, 7: {schemas.NATRelease, schemas.NATSession},
	8: {schemas.NATAllocate, schemas.NATBinding}, 9: {schemas.NATRelease, schemas.NATBinding},
	10: {schemas.NATAllocate, schemas.NATBinding}, 11: {schemas.NATRelease, schemas.NATBinding},
	14: {schemas.NATAllocate, schemas.NATAddress}, 15: {schemas.NATRelease, schemas.NATAddress},
	16: {schemas.NATAllocate, schemas.NATPortBlock}, 17: {schemas.NATRelease, schemas.NATPortBlock},
}

// impliedNATAction recognises the carrier-grade NAT of IOS XR, which has a template
// for each event in place of IE 230. Its releases name only the inside.
func (p *plan) impliedNATAction(fields int) schemas.NATAction {
	switch {
	case p.has(sNATEvent, sEvent, sBytes, sPackets, sSection, sInIf, sOutIf) || !p.has(sInVRF) || !p.has(sSrcAddr):
		return 0
	case p.has(sSrcNAT) && p.has(sSrcPortNAT, sBlockStart):
		return schemas.NATAllocate
	case p.has(sBlockStart), fields == 4 && p.has(sSrcPort) && p.has(sProto):
		return schemas.NATRelease
	}
	return 0
}

// readNAT reads the event of a record whose other fields are in f. It reports
// whether there is one.
func (r *recordReader) readNAT(e *schemas.NATEvent, f *schemas.Flow, w window) bool {
	s := &r.l.slots
	*e = schemas.NATEvent{
		Time: f.Time, EventTime: f.FlowEnd, Site: f.Site, Exporter: r.m.owner.addr, Code: uint8(w.uint(s[sNATEvent])),
		IsFlow: f.Bytes|f.Packets|w.uint(s[sRevBytes])|w.uint(s[sRevPackets]) != 0,
		Action: r.t.natAction, Kind: schemas.NATSession, Proto: f.Proto, VRF: f.InVRF, VRFName: f.InVRFName,
		InsideAddr: f.SrcAddr, InsidePort: f.SrcPort, OutsideAddr: f.SrcAddrNAT, PortStart: f.SrcPortNAT, PortStep: 1,
		RemoteAddr: cmp.Or(f.DstAddr, f.DstAddrNAT), RemotePort: f.DstPort,
	}
	sourceTranslated := translated(f.SrcAddr, f.SrcAddrNAT, f.SrcPort, f.SrcPortNAT)
	inbound := !sourceTranslated && translated(f.DstAddr, f.DstAddrNAT, f.DstPort, f.DstPortNAT)
	switch firewall := w.uint(s[sEvent]); {
	case int(e.Code) < len(natEvents) && natEvents[e.Code].action != 0:
		e.Action, e.Kind = natEvents[e.Code].action, natEvents[e.Code].kind
	case e.Code != 0:
		e.Action, e.Kind = schemas.NATNotice, 0
		return true
	case (firewall == eventCreated || firewall == eventDeleted) && (sourceTranslated || inbound):
		if e.Action, e.IsFlow = schemas.NATAllocate, true; firewall == eventDeleted {
			e.Action = schemas.NATRelease
		}
	case e.Action == 0:
		return false
	}
	if inbound {
		readInboundNAT(e, f)
	} else if softwire := specified(w.bytes(s[sSrcAddr2])); softwire.Is6() {
		e.InsideAddr = softwire // DS-Lite's subscribers all have the same IPv4 addresses
	}
	r.readPorts(e, w)
	if e.Action == schemas.NATAllocate {
		e.EventTime = f.FlowStart
	} else if f.FlowStart < f.FlowEnd {
		e.Since = f.FlowStart
	}
	return true
}

func translated(addr, after netip.Addr, port, portAfter uint16) bool {
	return after.IsValid() && (after != addr || portAfter != 0 && portAfter != port)
}

// readInboundNAT reads a session that began outside. The outside address is
// the destination before translation, except on Cisco's ASA, which always gives
// the real address first and the mapped one second.
func readInboundNAT(e *schemas.NATEvent, f *schemas.Flow) {
	e.RemoteAddr, e.RemotePort = f.SrcAddr, f.SrcPort
	e.VRF, e.VRFName = f.OutVRF, f.OutVRFName
	e.OutsideAddr, e.PortStart, e.InsideAddr, e.InsidePort = f.DstAddr, f.DstPort, f.DstAddrNAT, cmp.Or(f.DstPortNAT, f.DstPort)
	if privateip.Is(e.OutsideAddr) && !privateip.Is(e.InsideAddr) {
		e.OutsideAddr, e.PortStart, e.InsideAddr, e.InsidePort = e.InsideAddr, e.InsidePort, e.OutsideAddr, e.PortStart
	}
}

// readPorts sets the range of ports, and the kind where the fields say more than
// the event does: Cisco's NEL has only "create" and "delete".
func (r *recordReader) readPorts(e *schemas.NATEvent, w window) {
	s := &r.l.slots
	start, end, count := w.uint(s[sBlockStart]), w.uint(s[sBlockEnd]), uint64(uint16(w.uint(s[sBlockSize])))
	switch {
	case e.Kind == schemas.NATPortBlock || start|end|count != 0:
		e.Kind, e.PortStep = schemas.NATPortBlock, max(uint16(w.uint(s[sBlockStep])), 1)
		if end == 0 && count != 0 {
			end = start + (count-1)*uint64(e.PortStep)
		}
		if e.PortStart = uint16(start); end >= start {
			e.PortEnd = uint16(min(end, math.MaxUint16))
		}
	case e.Kind == schemas.NATAddress || !r.t.has(sSrcPort, sSrcPortNAT):
		e.Kind, e.PortStart, e.PortEnd = schemas.NATAddress, 0, math.MaxUint16
	default:
		if !r.t.has(sSrcPortNAT, sDstPortNAT) && e.OutsideAddr.IsValid() {
			e.PortStart = cmp.Or(e.PortStart, e.InsidePort) // only the address is translated
		}
		if e.PortEnd = e.PortStart; !e.RemoteAddr.IsValid() {
			e.Kind = schemas.NATBinding
		}
	}
}

func (r *recordReader) yieldNAT() {
	r.m.sender.productive, r.m.owner.productive = true, true
	r.natEvents++
	r.config.OnNAT(&r.natEvent)
}
