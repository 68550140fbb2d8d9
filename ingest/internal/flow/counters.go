package flow

import (
	"math"

	"github.com/weirflow/weir/schemas"
)

// readInterfaceCounters reads sFlow's if_counters. It reports whether that has octets.
func readInterfaceCounters(b []byte, r *schemas.CounterValues) bool {
	if len(b) < 84 {
		return false
	}
	direction := func(b []byte) schemas.Counts { // a counter that the agent lacks stays at its maximum, and so adds nothing
		packets := be.Uint32(b[8:]) + be.Uint32(b[12:]) + be.Uint32(b[16:])
		return schemas.Counts{Octets: be.Uint64(b), Packets: uint64(packets), Discards: uint64(be.Uint32(b[20:])), Errors: uint64(be.Uint32(b[24:]))}
	}
	const operUp = 2
	r.Index, r.Type, r.Speed = be.Uint32(b), be.Uint32(b[4:]), uint32(min(be.Uint64(b[8:])/1e6, math.MaxUint32))
	r.Down, r.In, r.Out, r.NarrowPackets = be.Uint32(b[20:])&operUp == 0, direction(b[24:]), direction(b[56:]), true
	return r.Index != 0 && r.In.Octets != math.MaxUint64 && r.Out.Octets != math.MaxUint64
}

// reportCounters hands on the if_counters of a counter sample.
func (d *Decoder) reportCounters(m *message, record, name []byte) {
	reading := schemas.CounterReading{CounterValues: schemas.CounterValues{Time: m.time, Uptime: d.agentUptime}}
	if d.config.OnCounters == nil || !readInterfaceCounters(record, &reading.CounterValues) {
		return
	}
	reading.Name = string(text(name))
	r := &d.counters
	*r = schemas.CounterReport{Exporter: m.owner.id(), Source: schemas.CountersSFlow, Readings: append(r.Readings[:0], reading)}
	if m.owner.imported {
		r.Origin = schemas.OriginImport
	}
	d.config.OnCounters(r)
}

// poll hands on the counters that a worker has polled. It changes no state.
func (d *Decoder) poll(g *schemas.Datagram) {
	if d.config.OnCounters == nil {
		return
	}
	if err := d.counters.ParsePoll(g); err != nil {
		d.config.OnProblem(Problem{g.Site, g.Source.Addr(), ReasonMalformed, err})
		return
	}
	d.config.OnCounters(&d.counters)
}
