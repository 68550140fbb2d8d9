package schemas

import (
	"net/netip"
	"strings"
)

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

var globalVRFNames = [...]string{"default", "global", "Base", "master", "_public_", "inet.0", "inet6.0"}

// GlobalVRFNames returns what vendors call the global routing table.
func GlobalVRFNames() []string {
	names := globalVRFNames
	return names[:]
}

// IsGlobalVRF reports whether a VRF's name is empty, or is what a vendor calls
// the global routing table.
func IsGlobalVRF(name string) bool {
	if name == "" {
		return true
	}
	for _, global := range &globalVRFNames {
		if len(name) == len(global) && strings.EqualFold(name, global) {
			return true
		}
	}
	return false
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

// CustomColumn maps a NetFlow or IPFIX field, or a lookup table's value, to a column of its own.
type CustomColumn struct {
	Name       string
	Enterprise uint32 // 0 for IANA and NetFlow v9 fields
	Field      uint16
	Kind       CustomKind
	Rollup     bool // the rollups are grouped by it; only for CustomLookup
}

// CustomKind says how a custom column's field is read and stored.
type CustomKind string

// The kinds of custom column.
const (
	CustomNumber  CustomKind = "number"  // an unsigned integer of 1 to 8 bytes
	CustomText    CustomKind = "text"    // a string, without trailing zero bytes
	CustomAddress CustomKind = "address" // 4 or 16 bytes
	CustomLookup  CustomKind = "lookup"  // text from a lookup table, and from no field
)

// CustomValue is a custom column's value: Number for CustomNumber, and the
// field's bytes for the other kinds.
type CustomValue struct {
	Number uint64
	Bytes  []byte
}
