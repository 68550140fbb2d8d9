package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// ErrNotCapture marks a file of another kind.
var ErrNotCapture = errors.New("not a pcap or pcapng file")

// packetSource returns a file's next packet.
type packetSource func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error)

func openFile(file io.Reader) (packetSource, error) {
	r := bufio.NewReaderSize(file, 1<<16)
	if magic, _ := r.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, fmt.Errorf("the gzip header: %w", err)
		}
		r = bufio.NewReaderSize(strictEOF{unzipped}, 1<<16)
	}
	magic, err := r.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var source packetSource
	switch string(magic) {
	case "\x0a\x0d\x0d\x0a":
		source, err = openNg(r)
	case "\xa1\xb2\xc3\xd4", "\xd4\xc3\xb2\xa1", "\xa1\xb2\x3c\x4d", "\x4d\x3c\xb2\xa1":
		source, err = openClassic(r)
	default:
		return nil, ErrNotCapture
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutOff
	}
	if err != nil {
		return nil, fmt.Errorf("the capture's header: %w", err)
	}
	return source, nil
}

// errCutOff stands for io.ErrUnexpectedEOF, which the pcapng reader takes for a
// clean end if it falls between two blocks.
var errCutOff = errors.New("the file is cut off")

type strictEOF struct{ io.Reader }

func (r strictEOF) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutOff
	}
	return n, err
}

func openClassic(file io.Reader) (packetSource, error) {
	r, err := pcapgo.NewReader(file)
	return func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error) {
		data, info, err := r.ReadPacketData()
		if errors.Is(err, io.EOF) && info.CaptureLength > 0 {
			err = io.ErrUnexpectedEOF
		}
		return data, info, r.LinkType(), err
	}, err
}

func openNg(file io.Reader) (packetSource, error) {
	r, err := pcapgo.NewNgReader(file, pcapgo.NgReaderOptions{WantMixedLinkType: true, SkipUnknownVersion: true})
	return func() (data []byte, info gopacket.CaptureInfo, link layers.LinkType, err error) {
		if data, info, err = r.ReadPacketData(); err == nil {
			link, _ = info.AncillaryData[0].(layers.LinkType)
		}
		return data, info, link, err
	}, err
}

// firstLayer returns the decoder of a link type, or nil if there is none.
func firstLayer(link layers.LinkType) gopacket.Decoder {
	switch link {
	case layers.LinkTypeIPv4, layers.LinkTypeIPv6, 12, 14: // the last two are raw IP as some systems number it
		return layers.LinkTypeRaw
	case layers.LinkTypeEthernet, layers.LinkTypeLinuxSLL, layers.LinkTypeLinuxSLL2, layers.LinkTypeRaw,
		layers.LinkTypeNull, layers.LinkTypeLoop, layers.LinkTypePPP, layers.LinkTypePFLog:
		return link
	}
	return nil
}
