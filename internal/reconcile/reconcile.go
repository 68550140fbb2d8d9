// Package reconcile compares an exporter's flows with its interface counters, and
// names the likely cause where they differ. It does no I/O.
package reconcile

import (
	"math"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// Verdict is the outcome of a comparison.
type Verdict string

// The verdicts that find no fault.
const (
	Unknown   Verdict = "unknown"           // no time has both counters and complete flows
	Agrees    Verdict = "agrees"            // within the tolerance
	TooLittle Verdict = "too_little"        // the traffic is too small to tell
	Elsewhere Verdict = "counted_elsewhere" // flows name its bundle, its members or its subinterfaces
	Rejected  Verdict = "rejected"          // what classifiers rejected can make up the shortfall
)

// The causes of a difference.
const (
	WrongRate           Verdict = "wrong_rate"
	MissingRate         Verdict = "missing_rate"
	DirectionNotSampled Verdict = "direction_not_sampled"
	PortNotSampled      Verdict = "port_not_sampled"
	DoubleSampling      Verdict = "double_sampling"
	ExportLoss          Verdict = "export_loss"
	NotIP               Verdict = "not_ip"
	NoFlows             Verdict = "no_flows"
)

// Causes lists them.
var Causes = []Verdict{WrongRate, MissingRate, DirectionNotSampled, PortNotSampled, DoubleSampling, ExportLoss, NotIP, NoFlows}

// Differs reports whether v is a cause.
func (v Verdict) Differs() bool {
	return slices.Contains(Causes, v)
}

// Layer is what a port's counters include of each packet.
type Layer string

// The layers.
const (
	Frame        Layer = "frame"             // as IF-MIB defines it for Ethernet
	FrameWithout Layer = "frame_without_fcs" // as Linux counts
	IP           Layer = "ip"                // as some routers count on logical interfaces
)

// Flows is what flows add up to, scaled by their rates.
type Flows struct{ IPBytes, FrameBytes, Packets, Records float64 }

// Side is a port in one direction.
type Side struct {
	Seconds         int64 // that both counters and flows cover; the sums are of this time
	Octets, Packets float64
	Flows           Flows
	Sampled         bool // it has records that were sampled here, in this direction
	Uncovered       bool // it counted traffic at a time that no flow of the exporter covers

	// Set by Judge.
	Verdict     Verdict
	Layer       Layer
	FlowBytes   float64 // at that layer
	Tolerance   float64 // as a share
	Rate        float64 // that its flows have; 0 if the exporter has several
	FittingRate uint32  // with which they would agree; 0 if that is unknown or not the cause
}

// Ratio is flows over counters.
func (s *Side) Ratio() float64 { return s.FlowBytes / s.Octets }

// Port is an interface.
type Port struct {
	Name  string
	Type  uint32 // its ifType, or 0
	Sides [2]Side
}

// Directions are the names of a Port's sides.
var Directions = [2]string{"in", "out"}

// Exporter is a router, over the time that is compared.
type Exporter struct {
	Ports        []*Port
	Rate         uint32 // its highest sampling rate
	SeveralRates bool
	RateSource   string  // a schemas.SamplingSource
	SFlow        bool    // each record is one packet
	Loss         float64 // the share of its export that was lost on the way, or dropped by Weir
	Heard        bool    // it has sent datagrams

	RejectedBytes float64 // in the flows that classifiers rejected, as frames
	Threshold     float64 // the most bytes that a rate limit let one smaller flow stand for
}

const (
	baseTolerance = 0.03
	// edgeSeconds is how far flows and counters can be out of step: routers cache both.
	edgeSeconds = 30
	// controlBytes is the bytes a second that a port may exchange with the router itself, in no flow.
	controlBytes = 8000
	// minSamples is how many samples must be due before their absence means anything.
	minSamples = 20
)

// Judge sets the verdict on each side of each port.
func (e *Exporter) Judge() {
	for _, s := range e.sides {
		e.measure(s)
	}
	e.findCountedElsewhere()
	common := e.pool()
	for p, s := range e.sides {
		if s.Verdict == "" {
			s.Verdict = e.explain(p, s, common)
		}
	}
}

func (e *Exporter) sides(yield func(*Port, *Side) bool) {
	for _, p := range e.Ports {
		if !yield(p, &p.Sides[0]) || !yield(p, &p.Sides[1]) {
			return
		}
	}
}

// samples is how many sampled packets a side's flows rest on.
func (e *Exporter) samples(s *Side) float64 {
	if e.SFlow {
		return s.Flows.Records
	}
	return max(e.due(s.Flows.Packets, s.Flows.FrameBytes), s.Flows.Records)
}

// due is how many samples some traffic should yield, after the exporter's sampling and any rate limit's.
func (e *Exporter) due(packets, bytes float64) float64 {
	if e.Threshold > 0 {
		return min(packets/float64(max(e.Rate, 1)), bytes/e.Threshold)
	}
	return packets / float64(max(e.Rate, 1))
}

// noise is four standard errors of a sum of sampled packets of mixed sizes, as a share.
func noise(samples float64) float64 { return 4 * 1.3 / math.Sqrt(max(samples, 1)) }

func skew(seconds int64) float64 { return min(edgeSeconds/float64(seconds), 0.3) }

func near(ratio, to, tolerance float64) bool {
	return math.Abs(math.Log(ratio/to)) <= math.Log1p(tolerance)
}

// measure gives a verdict unless the side differs.
func (e *Exporter) measure(s *Side) {
	if s.Seconds == 0 {
		if s.Verdict = Unknown; s.Uncovered && e.RejectedBytes > 0 {
			s.Verdict = Rejected
		} else if s.Uncovered {
			s.Verdict = NoFlows
		}
		return
	}
	s.Layer, s.FlowBytes = s.chooseLayer()
	samples := e.samples(s)
	if e.SFlow && samples > 0 && e.Threshold == 0 {
		s.Rate = s.Flows.Packets / samples
	} else if !e.SeveralRates {
		s.Rate = float64(e.Rate)
	}
	s.Tolerance = baseTolerance + skew(s.Seconds) + noise(samples)
	packets := s.Packets
	if packets == 0 {
		packets = s.Octets / 1500
	}
	switch due := e.due(packets, s.Octets); {
	case s.Octets == 0 && samples >= minSamples: // some agents list counters that they do not keep
		s.Verdict = Unknown
	case due < minSamples && samples < minSamples:
		s.Verdict = TooLittle
	case samples > 0 && near(s.Ratio(), 1, s.Tolerance):
		s.Verdict = Agrees
	case math.Abs(s.Octets-s.FlowBytes) < controlBytes*float64(s.Seconds):
		s.Verdict = TooLittle
	case e.RejectedBytes > 0 && s.Ratio() < 1 && (s.FlowBytes+e.RejectedBytes)*(1+min(s.Tolerance, 0.5)) >= s.Octets:
		s.Verdict = Rejected
	}
}

// chooseLayer takes the one at which the flows' mean packet size is nearest to the counters'.
func (s *Side) chooseLayer() (Layer, float64) {
	f := s.Flows
	layer, bytes := Frame, f.FrameBytes
	if s.Packets == 0 || f.Packets == 0 {
		return layer, bytes
	}
	off := func(b float64) float64 { return math.Abs(b/f.Packets - s.Octets/s.Packets) }
	// The first is without padding too, and the second keeps tags and labels.
	for _, b := range []float64{f.IPBytes + schemas.EthernetHeader*f.Packets, f.FrameBytes - schemas.EthernetFCS*f.Packets} {
		if off(b) < off(bytes) {
			layer, bytes = FrameWithout, b
		}
	}
	if off(f.IPBytes) < off(bytes) {
		layer, bytes = IP, f.IPBytes
	}
	return layer, bytes
}
