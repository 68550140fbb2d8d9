// Package flow decodes NetFlow v5 and v9, IPFIX and sFlow v5. The ingest
// package documents its types.
package flow

import (
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Limits bound a Decoder's memory.
type Limits struct {
	Exporters int
	Templates int
	Options   int
	HeldBytes int
	HoldTime  time.Duration
	Memory    int
}

// DefaultLimits stand in for zero fields.
var DefaultLimits = Limits{
	Exporters: 10_000,
	Templates: 4096,
	Options:   200_000,
	HeldBytes: 32 << 20,
	HoldTime:  35 * time.Minute, // Cisco resends templates every 30 minutes by default
	Memory:    128 << 20,
}

// Config is what stays the same for a Decoder's life.
type Config struct {
	Limits     Limits
	Custom     []schemas.CustomColumn
	AwaitRates bool
	OnProblem  func(Problem)
	OnNAT      func(*schemas.NATEvent) // may be nil, as may the next two
	OnCounters func(*schemas.CounterReport)
	OnReceipt  func(*schemas.Receipt)
}

// Options change how the exporters of one subnet are read.
type Options struct {
	Subnet netip.Prefix
	Site   string

	Identity         netip.Addr
	ReportedIdentity bool

	SamplingRate        uint32
	DefaultSamplingRate uint32

	VXLAN, GRE, IPInIP, SRv6 bool

	ReplyCounters bool
}

// Problem is input that was given up on.
type Problem struct {
	Site     string
	Exporter netip.Addr
	Reason   string
	Err      error
}

// The reasons of a Problem.
const (
	ReasonMalformed     = "malformed"
	ReasonUnknown       = "unknown_protocol"
	ReasonExporterLimit = "exporter_limit"
	ReasonTemplateLimit = "template_limit"
	ReasonOptionsLimit  = "options_limit"
	ReasonHeldExpired   = "held_expired"
	ReasonHeldEvicted   = "held_evicted"
	ReasonMemoryLimit   = "memory_limit"
	ReasonImplausible   = "implausible"
)
