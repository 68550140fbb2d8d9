package schemas

import "net/netip"

// Flow is one row of the flows table. A decoder fills in what the exporter
// said, and enrichment adds the rest. A zero field is unknown.
//
// Slices and pointers are shared between flows. Replace them; never write
// through them.
type Flow struct {
	Time      Timestamp // when the collector received the datagram
	FlowStart Timestamp
	FlowEnd   Timestamp
	Site      string
	Exporter  netip.Addr // the exporter's identity
	Sender    netip.Addr // the UDP source, which differs behind NAT or a replicator
	Imported  bool       // from a file, so the routes of imported captures serve it too

	Type      FlowType
	Direction Direction
	Reverse   bool // the second row of a biflow
	InVRF     uint32
	OutVRF    uint32
	InRD      RD // the ingress VRF's distinguisher, where the exporter names it
	OutRD     RD

	InVRFName  string // as the exporter spells it; see IsGlobalVRF
	OutVRFName string

	Bytes          uint64 // as exported, not scaled
	IPBytes        uint64 // at the IP layer, whichever layer the exporter counts
	FrameBytes     uint64 // as Ethernet frames, with padding and FCS
	Packets        uint64
	SamplingRate   uint32 // 1 if unknown
	SamplingSource SamplingSource
	PacketSize     uint16 // the mean of IPBytes

	EType            uint16
	Proto            uint8
	SrcAddr          netip.Addr
	DstAddr          netip.Addr
	SrcPort          uint16
	DstPort          uint16
	TCPFlags         uint16
	TOS              uint8
	TTL              uint8
	Fragment         Fragment
	ICMPType         uint8
	ICMPCode         uint8
	SrcMAC           MAC
	DstMAC           MAC
	SrcVLAN          uint16
	DstVLAN          uint16
	MPLSLabels       []uint32 // outermost first
	ForwardingStatus uint8    // as in RFC 7270
	SrcAddrNAT       netip.Addr
	DstAddrNAT       netip.Addr
	SrcPortNAT       uint16
	DstPortNAT       uint16

	SrcPrefix     netip.Prefix
	DstPrefix     netip.Prefix
	SrcAS         uint32
	DstAS         uint32
	DstPeerAS     uint32 // the first AS of the path
	NextHop       netip.Addr
	SrcAttributes *Attributes
	DstAttributes *Attributes
	RouteSource   RouteSource
	SrcRPKI       RPKIState
	DstRPKI       RPKIState

	InIf         uint32
	OutIf        uint32
	InInterface  *Interface
	OutInterface *Interface
	ExporterInfo *ExporterInfo
	SrcPlace     *Place
	DstPlace     *Place
	SrcNetwork   *Network
	DstNetwork   *Network

	// Custom has one value for each configured CustomColumn, in their order,
	// or fewer if the rest are empty.
	Custom []CustomValue

	// The Kafka record that yielded the flow. For data that waited for its
	// template, that is the record with the template.
	KafkaPartition int32
	KafkaOffset    int64
}

// ExporterID names an exporter. Two sites may use the same address.
type ExporterID struct {
	Site string
	Addr netip.Addr
}

// ExporterInfo is what is known about an exporter.
type ExporterInfo struct {
	Name, Group, Role, Region, Tenant string
}

// Interface is what is known about one of an exporter's interfaces.
type Interface struct {
	Name         string
	Description  string
	Speed        uint32 // in Mbit/s
	Boundary     string // "external", "internal" or empty
	Connectivity string
	Provider     string
}

// Place is where an address is, by GeoIP.
type Place struct {
	Country string // ISO 3166-1 alpha-2
	City    string
}

// Network is the operator's own description of a prefix.
type Network struct {
	Name, Role, Site, Tenant string
}
