package schemas

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

// ErrRecord marks a Kafka record that this release cannot read.
var ErrRecord = errors.New("unreadable record")

// Both kinds of record start alike. Numbers are big-endian.
//
//	version(1) time(8) address(16) port(2) site length(1) site
//
// A position follows, and then the payload.
const (
	recordVersion       = 1
	recordHeaderLen     = 28
	datagramPositionLen = 24 // stream(8) sequence(8) shift(8)
	bmpPositionLen      = 17 // kind(1) session(8) sequence(8)
)

// Datagram is a record of TopicFlows: one UDP datagram, as it arrived.
type Datagram struct {
	Time    Timestamp
	Site    string
	Source  netip.AddrPort
	Payload []byte

	// Stream names the socket reader that received the datagram, and Sequence
	// rises within it. With them a reader can drop a record that was written
	// twice, by a retry or a relay. A Stream of 0 means no position.
	// A collector's streams are odd, and an import's are even.
	Stream   uint64
	Sequence uint64

	// Shift is how far an import moved Time. The times in the payload move with it.
	Shift time.Duration
}

// Imported reports whether the datagram comes from a file, not from a collector.
func (d *Datagram) Imported() bool { return d.Stream%2 == 0 }

// ConvertedDomain is the IPFIX observation domain of flows that an import has
// converted from another format. No options record gives them a sampling rate.
const ConvertedDomain = 0xffffffff

// Tick returns a record that no router sent. A worker writes it to a quiet
// partition, so that every reader of the log ends a wait at the same offset.
func Tick(now Timestamp) *Datagram {
	return &Datagram{Time: now}
}

// IsTick reports whether d is a Tick, which has no site, source or payload.
func (d *Datagram) IsTick() bool {
	return len(d.Payload) == 0 && d.Site == "" && !d.Source.Addr().IsValid()
}

// AppendRecord appends the record's value to b.
func (d *Datagram) AppendRecord(b []byte) []byte {
	b = appendHeader(b, d.Time, d.Source, d.Site)
	b = binary.BigEndian.AppendUint64(b, d.Stream)
	b = binary.BigEndian.AppendUint64(b, d.Sequence)
	b = binary.BigEndian.AppendUint64(b, uint64(d.Shift))
	return append(b, d.Payload...)
}

// ParseRecord reads a record's value into d. The payload aliases b. Reusing d
// saves an allocation while the site stays the same.
func (d *Datagram) ParseRecord(b []byte) error {
	b, err := parseHeader(b, &d.Time, &d.Source, &d.Site)
	if err != nil {
		return err
	}
	if len(b) < datagramPositionLen {
		return fmt.Errorf("%w: the position has %d of %d bytes", ErrRecord, len(b), datagramPositionLen)
	}
	d.Stream = binary.BigEndian.Uint64(b)
	d.Sequence = binary.BigEndian.Uint64(b[8:])
	d.Shift = time.Duration(binary.BigEndian.Uint64(b[16:]))
	d.Payload = b[datagramPositionLen:]
	return nil
}

// BMPKind says what a BMPRecord holds.
type BMPKind uint8

// The kinds of BMP record.
const (
	BMPMessages BMPKind = iota + 1 // the payload is one or more whole BMP messages
	BMPOpened                      // the session began; always sequence 0
	BMPAlive                       // all that the router sent before Time is in earlier records
	BMPClosed                      // the session ended; the payload is the reason, as text
	BMPTable                       // the payload is one or more whole MRT records, from an import
)

// OpenedByBGP is the payload of BMPOpened where the router speaks plain BGP, and
// the collector has wrapped its UPDATEs in BMP.
const OpenedByBGP = "bgp"

// BMPRecord is a record of TopicBMP. Its position is (site, router, session,
// sequence), which survives being copied to another Kafka cluster.
type BMPRecord struct {
	Time     Timestamp
	Router   RouterID
	Kind     BMPKind
	Session  uint64 // when the session opened, in Unix nanoseconds, so a later session is greater
	Sequence uint64 // counts every record of the session, session events included
	Payload  []byte
}

// AppendRecord appends the record's value to b.
func (r *BMPRecord) AppendRecord(b []byte) []byte {
	b = appendHeader(b, r.Time, netip.AddrPortFrom(r.Router.Addr, 0), r.Router.Site)
	b = append(b, byte(r.Kind))
	b = binary.BigEndian.AppendUint64(b, r.Session)
	b = binary.BigEndian.AppendUint64(b, r.Sequence)
	return append(b, r.Payload...)
}

// ParseRecord reads a record's value into r. The payload aliases b.
func (r *BMPRecord) ParseRecord(b []byte) error {
	var source netip.AddrPort
	b, err := parseHeader(b, &r.Time, &source, &r.Router.Site)
	if err != nil {
		return err
	}
	if len(b) < bmpPositionLen {
		return fmt.Errorf("%w: the BMP position has %d of %d bytes", ErrRecord, len(b), bmpPositionLen)
	}
	r.Router.Addr = source.Addr()
	r.Kind = BMPKind(b[0])
	r.Session = binary.BigEndian.Uint64(b[1:])
	r.Sequence = binary.BigEndian.Uint64(b[9:])
	r.Payload = b[bmpPositionLen:]
	return nil
}

// AppendKey appends the Kafka key of an exporter or router, "site/address".
func AppendKey(b []byte, site string, addr netip.Addr) []byte {
	return addr.AppendTo(append(append(b, site...), '/'))
}

func appendHeader(b []byte, t Timestamp, source netip.AddrPort, site string) []byte {
	addr := source.Addr().As16()
	b = append(b, recordVersion)
	b = binary.BigEndian.AppendUint64(b, uint64(t))
	b = append(b, addr[:]...)
	b = binary.BigEndian.AppendUint16(b, source.Port())
	b = append(b, byte(len(site)))
	return append(b, site...)
}

func parseHeader(b []byte, t *Timestamp, source *netip.AddrPort, site *string) ([]byte, error) {
	if len(b) > 0 && b[0] != recordVersion {
		return nil, fmt.Errorf("%w: format version %d, and this release reads %d", ErrRecord, b[0], recordVersion)
	}
	if len(b) < recordHeaderLen || len(b) < recordHeaderLen+int(b[recordHeaderLen-1]) {
		return nil, fmt.Errorf("%w: the header is cut off at %d bytes", ErrRecord, len(b))
	}
	*t = Timestamp(binary.BigEndian.Uint64(b[1:]))
	addr := netip.AddrFrom16([16]byte(b[9:25])).Unmap()
	if addr == netip.IPv6Unspecified() { // how the zero Addr is written
		addr = netip.Addr{}
	}
	*source = netip.AddrPortFrom(addr, binary.BigEndian.Uint16(b[25:]))
	end := recordHeaderLen + int(b[recordHeaderLen-1])
	if name := b[recordHeaderLen:end]; *site != string(name) {
		*site = string(name)
	}
	return b[end:], nil
}
