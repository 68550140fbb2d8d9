package nat

import "net/netip"

// Row is an event as a query returns it.
type Row struct {
	event                             Event
	exporter, inside, outside, remote string
}

// Selected is the expressions that fill a Row.
const Selected = `toUnixTimestamp64Nano(time), carried, toUnixTimestamp64Nano(event_time), toUnixTimestamp64Nano(since), toString(site), toString(exporter),
  toUInt8(action), toUInt8(kind), nat_event, toString(inside_addr), inside_port, vrf, toString(vrf_name), proto,
  toString(outside_addr), port_start, port_end, port_step, toString(remote_addr), remote_port,
  kafka_partition, kafka_offset, position`

// Targets returns where each of Selected goes.
func (r *Row) Targets() []any {
	e := &r.event
	return []any{
		(*int64)(&e.Time), &e.Carried, (*int64)(&e.EventTime), (*int64)(&e.Since), &e.Site, &r.exporter,
		(*uint8)(&e.Action), (*uint8)(&e.Kind), &e.Code, &r.inside, &e.InsidePort, &e.VRF, &e.VRFName, &e.Proto,
		&r.outside, &e.PortStart, &e.PortEnd, &e.PortStep, &r.remote, &e.RemotePort,
		&e.KafkaPartition, &e.KafkaOffset, &e.Position,
	}
}

// Event returns the event that was last read.
func (r *Row) Event() Event {
	e := r.event
	e.Exporter, e.InsideAddr, e.OutsideAddr, e.RemoteAddr = addr(r.exporter), addr(r.inside), addr(r.outside), addr(r.remote)
	return e
}

func addr(text string) netip.Addr {
	if a, err := netip.ParseAddr(text); err == nil && !a.IsUnspecified() {
		return a.Unmap()
	}
	return netip.Addr{}
}
