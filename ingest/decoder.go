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

	// OnProblem is called, from within Decode, for all that yields no flow
	// although it should have. It may be nil.
	OnProblem func(Problem)
}

// DecoderLimits bound a Decoder's memory. A zero field takes its default.
type DecoderLimits struct {
	Exporters int           // known at once
	Templates int           // for each exporter
	Options   int           // samplers, VRFs and interfaces together, for each exporter
	HeldBytes int           // data that waits for its template, for all exporters together
	HoldTime  time.Duration // how long such data waits, by the datagrams' receive times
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
	ReasonHeldEvicted   = flow.ReasonHeldEvicted   // a data set made room for a newer one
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
	d := &Decoder{flow.New(flow.Limits(c.Limits), c.Custom, report)}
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
// template, or zero if none does.
func (d *Decoder) OldestHeld() schemas.Timestamp { return d.d.OldestHeld() }

// MarshalBinary returns a versioned snapshot of the templates, the options
// tables and the held data. Equal states give equal bytes.
func (d *Decoder) MarshalBinary() ([]byte, error) { return d.d.Snapshot() }

// UnmarshalBinary replaces the Decoder's state with a snapshot's. The Decoder
// then yields what the one that made the snapshot would have. After an error
// it is unchanged.
func (d *Decoder) UnmarshalBinary(snapshot []byte) error { return d.d.Restore(snapshot) }
