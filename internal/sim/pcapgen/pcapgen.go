// Package pcapgen builds packet captures for tests.
package pcapgen

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

var be = binary.BigEndian

// TCP's flags.
const (
	FIN = 1
	SYN = 2
	ACK = 16
)

// Packet is an IP packet and when it was seen.
type Packet struct {
	Time time.Time
	Data []byte
}

// IP returns a packet from src to a collector of the same family. Checksums are
// zero, as offloading leaves them.
func IP(src netip.Addr, proto byte, payload []byte) []byte {
	if src.Is4() {
		b := be.AppendUint16([]byte{0x45, 0}, uint16(20+len(payload)))
		return slices.Concat(b, []byte{0, 1, 0, 0, 64, proto, 0, 0}, src.AsSlice(), []byte{192, 0, 2, 250}, payload)
	}
	b := be.AppendUint16([]byte{0x60, 0, 0, 0}, uint16(len(payload)))
	return slices.Concat(b, []byte{proto, 64}, src.AsSlice(), netip.MustParseAddr("2001:db8::250").AsSlice(), payload)
}

// UDP returns a datagram to a port that no protocol is known by.
func UDP(src netip.AddrPort, payload []byte) []byte {
	b := be.AppendUint16(ports(src), uint16(8+len(payload)))
	return IP(src.Addr(), 17, slices.Concat(b, []byte{0, 0}, payload))
}

// TCP returns a segment to a port that no protocol is known by.
func TCP(src netip.AddrPort, seq uint32, flags byte, payload []byte) []byte {
	b := be.AppendUint32(ports(src), seq)
	return IP(src.Addr(), 6, slices.Concat(b, []byte{0, 0, 0, 1, 0x50, flags, 0xff, 0xff, 0, 0, 0, 0}, payload))
}

func ports(src netip.AddrPort) []byte {
	return be.AppendUint16(be.AppendUint16(nil, src.Port()), 31000)
}

// File returns a pcap file of raw IP packets.
func File(packets ...Packet) []byte { return Framed(false, layers.LinkTypeRaw, nil, packets...) }

// Framed returns a pcap or pcapng file in which each packet follows a link header.
func Framed(ng bool, link layers.LinkType, header []byte, packets ...Packet) []byte {
	var file bytes.Buffer
	var write func(gopacket.CaptureInfo, []byte) error
	flush := func() error { return nil }
	if ng {
		w, err := pcapgo.NewNgWriter(&file, link)
		must(err)
		write, flush = w.WritePacket, w.Flush
	} else {
		w := pcapgo.NewWriter(&file)
		must(w.WriteFileHeader(1<<18, link))
		write = w.WritePacket
	}
	for _, p := range packets {
		data := slices.Concat(header, p.Data)
		must(write(gopacket.CaptureInfo{Timestamp: p.Time, CaptureLength: len(data), Length: len(data)}, data))
	}
	must(flush())
	return file.Bytes()
}

func must(err error) {
	if err != nil {
		panic(err) // writing to memory fails only for a wrong argument
	}
}
