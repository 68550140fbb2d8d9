package schemas

import "math"

// What Ethernet adds to each packet, in bytes.
const (
	EthernetHeader = 14
	EthernetTag    = 4 // a VLAN tag or an MPLS label
	EthernetFCS    = 4
	MinFrame       = 64 // a shorter frame is padded
	WireOverhead   = 20 // the preamble, and the gap between frames
)

// SetIPBytes sets IPBytes and what follows from it, Packets and MPLSLabels:
// PacketSize, and the least FrameBytes that could carry those packets.
func (f *Flow) SetIPBytes(n uint64) {
	perPacket := uint64(EthernetHeader + EthernetFCS + EthernetTag*len(f.MPLSLabels))
	f.IPBytes, f.FrameBytes = n, max(n+f.Packets*perPacket, f.Packets*MinFrame)
	switch {
	case f.Packets == 0:
		n = 0
	case f.Packets > 1: // most sampled flows have one, and a division is slow
		n /= f.Packets
	}
	f.PacketSize = uint16(min(n, math.MaxUint16))
}
