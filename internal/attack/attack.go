// Package attack declares the stored record of an attack. Its JSON is what
// weir.attacks holds, so fields are only ever added.
package attack

import (
	"net/netip"
	"time"

	"github.com/weirflow/weir/internal/textparse"
)

// Attack is one flood against, or from, one target. Rates are a second's worth of
// the target's traffic of the attack's class, at the IP layer, each packet counted once.
//
// Its slices are shared between copies. Replace them; never write through them.
type Attack struct {
	ID string `json:"id"`
	// Target is the protected side: the victim, or the source of an outbound attack.
	// A prefix can widen while the attack lasts. For a customer, it is the busiest of Prefixes.
	Target    Target    `json:"target"`
	Prefixes  []Target  `json:"prefixes,omitempty"` // only with ScopeCustomer
	Scope     Scope     `json:"scope"`
	Direction Direction `json:"direction"`
	Kind      Kind      `json:"kind"`
	Classes   []string  `json:"classes"`            // of traffic, that its rates are the sum of
	Vector    string    `json:"vector,omitempty"`   // what an amplification abuses, such as "ntp"
	Customer  string    `json:"customer,omitempty"` // the tenant of the target's network, or else a customer network's name
	Network   string    `json:"network,omitempty"`  // the name of the target's network

	State    State     `json:"state"`
	Start    time.Time `json:"start"`        // of the traffic
	End      time.Time `json:"end,omitzero"` // of the traffic; zero while it is under way
	Seen     time.Time `json:"seen"`         // the end of the newest traffic that belongs to it
	Detected time.Time `json:"detected"`
	Updated  time.Time `json:"updated"`
	// EndReason is one of the End constants.
	EndReason string `json:"end_reason,omitempty"`

	// Late says that it was found in a backlog or an import, not as it began.
	Late     bool `json:"late"`
	Imported bool `json:"imported,omitempty"`
	// Live says that routers have reported it in real time, and that it has not
	// ended. Only a live attack may trigger a mitigation. One that was found late
	// becomes live if it turns out to be still under way.
	Live bool `json:"live"`

	PeakBPS float64 `json:"peak_bps"`
	PeakPPS float64 `json:"peak_pps"`
	BPS     float64 `json:"bps"` // the latest, dropped traffic included
	PPS     float64 `json:"pps"`
	// DroppedBPS and DroppedPPS are the part of that which routers report as dropped.
	DroppedBPS   float64 `json:"dropped_bps"`
	DroppedPPS   float64 `json:"dropped_pps"`
	ThresholdBPS float64 `json:"threshold_bps,omitzero" doc:"Absent where a tenant may not see it."`
	ThresholdPPS float64 `json:"threshold_pps,omitzero" doc:"Absent where a tenant may not see it."`

	// Events only grows. An attack's id and an index here name an announcement.
	Events []Event `json:"events"`

	// Each list has the largest shares first.
	Links       []Link        `json:"links"`
	SourceASes  []ASShare     `json:"source_ases"`
	SourcePorts []PortShare   `json:"source_ports"`
	TargetPorts []PortShare   `json:"destination_ports"`
	PacketSizes []SizeShare   `json:"packet_sizes"`
	Graph       Graph         `json:"graph"`
	Signature   []Sample      `json:"signature,omitempty"` // a sample of the attack; dropped when it ends
	Normal      []Sample      `json:"normal,omitempty"`    // the same of the target's traffic before
	ReportDelay time.Duration `json:"report_delay_ns"`     // the longest that routers held its flows back

	// WatchedBefore says that the detector watched the target before the attack. A part of
	// the target with no sample in Normal then had little or no traffic.
	WatchedBefore bool `json:"watched_before,omitempty"`
}

// Targets returns all the prefixes under attack: those of a customer, or else the one target.
func (a *Attack) Targets() []Target {
	if len(a.Prefixes) > 0 {
		return a.Prefixes
	}
	return []Target{a.Target}
}

// Target is an address or a prefix. An address is written without a length.
type Target struct{ netip.Prefix }

func (t Target) String() string {
	if t.IsSingleIP() {
		return t.Addr().String()
	}
	return t.Prefix.String()
}

// Within reports whether another target has all of t's addresses.
func (t Target) Within(outer Target) bool {
	return outer.Bits() <= t.Bits() && outer.Contains(t.Addr())
}

// MarshalText writes what String does.
func (t Target) MarshalText() ([]byte, error) { return t.AppendText(nil) }

// AppendText appends what String gives, or nothing for the zero Target.
func (t Target) AppendText(b []byte) ([]byte, error) {
	if !t.IsValid() {
		return b, nil
	}
	return append(b, t.String()...), nil
}

// UnmarshalText reads an address or a prefix.
func (t *Target) UnmarshalText(text []byte) (err error) {
	if *t = (Target{}); len(text) > 0 {
		t.Prefix, err = textparse.Prefix(string(text))
	}
	return err
}

// Scope says whose threshold an attack passed.
type Scope string

// The scopes.
const (
	ScopeHost     Scope = "host"
	ScopePrefix   Scope = "prefix"
	ScopeCustomer Scope = "customer" // spread over several prefixes of one customer
)

// Direction says which end of the packets the target is.
type Direction string

// The directions.
const (
	Inbound  Direction = "inbound"  // the destination
	Outbound Direction = "outbound" // the source
)

// Kind names the class of traffic that an attack mostly consists of.
type Kind string

// The kinds.
const (
	KindSYN           Kind = "syn_flood"
	KindTCPFlags      Kind = "tcp_flags_flood" // RST, FIN, SYN-ACK or no flags
	KindAmplification Kind = "udp_amplification"
	KindFragments     Kind = "fragment_flood"
	KindICMP          Kind = "icmp_flood"
	KindGRE           Kind = "gre_flood"
	KindUDP           Kind = "udp_flood"
	KindTCP           Kind = "tcp_flood" // packets that look like those of connections
	KindOther         Kind = "ip_flood"  // another protocol, or a mix
)

// State says whether an attack is under way.
type State string

// The states.
const (
	Active State = "active"
	Ended  State = "ended"
)

// Why an attack ended.
const (
	EndQuiet       = "quiet"       // its traffic stopped
	EndNormal      = "normal"      // it lasted so long that it became the baseline
	EndMerged      = "merged"      // an attack on a prefix around it took over
	EndUnprotected = "unprotected" // the target is no longer protected
)

// Event is something about an attack that is to be announced once.
type Event struct {
	Type EventType `json:"type"`
	At   time.Time `json:"at"`
	BPS  float64   `json:"bps"` // the peak until then
	PPS  float64   `json:"pps"`
}

// EventType is what happened.
type EventType string

// An attack starts, may escalate, and ends.
const (
	EventStart      EventType = "start"
	EventEscalation EventType = "escalation" // its rate has doubled since the last event, or its target has widened
	EventEnd        EventType = "end"
)

// Link is an interface by which an attack enters.
type Link struct {
	Site         string     `json:"site"`
	Exporter     netip.Addr `json:"exporter"`
	ExporterName string     `json:"exporter_name,omitempty"`
	InIf         uint32     `json:"in_if"`
	InIfName     string     `json:"in_if_name,omitempty"`
	Provider     string     `json:"provider,omitempty"`
	Share        float64    `json:"share"` // of the packets, from 0 to 1, as in the other lists
}

// ASShare is a source AS. AS 0 stands for the sources whose AS is unknown.
type ASShare struct {
	AS    uint32  `json:"as"`
	Name  string  `json:"name,omitempty"`
	Share float64 `json:"share"`
}

// PortShare is a TCP or UDP port.
type PortShare struct {
	Port  uint16  `json:"port"`
	Share float64 `json:"share"`
}

// SizeShare is the packets of From to To bytes, at the IP layer.
type SizeShare struct {
	From  uint16  `json:"from"`
	To    uint16  `json:"to"`
	Share float64 `json:"share"`
}

// Graph is an attack's rates over time, which outlive its flows. Each value is the
// mean of one step. A negative one is unknown, because no detector ran.
type Graph struct {
	Start       time.Time `json:"start"`
	StepSeconds int       `json:"step_seconds"`
	BPS         []float32 `json:"bps"`
	PPS         []float32 `json:"pps"`
}

// Sample stands for a share of some traffic, by the features that a FlowSpec rule
// can match. The shares of a list add up to 1, so the share that a rule hits is the
// sum over the samples that it matches.
type Sample struct {
	// The end that is not the target is truncated as enrich.truncate says.
	Src      netip.Addr `json:"src"`
	Dst      netip.Addr `json:"dst"`
	Proto    uint8      `json:"proto"`
	SrcPort  uint16     `json:"src_port,omitempty"`
	DstPort  uint16     `json:"dst_port,omitempty"`
	TCPFlags uint8      `json:"tcp_flags,omitempty"` // of all the flow's packets, ORed
	ICMPType uint8      `json:"icmp_type,omitempty"`
	Fragment string     `json:"fragment,omitempty"` // "first", "later" or empty
	Size     uint16     `json:"size"`               // the mean IP length of the flow's packets
	// Share is of the packets. Weigh it by Size for a share of the bits.
	Share float64 `json:"share"`
}
