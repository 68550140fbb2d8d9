package flow

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/weirflow/weir/schemas"
)

// Sample formats, from https://sflow.org/sflow_version_5.txt.
const (
	flowSample            = 1
	counterSample         = 2
	expandedFlowSample    = 3
	expandedCounterSample = 4
)

// Counter record formats.
const (
	interfaceCounters = 1
	portName          = 1005
	hostDescription   = 2000
)

const (
	formatDiscarded = 1
	localInterface  = 0x3fffffff // the device itself

	sourcePhysical = 2 // the class of data source that is the host itself
)

func (d *Decoder) sflow(dst []schemas.Flow, m *message, b []byte) (_ []schemas.Flow, first error) {
	x := xdr{b: b, at: 4}
	agent := x.address()
	m.domain = x.uint32() // the sub-agent
	number, uptime, count := x.uint32(), x.uint32(), x.uint32()
	if d.agentUptime = uptime; x.short {
		return dst, errors.New("the header is cut off, or its agent address has an unknown type")
	}
	if m.sender.reportsIdentity() {
		d.identify(m, agent)
	}
	d.observe(m.owner, sequenceKey{m.stream, agent.As16()}, number, 1, true)

	id := agent.As16()
	agentHash := (xxhash.Sum64(id[:]) + uint64(m.domain)) * 0x9e3779b97f4a7c15
	b = b[x.at:]
	for i := range count {
		var format uint32
		var body []byte
		if format, body, b = cutTagged(b); body == nil {
			return dst, cmp.Or(first, fmt.Errorf("the length of sample %d of %d runs past the datagram", i+1, count))
		}
		var err error
		switch format {
		case flowSample, expandedFlowSample:
			dst, err = d.flowSample(dst, m, agentHash, body, format == expandedFlowSample)
		case counterSample, expandedCounterSample:
			err = d.counterSample(m, body, format == expandedCounterSample)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("sample %d: %w", i+1, err)
		}
	}
	return dst, first
}

// pair is a data source's class and index, or an interface's format and value.
// An expanded sample gives each a word, and a plain one packs them into one.
type pair struct{ kind, value uint32 }

func packed(b []byte, valueBits uint) pair {
	return pair{be.Uint32(b) >> valueBits, be.Uint32(b) & (1<<valueBits - 1)}
}

func unpacked(b []byte) pair { return pair{be.Uint32(b), be.Uint32(b[4:])} }

func (p pair) ifIndex() uint32 {
	if p.kind != 0 || p.value == localInterface {
		return 0
	}
	return p.value
}

func (d *Decoder) flowSample(dst []schemas.Flow, m *message, agentHash uint64, b []byte, expanded bool) ([]schemas.Flow, error) {
	// The header: sequence number, source, rate, pool, drops, input, output, record count.
	var source, in, out pair
	var counters sampleCounters
	switch {
	case expanded && len(b) >= 44:
		counters = sampleCounters{be.Uint32(b), be.Uint32(b[12:]), be.Uint32(b[16:]), be.Uint32(b[20:])}
		source, in, out, b = unpacked(b[4:]), unpacked(b[24:]), unpacked(b[32:]), b[40:]
	case !expanded && len(b) >= 32:
		counters = sampleCounters{be.Uint32(b), be.Uint32(b[8:]), be.Uint32(b[12:]), be.Uint32(b[16:])}
		source, in, out, b = packed(b[4:], 24), packed(b[20:], 30), packed(b[24:], 30), b[28:]
	default:
		return dst, fmt.Errorf("its header is cut off at %d bytes", len(b))
	}
	var records sampleRecords
	err := records.collect(b[4:], be.Uint32(b))
	if err != nil && records.header == nil && records.ip == nil {
		return dst, err
	}

	dst, f := m.begin(dst)
	f.FlowStart, f.FlowEnd, f.Packets = m.time, m.time, 1
	f.SamplingRate, f.SamplingSource = d.poolRate(m.owner, sourceKey(agentHash, source), counters), schemas.SamplingRecord
	if f.InIf, f.OutIf = in.ifIndex(), out.ifIndex(); out.kind == formatDiscarded {
		f.ForwardingStatus = statusDropped
	}
	switch index := source.ifIndex(); index {
	case 0:
	case f.InIf:
		f.Direction = schemas.Ingress
	case f.OutIf:
		f.Direction = schemas.Egress
	}
	if failed := d.readRecords(f, &records, m.owner.tunnels); failed != "" && err == nil {
		err = fmt.Errorf("its %s record is cut off", failed)
	}
	return d.finish(dst, m), err
}

// counterSample hands on an interface's counters, and learns the names that some agents send beside them.
func (d *Decoder) counterSample(m *message, b []byte, expanded bool) error {
	if len(b) < 12 {
		return fmt.Errorf("its header is cut off at %d bytes", len(b))
	}
	source, x := packed(b[4:], 24), xdr{b: b, at: 8}
	if expanded {
		source, x.at = unpacked(b[4:]), 12
	}
	e := m.owner
	var name, counters []byte
	var speed uint64
	for count := x.uint32(); count > 0 && !x.short; count-- {
		format, record := x.uint32(), xdr{b: x.opaque()}
		switch {
		case format == interfaceCounters && record.left() >= 16:
			speed, counters = be.Uint64(record.b[8:])/1e6, record.b
		case format == portName:
			name = record.opaque()
		case format == hostDescription && source.kind == sourcePhysical: // virtual machines have their own
			e.learnName(record.opaque())
		}
	}
	if x.short {
		return errors.New("the length of a counter record runs past the sample")
	}
	d.reportCounters(m, counters, name)
	if len(name) > 0 {
		d.learnInterface(e, source.ifIndex(), name, nil, uint32(min(speed, math.MaxUint32)))
	}
	return nil
}
