package query

import (
	"fmt"

	"github.com/weirflow/weir/schemas"
)

// Unit is what a rate measures.
type Unit string

// The units.
const (
	Bits       Unit = "bits"       // at the IP layer
	FrameBits  Unit = "frame_bits" // of Ethernet frames, as interface counters have them
	WireBits   Unit = "wire_bits"  // with the preamble and the gap between frames
	Packets    Unit = "packets"
	Flows      Unit = "flows"
	InPercent  Unit = "in_percent"  // of the input interfaces' speed, on the wire
	OutPercent Unit = "out_percent" // of the output interfaces' speed
)

// interfaceColumn names the interface whose speed the unit is a share of, if any.
func (u Unit) interfaceColumn() string {
	return map[Unit]string{InPercent: "in_if", OutPercent: "out_if"}[u]
}

// perAmount is how many of the unit one Amount is.
func (u Unit) perAmount() float64 {
	if u == Packets || u == Flows {
		return 1
	}
	return 8
}

// counter is the SQL for a rollup row's Amount.
func (u Unit) counter() string {
	switch u {
	case Packets, Flows:
		return string(u)
	case FrameBits:
		return "frame_bytes"
	case WireBits, InPercent, OutPercent:
		return fmt.Sprintf("(frame_bytes + %d * packets)", schemas.WireOverhead)
	}
	return "ip_bytes"
}

func (u Unit) volumeName() string {
	switch u {
	case Packets, Flows:
		return string(u)
	case Bits:
		return "bytes"
	case FrameBits:
		return "frame_bytes"
	}
	return "wire_bytes"
}

func rateColumn(unit Unit) string {
	if unit == InPercent || unit == OutPercent {
		return string(unit)
	}
	return string(unit) + "_per_second"
}
