package ingest

import (
	"io"
	"net/netip"

	"github.com/weirflow/weir/ingest/internal/capture"
	"github.com/weirflow/weir/schemas"
)

// ErrNotCapture is OpenCapture's error for a file of another kind.
var ErrNotCapture = capture.ErrNotCapture

// CaptureItem is something that a router sent: a flow datagram, or a run of
// whole BMP messages.
type CaptureItem struct {
	Time    schemas.Timestamp
	Source  netip.AddrPort
	Payload []byte // the caller's to keep

	BMP    bool
	Stream int  // numbers the BMP connections, from 1
	Closed bool // the connection ended here; there is no payload
}

// CaptureCounts is how many packets a Capture has read so far.
type CaptureCounts struct {
	Packets int
	Ignored int // neither flow datagrams nor part of a BMP connection
}

// Capture reads what routers sent from a packet capture. It tells protocols by
// their content, on any port, and reassembles IP fragments and TCP streams.
type Capture struct{ r *capture.Reader }

// OpenCapture starts to read a pcap or pcapng file, gzipped or not.
func OpenCapture(r io.Reader) (*Capture, error) {
	reader, err := capture.Open(r)
	if err != nil {
		return nil, err
	}
	return &Capture{reader}, nil
}

// Next returns the next item in capture order, and io.EOF after the last. A
// capture that is cut off or has holes gives all that it holds, and then, in
// place of io.EOF, an error that names the place.
func (c *Capture) Next() (CaptureItem, error) {
	item, err := c.r.Next()
	return CaptureItem(item), err
}

// Counts returns how many packets have been read.
func (c *Capture) Counts() CaptureCounts { return CaptureCounts(c.r.Counts) }
