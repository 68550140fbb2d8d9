package capture

import (
	"bytes"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/reassembly"

	"github.com/weirflow/weir/ingest/internal/bmp"
)

const (
	bmpHeaderLen = 6
	lastBMPType  = 6

	// Where the BGP marker is in a Route Monitoring message of version 3 and 4.
	markerAtV3 = 48
	markerAtV4 = 54
)

var bgpMarker = bytes.Repeat([]byte{0xff}, 16)

// connections makes a connection for each that the assembler meets.
type connections struct{ r *Reader }

func (c connections) New(ends, _ gopacket.Flow, tcp *layers.TCP, _ reassembly.AssemblerContext) reassembly.Stream {
	return &connection{
		r:     c.r,
		first: direction{source: endpoint(ends.Src(), uint16(tcp.SrcPort))},
		other: direction{source: endpoint(ends.Dst(), uint16(tcp.DstPort))},
	}
}

type connection struct {
	r            *Reader
	first, other direction
	packets      int
}

// direction is one side's bytes. A capture may start within a message, or miss
// a segment, so a direction can be lost and find its place again.
type direction struct {
	source netip.AddrPort
	rest   []byte // short of a whole message
	lost   bool
	stream int // 0 until it has given a message
	closed bool
}

func (c *connection) Accept(tcp *layers.TCP, _ gopacket.CaptureInfo, _ reassembly.TCPFlowDirection,
	_ reassembly.Sequence, start *bool, _ reassembly.AssemblerContext,
) bool {
	c.packets++
	// Tools that rewrite captures set SYN on the first data, and count no
	// sequence number for it. Routers do not use TCP Fast Open.
	tcp.SYN = tcp.SYN && len(tcp.Payload) == 0
	// Start without a handshake, but not at a keep-alive, which is a byte early.
	*start = *start || len(tcp.Payload) > 1
	return len(tcp.Payload) > 0 || tcp.SYN || tcp.FIN || tcp.RST
}

func (c *connection) ReassembledSG(sg reassembly.ScatterGather, _ reassembly.AssemblerContext) {
	dir, _, end, skipped := sg.Info()
	d := &c.first
	if dir == reassembly.TCPDirServerToClient {
		d = &c.other
	}
	if skipped > 0 {
		if d.stream != 0 {
			c.r.fault("the BMP stream from %s lacks %d bytes before packet %d", d.source, skipped, c.r.Counts.Packets)
		}
		d.rest, d.lost = nil, true
	}
	length, _ := sg.Lengths()
	d.rest = append(d.rest, sg.Fetch(length)...)
	for d.frame(c.r) {
	}
	if end && d.stream != 0 && !d.closed {
		d.closed = true
		c.r.emit(Item{Source: d.source, BMP: true, Stream: d.stream, Closed: true})
	}
}

func (c *connection) ReassemblyComplete(reassembly.AssemblerContext) bool {
	for _, d := range []*direction{&c.first, &c.other} {
		if d.stream != 0 && !d.lost && len(d.rest) > 0 {
			c.r.fault("the BMP stream from %s ends %d bytes into a message", d.source, len(d.rest))
		}
	}
	if c.first.stream == 0 && c.other.stream == 0 {
		c.r.Counts.Ignored += c.packets
	}
	return true
}

// frame emits the whole messages that rest starts with. It reports whether it
// stopped at bytes that are not BMP, and so should be called again.
func (d *direction) frame(r *Reader) (again bool) {
	if d.lost && !d.findMessage() {
		return false
	}
	end := 0
	for {
		n, err := bmp.Split(d.rest[end:])
		if err != nil && d.stream != 0 {
			r.fault("the BMP stream from %s, at packet %d: %v", d.source, r.Counts.Packets, err)
		}
		// Until a stream has proved to be BMP, only a known type of message counts.
		d.lost = err != nil || d.stream == 0 && end == 0 && len(d.rest) >= bmpHeaderLen && d.rest[5] > lastBMPType
		if d.lost || n == 0 {
			break
		}
		end += n
	}
	if end > 0 {
		if d.stream == 0 {
			r.streams++
			d.stream = r.streams
		}
		r.emit(Item{Source: d.source, Payload: d.rest[:end:end], BMP: true, Stream: d.stream})
	}
	if d.rest = d.rest[end:]; d.lost {
		d.rest = d.rest[1:]
	}
	return d.lost
}

// findMessage drops bytes up to the next Route Monitoring message, which the
// marker of the BGP message inside gives away.
func (d *direction) findMessage() bool {
	for at := 0; ; at++ {
		i := bytes.Index(d.rest[at:], bgpMarker)
		if i < 0 {
			d.rest = bytes.Clone(d.rest[max(0, len(d.rest)-markerAtV4-len(bgpMarker)):])
			return false
		}
		at += i
		for _, start := range [...]int{at - markerAtV3, at - markerAtV4} {
			if start < 0 || d.rest[start+5] != 0 {
				continue
			}
			if _, err := bmp.Split(d.rest[start:]); err == nil {
				d.rest, d.lost = d.rest[start:], false
				return true
			}
		}
	}
}
