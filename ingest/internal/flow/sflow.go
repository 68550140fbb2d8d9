package flow

import (
	"cmp"
	"errors"
	"fmt"
	"math"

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

	sourceInterface = 0 // classes of data source
	sourcePhysical  = 2
)

func (d *Decoder) sflow(dst []schemas.Flow, m *message, b []byte) (_ []schemas.Flow, first error) {
	x := xdr{b: b, at: 4}
	agent := x.address()
	m.domain = x.uint32() // the sub-agent
	number, _, count := x.uint32(), x.uint32(), x.uint32()
	if x.short {
		return dst, errors.New("the header is cut off, or its agent address has an unknown type")
	}
	if m.sender.reportsIdentity() {
		d.identify(m, agent)
	}
	m.owner.sequences.observe(sequenceKey{m.stream, agent.As16()}, number, 1, true)

	for i := range count {
		format, body := x.uint32(), x.opaque()
		if x.short {
			return dst, cmp.Or(first, fmt.Errorf("the length of sample %d of %d runs past the datagram", i+1, count))
		}
		var err error
		switch format {
		case flowSample, expandedFlowSample:
			dst, err = d.flowSample(dst, m, body, format == expandedFlowSample)
		case counterSample, expandedCounterSample:
			err = d.counterSample(m.owner, body, format == expandedCounterSample)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("sample %d: %w", i+1, err)
		}
	}
	return dst, first
}

// pair reads two values: a word each when expanded, or else one word split at a bit.
func (x *xdr) pair(expanded bool, bit uint) (high, low uint32) {
	if high = x.uint32(); expanded {
		return high, x.uint32()
	}
	return high >> bit, high & (1<<bit - 1)
}

func (d *Decoder) flowSample(dst []schemas.Flow, m *message, b []byte, expanded bool) ([]schemas.Flow, error) {
	x := xdr{b: b}
	x.uint32() // sequence number
	class, source := x.pair(expanded, 24)
	rate := x.uint32()
	x.take(8) // pool and drops
	inFormat, in := x.pair(expanded, 30)
	outFormat, out := x.pair(expanded, 30)
	count := x.uint32()
	if x.short {
		return dst, fmt.Errorf("its header is cut off at %d bytes", len(b))
	}
	var records sampleRecords
	err := records.collect(&x, count)
	if err != nil && records.header == nil && records.ip == nil {
		return dst, err
	}

	dst, f := m.begin(dst)
	f.FlowStart, f.FlowEnd, f.Packets = m.time, m.time, 1
	f.SamplingRate, f.SamplingSource = rate, schemas.SamplingRecord
	if inFormat == 0 && in != localInterface {
		f.InIf = in
	}
	if outFormat == 0 && out != localInterface {
		f.OutIf = out
	} else if outFormat == formatDiscarded {
		f.ForwardingStatus = statusDropped
	}
	switch {
	case class != sourceInterface || source == 0:
	case source == f.InIf:
		f.Direction = schemas.Ingress
	case source == f.OutIf:
		f.Direction = schemas.Egress
	}
	if failed := d.readRecords(f, &records, m.owner.tunnels); failed != "" && err == nil {
		err = fmt.Errorf("its %s record is cut off", failed)
	}
	m.owner.finish(f)
	return dst, err
}

// counterSample learns the names that some agents send beside their counters.
func (d *Decoder) counterSample(e *exporter, b []byte, expanded bool) error {
	x := xdr{b: b}
	x.uint32() // sequence number
	class, index := x.pair(expanded, 24)
	var name []byte
	var speed uint64
	for count := x.uint32(); count > 0 && !x.short; count-- {
		format, record := x.uint32(), xdr{b: x.opaque()}
		switch {
		case format == interfaceCounters && record.left() >= 16:
			speed = be.Uint64(record.b[8:]) / 1e6
		case format == portName:
			name = record.opaque()
		case format == hostDescription && class == sourcePhysical: // virtual machines have their own
			e.learnName(record.opaque())
		}
	}
	if x.short {
		return errors.New("the length of a counter record runs past the sample")
	}
	if class == sourceInterface && len(name) > 0 {
		d.learnInterface(e, index, name, nil, uint32(min(speed, math.MaxUint32)))
	}
	return nil
}
