package schemas

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
)

// CounterSource is the protocol that counters were read by.
type CounterSource uint8

// The sources, the least preferred first. Their numbers are stored.
const (
	CountersSFlow CounterSource = iota + 1
	CountersGNMI
	CountersSNMP
)

var counterSourceNames = []string{"", "sflow", "gnmi", "snmp"}

func (s CounterSource) String() string { return enumName(counterSourceNames, s) }

// Counts is an interface's counters in one direction.
type Counts struct{ Octets, Packets, Discards, Errors uint64 }

// CounterValues is the part of a CounterReading that has a fixed size. Its fields are stored in this order.
type CounterValues struct {
	Time    Timestamp // by Weir's clock
	Index   uint32
	Type    uint32 // the IANA ifType; 0 if unknown
	Speed   uint32 // in Mbit/s; 0 if unknown
	Uptime  uint32 // of the agent: hundredths of a second from SNMP, milliseconds from sFlow; 0 if unknown
	Epoch   uint64 // changes when the counters are cleared, if the agent tells
	In, Out Counts

	Down          bool
	NarrowOctets  bool // they wrap at 32 bits, as discards and errors are always taken to
	NarrowPackets bool
}

// CounterReading is an interface's running totals at one moment.
type CounterReading struct {
	CounterValues
	Name string // if the source gives one; at most 255 bytes are kept
}

// CounterReport is some readings of one exporter.
type CounterReport struct {
	Exporter ExporterID
	Source   CounterSource
	Origin   string // the site that polled, or OriginImport; readings of two origins are never subtracted
	Readings []CounterReading
}

// OriginImport is the Origin of counters from a capture. No site has that name.
const OriginImport = "(import)"

// A poll is a record of TopicFlows in stream 0, which no collector or import uses. Its payload is
//
//	"WCTR" version(1) source(1) origin length(1) origin, then for each reading: CounterValues, name length(1), name
const (
	pollMagic   = "WCTR"
	pollVersion = 1
)

// Datagram returns the record in which a worker logs what it has polled. So counters
// are kept, relayed and read in order with their exporter's flows.
func (r *CounterReport) Datagram(now Timestamp) *Datagram {
	b := appendShortText(append([]byte(pollMagic), pollVersion, byte(r.Source)), r.Origin)
	for i := range r.Readings {
		b, _ = binary.Append(b, binary.BigEndian, &r.Readings[i].CounterValues) // its size is fixed
		b = appendShortText(b, r.Readings[i].Name)
	}
	return &Datagram{Time: now, Site: r.Exporter.Site, Source: netip.AddrPortFrom(r.Exporter.Addr, 0), Payload: b}
}

// IsPoll reports whether d holds a CounterReport, and not what a router sent.
func (d *Datagram) IsPoll() bool {
	return d.Stream == 0 && bytes.HasPrefix(d.Payload, []byte(pollMagic))
}

// ParsePoll reads a datagram that IsPoll into r, and reuses its Readings.
func (r *CounterReport) ParsePoll(d *Datagram) error {
	b := bytes.TrimPrefix(d.Payload, []byte(pollMagic))
	if len(b) < 2 {
		return fmt.Errorf("%w: a poll is cut off", ErrRecord)
	} else if b[0] != pollVersion || b[1] == 0 || CounterSource(b[1]) > CountersSNMP {
		return fmt.Errorf("%w: a poll of format version %d and source %d, and this release reads version %d", ErrRecord, b[0], b[1], pollVersion)
	}
	r.Exporter, r.Source, r.Readings = ExporterID{Site: d.Site, Addr: d.Source.Addr().Unmap()}, CounterSource(b[1]), r.Readings[:0]
	var whole bool
	for r.Origin, b, whole = cutShortText(b[2:]); whole && len(b) > 0; {
		var reading CounterReading
		n, err := binary.Decode(b, binary.BigEndian, &reading.CounterValues)
		if whole = err == nil; whole {
			reading.Name, b, whole = cutShortText(b[n:])
			r.Readings = append(r.Readings, reading)
		}
	}
	if !whole {
		return fmt.Errorf("%w: a poll is cut off", ErrRecord)
	}
	return nil
}

func appendShortText(b []byte, text string) []byte {
	text = text[:min(len(text), 255)]
	return append(append(b, byte(len(text))), text...)
}

func cutShortText(b []byte) (text string, rest []byte, whole bool) {
	if len(b) == 0 || len(b) <= int(b[0]) {
		return "", nil, false
	}
	end := 1 + int(b[0])
	return string(b[1:end]), b[end:], true
}
