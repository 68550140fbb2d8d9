package flowfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

const (
	ieRate = 50
	// A flow that ends this long after it was received has the time of a wrong clock.
	maxClockLead = time.Minute
	maxShapes    = 1024
)

// nfdumpFlow is one object of nfdump's JSON.
type nfdumpFlow struct {
	present uint64 // a bit for each of members
	values  [len(members)][16]byte

	first, last, received, event wallTime
	exporter                     netip.Addr
	sampled                      bool

	start, end schemas.Timestamp
	record     Record
}

func (c *Converter) readNfdump(f *File, notes *Notes, visit func(*nfdumpFlow) error) error {
	in, err := f.source()
	if err != nil {
		return err
	}
	scanner, clock := objectScanner{in: in, line: 1}, wallClock{zone: c.options.Zone}
	var n nfdumpFlow
	for {
		n.present, n.exporter, n.sampled = 0, netip.Addr{}, false
		n.first, n.last, n.received, n.event = wallTime{}, wallTime{}, wallTime{}, wallTime{}
		err := scanner.next(n.set)
		if err == io.EOF { //nolint:errorlint // one that is wrapped is a fault
			return nil
		}
		if err == nil {
			err = n.complete(&clock, c.options.Exporter, notes)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", scanner.line, err)
		}
		if err := visit(&n); err != nil {
			return err
		}
	}
}

func (n *nfdumpFlow) set(key, value []byte) (err error) {
	if string(value) == "null" {
		return nil
	}
	if i, known := memberIndex[string(key)]; known {
		n.present |= 1 << i
		err = members[i].parse(n.values[i][:members[i].length], value)
	} else {
		switch string(key) {
		case "first", "t_first":
			n.first, err = parseWallTime(value)
		case "last", "t_last":
			n.last, err = parseWallTime(value)
		case "received", "t_received":
			n.received, err = parseWallTime(value)
		case "t_event":
			n.event, _ = parseWallTime(value) // it may be "<unknown>"
		case "sampled":
			n.sampled = string(value) != "0" && string(value) != "false"
		case "ip4_router", "ip6_router":
			var addr netip.Addr
			if addr, err = parseAddr(value); err == nil && !addr.Unmap().IsUnspecified() {
				n.exporter = addr.Unmap()
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%s is %s, which %w", key, excerpt(value), err)
	}
	return nil
}

func (n *nfdumpFlow) number(i int) (v uint64) {
	if n.present&(1<<i) != 0 {
		for _, b := range n.values[i][:members[i].length] {
			v = v<<8 | uint64(b)
		}
	}
	return v
}

// complete checks the flow, and works out its time.
func (n *nfdumpFlow) complete(clock *wallClock, exporter netip.Addr, notes *Notes) error {
	if n.present&(1<<inBytes) == 0 && n.event.IsZero() || n.first.IsZero() && n.last.IsZero() && n.received.IsZero() && n.event.IsZero() {
		return errors.New("the record lacks in_bytes or a time; use nfdump -o json, without -a, -A or -s")
	}
	if n.exporter = cmp.Or(n.exporter, exporter); !n.exporter.IsValid() {
		return ErrNoExporter
	}
	clock.ambiguous = false
	received := clock.advance(cmp.Or(n.received, n.last, n.event, n.first))
	n.end = cmp.Or(clock.nearest(n.last), clock.nearest(n.event), clock.nearest(n.first), received)
	n.start = cmp.Or(clock.nearest(n.first), n.end)
	at := n.end
	if received != 0 && at.Sub(received) > maxClockLead {
		at = received
	}
	if at == 0 {
		return errors.New("the flow has no time after 2004, so its router's clock was not set; leave such flows out with nfdump -t")
	}
	if clock.ambiguous {
		notes.Ambiguous++
	}
	if n.number(outBytes) != 0 {
		notes.Replies++
	}
	n.record.Exporter, n.record.Time, n.record.Received = n.exporter, wholeSecond(at), received
	if n.received.IsZero() {
		n.record.Received = 0
	}
	return nil
}

func (n *nfdumpFlow) sampling() sample {
	s := sample{
		group:   group{n.exporter, uint32(n.number(inInterface)), uint8(n.number(direction)), n.present&(1<<srcAddr6) != 0, int32(n.record.Time / 3600e9)},
		divisor: gcd(gcd(n.number(inBytes), n.number(inPackets)), gcd(n.number(outBytes), n.number(outPackets))),
	}
	s.packetSize = n.number(inBytes) / max(n.number(inPackets), 1)
	return s
}

// record encodes a flow. nfcapd has multiplied the counters by the sampling
// rate, and Weir stores them as exported, so a rate other than 0 is taken out again.
func (c *Converter) record(n *nfdumpFlow, rate uint32) *Record {
	r := &n.record
	r.template, r.domain, r.exported = c.shape(n.present), schemas.ConvertedDomain, uint32(r.Time/1e9)
	r.Data = be.AppendUint32(be.AppendUint64(be.AppendUint64(r.Data[:0], uint64(n.start/1e6)), uint64(n.end/1e6)), rate)
	for rest := n.present; rest != 0; rest &= rest - 1 {
		if i := bits.TrailingZeros64(rest); i <= outPackets {
			r.Data = be.AppendUint64(r.Data, n.number(i)/uint64(max(rate, 1)))
		} else {
			r.Data = append(r.Data, n.values[i][:members[i].length]...)
		}
	}
	return r
}

// shape returns the template of flows that have some members.
func (c *Converter) shape(present uint64) *template {
	if t := c.shapes[present]; t != nil {
		return t
	}
	if len(c.shapes) == maxShapes {
		clear(c.shapes)
	}
	words := []uint16{uint16(firstDataSet + len(c.shapes)), uint16(3 + bits.OnesCount64(present)), ieStartMillis, 8, ieEndMillis, 8, ieRate, 4}
	for i, m := range members {
		if present&(1<<i) != 0 {
			words = append(words, m.element, m.length)
		}
	}
	t := &template{set: templateSet}
	for _, word := range words {
		t.record = be.AppendUint16(t.record, word)
	}
	c.shapes[present] = t
	return t
}
