// Package flowfile turns files of stored flows into IPFIX datagrams: the JSON
// that nfdump prints, and IPFIX files (RFC 5655).
//
// Each datagram holds flows that one exporter saw end in one second, and their
// template. The datagrams follow from the files and the options alone, so an
// import that starts again makes the same ones.
package flowfile

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirflow/weir/schemas"
)

var be = binary.BigEndian

// Format is a kind of file.
type Format int

// The formats.
const (
	Other Format = iota
	NfdumpJSON
	IPFIX
)

// ErrNfcapd is the error for a file in nfdump's own binary format.
var ErrNfcapd = errors.New("this is nfcapd's own format; run nfdump -r FILE -o json | weir import -")

// ErrNoExporter marks a flow that does not say which router sent it.
var ErrNoExporter = errors.New("the flow names no exporter; give its address with --exporter")

// A router whose clock was never set gives times before this.
var earliest = schemas.At(time.Date(2005, 1, 1, 0, 0, 0, 0, time.UTC))

const bufferSize = 128 << 10 // above the longest IPFIX message

// Open unpacks gzip, bzip2 or zstd, and tells the format by the first bytes.
func Open(file io.Reader) (*bufio.Reader, Format, error) {
	r := bufio.NewReaderSize(file, bufferSize)
	var err error
	switch magic, _ := r.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		file, err = gzip.NewReader(r)
	case bytes.HasPrefix(magic, []byte("BZh")):
		file = bzip2.NewReader(r)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		file, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20)) // it has no goroutine to close
	default:
		file = r
	}
	if err != nil {
		return nil, Other, err
	}
	r = bufio.NewReaderSize(file, bufferSize)
	if mark, _ := r.Peek(2); string(mark) == "\xef\xbb" || string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" {
		r = bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), bufferSize)
	}
	head, _ := r.Peek(512)
	switch text := bytes.TrimSpace(head); {
	case bytes.HasPrefix(head, []byte("\x0c\xa5")), bytes.HasPrefix(head, []byte("\xa5\x0c")):
		if len(head) > 3 && head[2]|head[3] <= 3 { // the version
			return nil, Other, ErrNfcapd
		}
	case len(head) >= headerLen && be.Uint16(head) == ipfixVersion:
		return r, IPFIX, nil
	case bytes.IndexByte(head, 0) >= 0: // an MRT file starts with a time, which may read as a bracket
	case bytes.HasPrefix(text, []byte("[")), bytes.HasPrefix(text, []byte("{")), bytes.HasPrefix(text, []byte(noFlows)):
		return r, NfdumpJSON, nil
	}
	return r, Other, nil
}

// Options supply what files leave out.
type Options struct {
	Zone     *time.Location // of nfdump's times
	Exporter netip.Addr     // of flows that name none
	// Rate returns an exporter's configured sampling rate, or 0. It may be nil.
	Rate func(netip.Addr) uint32
}

// Record is one flow, as an IPFIX data record.
type Record struct {
	Exporter netip.Addr
	Time     schemas.Timestamp // the second in which it ended
	Received schemas.Timestamp // by the old collector, or 0 if the file does not say
	Data     []byte            // valid until the next record

	template         *template
	domain, exported uint32
}

func wholeSecond(t schemas.Timestamp) schemas.Timestamp { return t - t%schemas.Timestamp(time.Second) }

// Source starts a file anew, as Open returns it.
type Source func() (*bufio.Reader, error)

// Converter converts the files of one import. Inspect all before converting any,
// since a sampling rate may show only later than its flows.
type Converter struct {
	options Options
	rates   rates
	shapes  map[uint64]*template
	pending pendingOptions
	batcher batcher
}

// NewConverter returns a Converter that hands its datagrams to send.
func NewConverter(o Options, send func(schemas.Datagram) error) *Converter {
	if o.Zone == nil {
		o.Zone = time.Local
	}
	return &Converter{options: o, rates: newRates(), shapes: map[uint64]*template{}, batcher: newBatcher(send)}
}

// File is what inspecting a file has found.
type File struct {
	Format Format
	Flows  int
	Notes  Notes

	source Source
	survey survey
}

// Notes count the flows of which a user should know.
type Notes struct {
	Ambiguous int // their local time came twice, as the clocks went back
	Replies   int // they count a second direction
}

// Inspect visits a file's flows, as they are stored there. After an error, the
// File holds those that came before it.
func (c *Converter) Inspect(format Format, source Source, visit func(*Record) error) (*File, error) {
	f := &File{Format: format, source: source}
	count := func(r *Record) error {
		f.Flows++
		return visit(r)
	}
	if format == IPFIX {
		return f, c.inspectIPFIX(f, count)
	}
	return f, c.readNfdump(f, &f.Notes, func(n *nfdumpFlow) error {
		if n.sampled {
			c.rates.add(n.sampling())
		}
		return count(c.record(n, 0))
	})
}

var errConverted = errors.New("all flows are converted")

// Convert sends the flows that Inspect found, even if the file has grown since.
// It calls each after every one.
func (c *Converter) Convert(f *File, each func() error) error {
	left := f.Flows
	add := func(r *Record) error {
		if err := c.pending.send(r, &c.batcher); err != nil {
			return err
		}
		if err := c.batcher.add(r); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
		if left--; left == 0 {
			return errConverted
		}
		return nil
	}
	var err error
	switch {
	case left == 0:
	case f.Format == IPFIX:
		err = c.newIPFIXReader(f, add, c.pending.replace).read()
	default:
		err = c.readNfdump(f, &Notes{}, func(n *nfdumpFlow) error {
			var rate uint32
			if n.sampled {
				rate = c.rates.of(n.sampling(), c.options.Rate)
			}
			return add(c.record(n, rate))
		})
	}
	if left == 0 {
		return c.batcher.flush()
	} else if err == nil {
		err = errors.New("the file has become shorter since the import began")
	}
	return err
}
