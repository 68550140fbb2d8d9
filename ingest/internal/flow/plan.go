package flow

import (
	"slices"

	"github.com/weirflow/weir/schemas"
)

// A window is a record and the lead bytes that come before it. Those let a
// number of any size be read with one load, of the 8 bytes that end where it
// ends, and a mask. A message's header provides them for its first record.
type window []byte

const lead = 8

// field is a position in a record. The zero field is absent, and reads as 0.
type field struct{ end, size uint16 }

func (w window) uint(f field) uint64 {
	return be.Uint64(w[f.end:]) & (1<<(8*uint(f.size)) - 1)
}

func (w window) bytes(f field) []byte {
	end := lead + int(f.end)
	return w[end-int(f.size) : end : end]
}

// layout says where a record's values are.
type layout struct {
	slots  [numSlots]field
	custom []field // one for each custom column; empty if the template has none of them
}

// binding ties a template's field to a slot or, from numSlots, a custom column.
type binding struct{ field, target uint16 }

func (l *layout) place(bindings []binding, positions []field) {
	for _, b := range bindings {
		if b.target < uint16(numSlots) {
			l.slots[b.target] = positions[b.field]
		} else {
			l.custom[b.target-uint16(numSlots)] = positions[b.field]
		}
	}
}

// plan is what a template means for flows, worked out once.
type plan struct {
	bindings []binding
	layout   layout           // exact unless the template has variable lengths
	element  [numSlots]uint16 // the element in each slot, or 0

	// Groups of slots that most templates lack.
	hasNAT, hasRate, hasReverse, hasExtras, hasFallbacks, hasTotals, hasNATEvent, hasLayers, hasFragments bool

	natAction schemas.NATAction // of every record, if they have no IE 230
}

// binder ties the fields of one template to a plan's slots.
type binder struct {
	*plan
	specs []spec
	kind  schemas.FlowType
}

// find returns the first field from an index on that is one of the elements, or -1.
func (b binder) find(from int, enterprise uint32, ids ...uint16) int {
	for i := from; i < len(b.specs); i++ {
		s := b.specs[i]
		if b.kind == schemas.NetFlow9 && enterprise == ciscoPEN && s.id&enterpriseBit != 0 {
			s.enterprise, s.id = ciscoPEN, s.id&^enterpriseBit
		}
		if s.enterprise == enterprise && s.length != 0 && slices.Contains(ids, s.id) {
			return i
		}
	}
	return -1
}

// bind gives a field to a slot that has none yet.
func (b binder) bind(s slot, i int) {
	if i >= 0 && b.element[s] == 0 {
		b.element[s] = b.specs[i].id
		b.bindings = append(b.bindings, binding{uint16(i), uint16(s)})
	}
}

// bindTwice binds the first of some elements, and the slot for a repeat of it.
func (b binder) bindTwice(s slot, enterprise uint32, ids ...uint16) {
	if first := b.find(0, enterprise, ids...); first >= 0 {
		b.bind(s, first)
		b.bind(s+sSrcAddr2-sSrcAddr, b.find(first+1, enterprise, ids...))
	}
}

// bindClientAndServer makes the client the source, since it is the initiator. Where
// a record has a source too, that may be either end, and goes only with its own counters.
func (b binder) bindClientAndServer() {
	if b.find(0, ciscoPEN, ciscoClient4, ciscoClient6) < 0 || b.find(0, 0, 8, 27) >= 0 && b.find(0, 0, 1, 85) >= 0 {
		return
	}
	b.bindTwice(sSrcAddr, ciscoPEN, ciscoClient4, ciscoClient6)
	b.bindTwice(sDstAddr, ciscoPEN, ciscoServer4, ciscoServer6)
	b.bind(sSrcPort, b.find(0, ciscoPEN, ciscoClientPort))
	b.bind(sDstPort, b.find(0, ciscoPEN, ciscoServerPort))
}

func (p *plan) bind(specs []spec, kind schemas.FlowType, custom []schemas.CustomColumn) {
	b := binder{p, specs, kind}
	find, bind := b.find, b.bind
	b.bindClientAndServer()
	for s, ids := range map[slot][]uint16{
		sSrcAddr: {8, 27}, sDstAddr: {12, 28}, sProto: {4}, sSrcPort: {7}, sDstPort: {11}, sTCPFlags: {6}, sTOS: {5},
	} {
		b.bindTwice(s, 0, ids...)
	}
	for s := range numSlots {
		for _, id := range elements[s] {
			bind(s, find(0, 0, id))
		}
		for _, id := range reverseElements[s] {
			bind(s, find(0, reversePEN, id))
		}
	}
	// The responder's counters. Huawei uses 232 for something else, without 231.
	if client := find(0, ciscoPEN, ciscoClientBytes); client >= 0 && p.element[sBytes] == 0 {
		bind(sBytes, client)
		bind(sRevBytes, find(0, ciscoPEN, ciscoServerBytes))
		bind(sRevPackets, find(0, 0, 299))
	} else if p.element[sBytes] == ieInitiatorOctets {
		bind(sRevBytes, find(0, 0, 232))
		bind(sRevPackets, find(0, 0, 299))
	}
	for s, i := sJuniper, find(0, juniperPEN, juniperProperties); s < numSlots && i >= 0; s, i = s+1, find(i+1, juniperPEN, juniperProperties) {
		bind(s, i)
	}
	for column, c := range custom {
		if i := find(0, c.Enterprise, c.Field); i >= 0 {
			p.bindings = append(p.bindings, binding{uint16(i), uint16(numSlots) + uint16(column)})
			p.layout.custom = make([]field, len(custom))
		}
	}
	p.hasNAT = p.has(sSrcNAT, sDstNAT, sSrcPortNAT, sDstPortNAT)
	p.hasRate = p.has(sRate, sInterval, sPopulation, sProbability, sFlowInterval)
	p.hasReverse = p.has(sRevBytes, sRevPackets)
	p.hasExtras = p.has(sSrcUDPPort, sDstUDPPort, sDSCP, sSrcNet, sDstNet, sRD, sVRFName, sEvent, sJuniper, sExporter4, sExporter6)
	p.hasFallbacks = p.has(sPostSrcMAC, sPostDstMAC, sDot1qVLAN, sPostDot1qVLAN, sSrcNAT6, sDstNAT6)
	p.hasTotals = slices.ContainsFunc(counterSlots[:], func(s slot) bool { return slices.Contains(totalElements, p.element[s]) })
	p.hasLayers = p.has(sSection, sLayer2Bytes, sDot1qVLAN, sCustomerVLAN) || isLayer2(p.element[sBytes]) || p.element[sBytes] == ieInitiatorOctets
	p.hasFragments = p.has(sFragmentOffset, sFragmentFlags, sExtensionHeaders)
	p.natAction = p.impliedNATAction(len(specs))
	p.hasNATEvent = p.natAction != 0 || p.has(sNATEvent) || p.hasNAT && p.has(sEvent)
}

func (p *plan) has(slots ...slot) bool {
	return slices.ContainsFunc(slots, func(s slot) bool { return p.element[s] != 0 })
}
