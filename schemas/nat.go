package schemas

import "net/netip"

// NATEvent says that a translator gave a subscriber an outside address, a port
// or a block of ports, or took it back. A zero field is unknown.
//
// Some translators release by the inside alone. The release then has no
// OutsideAddr, and belongs to the exporter's latest allocation with the same
// Kind, VRF and InsideAddr, and the same PortStart (a block) or Proto and
// InsidePort (a binding).
type NATEvent struct {
	Time      Timestamp // when the collector received the datagram
	EventTime Timestamp // when it happened, by the exporter's clock; Time if the record has none
	Since     Timestamp // of a release: when the allocation was made, by the exporter's clock
	Site      string
	Exporter  netip.Addr

	Action NATAction
	Kind   NATKind
	Code   uint8 // natEvent (IE 230) as it was sent
	IsFlow bool  // the record is a flow too, as those of a firewall are

	InsideAddr netip.Addr // the subscriber; for NAT64 and DS-Lite, an IPv6 address
	InsidePort uint16
	VRF        uint32 // of InsideAddr
	VRFName    string
	Proto      uint8 // 0 stands for every protocol

	// The ports are PortStart, PortStart+PortStep and so on, up to PortEnd. A
	// session or a binding has one, and an address has 0 to 65535. A block's
	// PortEnd is 0 if the exporter gives neither its end nor its size.
	OutsideAddr netip.Addr
	PortStart   uint16
	PortEnd     uint16
	PortStep    uint16 // at least 1

	RemoteAddr netip.Addr // a session's other end
	RemotePort uint16

	// The Kafka record that yielded the event, as for a Flow.
	KafkaPartition int32
	KafkaOffset    int64
}

// NATAction is what a NATEvent does.
type NATAction uint8

// The actions. Their numbers are stored.
const (
	NATAllocate NATAction = iota + 1
	NATRelease
	NATNotice // a pool is exhausted, or a quota or a threshold is reached; nothing changes hands
)

// NATKind is what a NATEvent allocates or releases.
type NATKind uint8

// The kinds. Their numbers are stored.
const (
	NATSession   NATKind = iota + 1 // one port, towards one remote end
	NATBinding                      // one port, towards any
	NATPortBlock                    // a range of ports
	NATAddress                      // a whole address
)

var (
	natActionNames = []string{"", "allocate", "release", "notice"}
	natKindNames   = []string{"", "session", "binding", "port_block", "address"}
)

func (a NATAction) String() string { return enumName(natActionNames, a) }
func (k NATKind) String() string   { return enumName(natKindNames, k) }

// AppendJSON appends e as one JSON object, with no newline. What a flow has
// too goes by the name of the flow's column.
func (e *NATEvent) AppendJSON(b []byte) []byte {
	o := object(b).time("time", e.Time).time("event_time", e.EventTime).time("since", e.Since).
		text("site", e.Site).addr("exporter", e.Exporter).
		text("nat_action", e.Action.String()).text("nat_kind", e.Kind.String()).number("nat_event", uint64(e.Code)).
		number("in_vrf", uint64(e.VRF)).text("in_vrf_name", e.VRFName).number("proto", uint64(e.Proto)).
		addr("src_addr", e.InsideAddr).number("src_port", uint64(e.InsidePort)).
		addr("dst_addr", e.RemoteAddr).number("dst_port", uint64(e.RemotePort)).addr("src_addr_nat", e.OutsideAddr)
	switch e.Kind {
	case NATSession, NATBinding:
		o = o.number("src_port_nat", uint64(e.PortStart))
	case NATPortBlock:
		o = o.number("port_start", uint64(e.PortStart)).number("port_end", uint64(e.PortEnd)).number("port_step", uint64(e.PortStep))
	}
	return o.end(len(b))
}
