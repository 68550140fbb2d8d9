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

func (e *exporter) id() schemas.ExporterID { return schemas.ExporterID{Site: e.site, Addr: e.addr} }

// receipted is an exporter's totals as of its last receipt, and its problems since.
type receipted struct {
	flows, droppedSamples, problems uint64
	missed                          int64
}

// reportReceipt says what has become of an exporter's data since its last datagram.
func (d *Decoder) reportReceipt(e *exporter, now schemas.Timestamp) {
	last, r := e.receipted, &d.receipt
	e.receipted = receipted{flows: e.stats.Flows, droppedSamples: e.stats.DroppedSamples, missed: e.sequences.missed}
	*r = schemas.Receipt{
		Time: now, Exporter: e.id(), Type: e.stats.Type, Imported: e.imported, Held: e.via.heldBytes > 0,
		Flows: e.stats.Flows - last.flows, Missed: e.sequences.missed - last.missed,
		DroppedSamples: e.stats.DroppedSamples - last.droppedSamples, Dropped: last.problems,
		SamplingRate: e.stats.SamplingRate, SamplingSource: e.stats.SamplingSource,
	}
	d.config.OnReceipt(r)
}
