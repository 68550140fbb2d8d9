package ingest

import (
	"net/netip"
	"time"

	"github.com/weirflow/weir/ingest/internal/flow"
	"github.com/weirflow/weir/schemas"
)

// DecoderConfig sets up a Decoder. Its zero value works.
type DecoderConfig struct {
	Limits    DecoderLimits
	Exporters []ExporterOptions
	Custom    []schemas.CustomColumn

	// OnProblem is called, from within Decode, for any input that should have
	// given a flow and did not. It may be nil.
	OnProblem func(Problem)

	// OnNAT is called, from within Decode, for each NAT event, which is valid only
	// during the call. A record that is only an event then yields no flow. If
	// OnNAT is nil, every record is read as a flow.
	OnNAT func(*schemas.NATEvent)

	// OnCounters is called, from within Decode, with the interface counters of an sFlow
	// counter sample or of a poll. OnReceipt is called once for each datagram of an
	// exporter. Either may be nil, and what it is given is valid only during the call.
	OnCounters func(*schemas.CounterReport)
	OnReceipt  func(*schemas.Receipt)

	// AwaitRates holds a flow whose sampler's options record has not come yet, for
	// up to Limits.HoldTime. Call Flush at the end of the input.
	AwaitRates bool
}

// DecoderLimits bound a Decoder's memory. A zero field takes its default.
type DecoderLimits struct {
	Exporters int           // known at once
	Templates int           // for each exporter
	Options   int           // samplers, VRFs and interfaces together, for each exporter
	HeldBytes int           // data that waits for its template, for all exporters together
	HoldTime  time.Duration // how long such data waits, by the datagrams' receive times
	Memory    int           // all state together, in bytes; held data gets at most half
}

// DefaultDecoderLimits returns the limits that zero fields stand for.
func DefaultDecoderLimits() DecoderLimits { return DecoderLimits(flow.DefaultLimits) }

// ExporterOptions change how the exporters of one subnet are read. A longer
// subnet inherits the fields that it leaves zero. Among equal subnets, one with
// a site wins, and then the one listed first.
//
// The identity fields go by the UDP source. The others go by the identity.
type ExporterOptions struct {
	Subnet netip.Prefix // the zero Prefix matches every exporter
	Site   string       // empty matches every site

	Identity         netip.Addr // a fixed identity for these senders
	ReportedIdentity bool       // identity is the sFlow agent address, or IE 130 or 131

	SamplingRate        uint32 // replaces whatever the exporter says
	DefaultSamplingRate uint32 // holds when the exporter says nothing

	// The tunnels whose inner packet is recorded in place of the outer one.
	VXLAN, GRE, IPInIP, SRv6 bool

	ReplyCounters bool // fields 23 and 24 count the reply direction
}

// Problem is a datagram, or a part of one, that a Decoder gave up on.
type Problem struct {
	Site     string
	Exporter netip.Addr
	Reason   string // one of the Reason constants
	Err      error  // names the field at fault
}

// The reasons of a Problem.
const (
	ReasonMalformed     = flow.ReasonMalformed     // the flows before the fault are kept
	ReasonUnknown       = flow.ReasonUnknown       // not NetFlow v5 or v9, IPFIX or sFlow v5
	ReasonExporterLimit = flow.ReasonExporterLimit // a datagram from one exporter too many
	ReasonTemplateLimit = flow.ReasonTemplateLimit // the least recently sent template was forgotten
	ReasonOptionsLimit  = flow.ReasonOptionsLimit  // an options record was not kept
	ReasonHeldExpired   = flow.ReasonHeldExpired   // a data set's template did not come in time
	ReasonHeldEvicted   = flow.ReasonHeldEvicted   // the largest holder's data set made room
	ReasonMemoryLimit   = flow.ReasonMemoryLimit   // an exporter's templates or tables made room
	ReasonImplausible   = flow.ReasonImplausible   // a record that no link could carry was dropped
)

// ExporterStats is what a Decoder has seen of one exporter. Counts start with
// the Decoder, and are no part of its snapshot.
type ExporterStats struct {
	Site           string
	Addr           netip.Addr
	Name           string // if its options records give one
	Type           schemas.FlowType
	LastSeen       schemas.Timestamp
	Datagrams      uint64
	Flows          uint64
	Malformed      uint64 // datagrams
	Held           int    // data sets that wait for a template now
	Templates      int
	SamplingRate   uint32 // of the latest flow
	SamplingSource schemas.SamplingSource
	Missed         uint64        // sequence numbers that never arrived
	ClockSkew      time.Duration // the exporter's clock less the collector's
	AwaitingRate   int           // data sets that wait for a sampling rate now
	Implausible    uint64        // records that were dropped for their implausible counts
	DroppedSamples uint64        // by an sFlow agent; the next sample's rate makes up for them
	Imported       bool          // it has been seen only in imports
}

// Decoder turns NetFlow v5 and v9, IPFIX and sFlow v5 datagrams into flows.
//
// It does no I/O and reads no clock: its output depends only on its config and
// the datagrams that it was given. It is for one goroutine at a time.
type Decoder struct{ d *flow.Decoder }

// NewDecoder returns a Decoder that knows no template yet.
func NewDecoder(c DecoderConfig) *Decoder {
	report := func(p flow.Problem) {
		if c.OnProblem != nil {
			c.OnProblem(Problem(p))
		}
	}
	d := &Decoder{flow.New(flow.Config{
		Limits: flow.Limits(c.Limits), Custom: c.Custom, AwaitRates: c.AwaitRates,
		OnProblem: report, OnNAT: c.OnNAT, OnCounters: c.OnCounters, OnReceipt: c.OnReceipt,
	})}
	d.SetExporters(c.Exporters)
	return d
}

// Decode appends the datagram's flows to dst, and those of earlier data that
// waited for a template in it. Slices in the flows may alias the payload or the
// Decoder's scratch space. They are valid until Decode is next called with an
// empty dst.
func (d *Decoder) Decode(dst []schemas.Flow, datagram *schemas.Datagram) []schemas.Flow {
	return d.d.Decode(dst, datagram)
}

// Flush appends the flows that still wait for a sampling rate, as at the end of
// the input. They get the rate that is known without it.
func (d *Decoder) Flush(dst []schemas.Flow) []schemas.Flow { return d.d.Flush(dst) }

// Overdue reports whether flows have waited for their rate for longer than
// Limits.HoldTime. Any datagram of that time releases them, and so does a schemas.Tick.
func (d *Decoder) Overdue(now schemas.Timestamp) bool { return d.d.Overdue(now) }

// SetMemory replaces Limits.Memory.
func (d *Decoder) SetMemory(bytes int) { d.d.SetMemory(bytes) }

// SetExporters replaces the per-exporter options.
func (d *Decoder) SetExporters(options []ExporterOptions) {
	converted := make([]flow.Options, len(options))
	for i, o := range options {
		converted[i] = flow.Options(o)
	}
	d.d.SetOptions(converted)
}

// Exporters lists the known exporters, by site and address.
func (d *Decoder) Exporters() []ExporterStats {
	var list []ExporterStats
	for _, s := range d.d.Stats() {
		list = append(list, ExporterStats(s))
	}
	return list
}

// OldestHeld returns the receive time of the oldest data that waits for its
// template or its rate, or zero if none does.
func (d *Decoder) OldestHeld() schemas.Timestamp { return d.d.OldestHeld() }

// DiscardHeld forgets the held data that was received before a time, and returns
// how many sets that was. Use it after decoding old datagrams again without all
// their templates, so that a later template does not yield their flows twice.
func (d *Decoder) DiscardHeld(before schemas.Timestamp) int { return d.d.DiscardHeld(before) }

// MarshalBinary returns a versioned snapshot of the templates, the options
// tables and the held data. Equal states give equal bytes.
func (d *Decoder) MarshalBinary() ([]byte, error) { return d.d.Snapshot(0) }

// UnmarshalBinary replaces the Decoder's state with a snapshot's. The Decoder
// then yields what the one that made the snapshot would have. After an error
// it is unchanged.
func (d *Decoder) UnmarshalBinary(snapshot []byte) error { return d.d.Restore(snapshot) }

// Held returns how many data sets have ever been held, and the bytes held now.
func (d *Decoder) Held() (count uint64, bytes int) { return d.d.Held() }

// MarshalIncrement is like MarshalBinary, but leaves out the data that was held
// already when Held gave this count.
func (d *Decoder) MarshalIncrement(count uint64) ([]byte, error) { return d.d.Snapshot(count) }

// UnmarshalIncrements is like UnmarshalBinary for a whole snapshot and each
// increment after it. The state becomes that of the last.
func (d *Decoder) UnmarshalIncrements(whole []byte, increments ...[]byte) error {
	return d.d.Restore(append([][]byte{whole}, increments...)...)
}
