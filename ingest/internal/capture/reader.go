// Package capture finds flow datagrams and BMP messages in packet captures.
// The ingest package documents its types.
package capture

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/reassembly"

	"github.com/weirflow/weir/ingest/internal/flow"
	"github.com/weirflow/weir/schemas"
)

const (
	// A missing TCP segment or IP fragment is waited for this long, in capture time.
	reassemblyTimeout = 30 * time.Second

	maxBufferedPages = 32 << 10 // of 1900 bytes, for TCP segments behind a hole
	maxFaults        = 5        // named in the final error
)

// Item is a flow datagram, or a run of whole BMP messages.
type Item struct {
	Time    schemas.Timestamp
	Source  netip.AddrPort
	Payload []byte

	BMP    bool
	Stream int
	Closed bool
}

// Counts is how many packets have been read.
type Counts struct {
	Packets int
	Ignored int
}

// Reader reads one capture file.
type Reader struct {
	Counts Counts

	source    packetSource
	info      gopacket.CaptureInfo // of the current packet
	lastFlush time.Time
	ready     []Item
	faults    []error
	unnamed   int   // faults beyond maxFaults
	end       error // what Next returns once ready is empty

	fragments fragments
	assembler *reassembly.Assembler
	streams   int
	exporters map[[2]netip.AddrPort]bool // source and destination
	snapped   bool

	unsupported map[netip.Addr]bool // senders of a protocol that is not read
}

// Open reads a file's header.
func Open(file io.Reader) (*Reader, error) {
	source, err := openFile(file)
	if err != nil {
		return nil, err
	}
	r := &Reader{source: source, exporters: map[[2]netip.AddrPort]bool{}, unsupported: map[netip.Addr]bool{}}
	r.info.Timestamp = time.Unix(0, 0)
	r.fragments.reset()
	r.assembler = reassembly.NewAssembler(reassembly.NewStreamPool(connections{r}))
	r.assembler.MaxBufferedPagesTotal = maxBufferedPages
	return r, nil
}

// Next returns the next item. After the last it returns io.EOF, or what was
// wrong with the capture.
func (r *Reader) Next() (Item, error) {
	for len(r.ready) == 0 && r.end == nil {
		r.readPacket()
	}
	if len(r.ready) == 0 {
		return Item{}, r.end
	}
	item := r.ready[0]
	r.ready = r.ready[1:]
	return item, nil
}

func (r *Reader) readPacket() {
	data, info, link, err := r.source()
	if err != nil {
		r.finish(err)
		return
	}
	r.Counts.Packets++
	if info.Timestamp.IsZero() { // pcapng's simple packet block has no time
		info.Timestamp = r.info.Timestamp
	}
	r.info = info
	if first := firstLayer(link); first != nil {
		r.packet(gopacket.NewPacket(data, first, gopacket.DecodeOptions{Lazy: true, NoCopy: true}))
	} else if r.Counts.Ignored++; len(r.faults) == 0 {
		r.fault("packet %d has link type %d, which Weir cannot read", r.Counts.Packets, link)
	}
	if now := info.Timestamp; now.Sub(r.lastFlush).Abs() > reassemblyTimeout {
		r.lastFlush = now
		r.assembler.FlushWithOptions(reassembly.FlushOptions{T: now.Add(-reassemblyTimeout)})
		r.fragments.v4.DiscardOlderThan(now.Add(-reassemblyTimeout))
	}
}

func (r *Reader) finish(err error) {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, errCutOff):
		r.faults = append([]error{fmt.Errorf("the capture is cut off in packet %d", r.Counts.Packets+1)}, r.faults...)
	case !errors.Is(err, io.EOF):
		r.faults = append([]error{fmt.Errorf("packet %d: %w", r.Counts.Packets+1, err)}, r.faults...)
	}
	r.assembler.FlushAll()
	r.dropFragments()
	if r.unnamed > 0 {
		r.faults = append(r.faults, fmt.Errorf("and %d more such faults", r.unnamed))
	}
	if r.end = errors.Join(r.faults...); r.end == nil {
		r.end = io.EOF
	}
}

func (r *Reader) fault(format string, args ...any) {
	if len(r.faults) < maxFaults {
		r.faults = append(r.faults, fmt.Errorf(format, args...))
	} else {
		r.unnamed++
	}
}

// packet follows the layers to the first transport header. A mirrored packet
// has several IP headers, and the innermost is the router's.
func (r *Reader) packet(p gopacket.Packet) {
	var network gopacket.NetworkLayer
	for _, layer := range p.Layers() {
		switch l := layer.(type) {
		case *layers.IPv4:
			if network = l; l.Flags&layers.IPv4MoreFragments != 0 || l.FragOffset != 0 {
				r.fragment4(l)
				return
			}
		case *layers.IPv6:
			network = l
		case *layers.IPv6Fragment:
			if ip, ok := network.(*layers.IPv6); ok {
				r.fragment6(ip, l)
				return
			}
		case *layers.UDP, *layers.TCP:
			if network != nil && !isTunnel(l) {
				r.transport(network.NetworkFlow(), l)
				return
			}
		}
	}
	r.Counts.Ignored++
}

// isTunnel reports whether a layer carries VXLAN or Geneve, as clouds' mirrors do.
func isTunnel(layer gopacket.Layer) bool {
	udp, ok := layer.(*layers.UDP)
	if !ok || flow.Sniff(udp.Payload) != 0 {
		return false
	}
	next := udp.DstPort.LayerType()
	return next == layers.LayerTypeVXLAN || next == layers.LayerTypeGeneve
}

func (r *Reader) transport(ends gopacket.Flow, layer gopacket.Layer) {
	switch l := layer.(type) {
	case *layers.UDP:
		r.datagram(endpoint(ends.Src(), uint16(l.SrcPort)), endpoint(ends.Dst(), uint16(l.DstPort)), l.Payload)
	case *layers.TCP:
		if len(l.Contents) == 0 { // its header was cut off
			r.Counts.Ignored++
			return
		}
		r.assembler.AssembleWithContext(ends, l, r)
	default:
		r.Counts.Ignored++
	}
}

// GetCaptureInfo tells the TCP assembler about the current packet.
func (r *Reader) GetCaptureInfo() gopacket.CaptureInfo { return r.info }

func (r *Reader) emit(item Item) {
	if r.info.CaptureLength < r.info.Length-4 && !r.snapped { // a frame's checksum may be left out
		r.snapped = true
		r.fault("packet %d has only %d of its %d bytes; capture whole packets, with tcpdump -s 0",
			r.Counts.Packets, r.info.CaptureLength, r.info.Length)
	}
	item.Time = schemas.At(r.info.Timestamp)
	r.ready = append(r.ready, item)
}

func endpoint(ip gopacket.Endpoint, port uint16) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(ip.Raw())
	return netip.AddrPortFrom(addr.Unmap(), port)
}
