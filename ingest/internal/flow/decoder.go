package flow

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/ingest/internal/packet"
	"github.com/weirflow/weir/schemas"
)

var be = binary.BigEndian

// Decoder is a state machine from datagrams to flows.
type Decoder struct {
	limits  Limits
	custom  []schemas.CustomColumn
	options []Options // each overrides those before it
	report  func(Problem)

	state

	// Nothing below changes what is decoded.
	last       *exporter // the latest one looked up
	packets    packet.Parser
	values     []schemas.CustomValue
	positions  []field // of the current record's fields
	layout     layout  // of the current record, if its template has variable lengths
	specs      []spec
	attributes attributeCache
}

// state is all that later flows depend on, and so what a snapshot holds.
type state struct {
	exporters map[exporterKey]*exporter
	lastSweep schemas.Timestamp
	held      []heldSet // oldest first
	heldBytes int
	releasing bool // some held data may have its template
}

// message is a datagram's origin and header.
type message struct {
	sender *exporter // the UDP source, which owns the templates
	owner  *exporter // the identity, which owns the options tables and statistics
	time   schemas.Timestamp
	shift  time.Duration // an import's, which time and exported include
	stream
	exported schemas.Timestamp // by the exporter's clock
	uptime   uint32            // milliseconds at that moment; NetFlow only
}

// stream is one exporting process of a sender.
type stream struct {
	kind   schemas.FlowType
	port   uint16
	domain uint32
}

// New returns a Decoder that knows nothing yet.
func New(limits Limits, custom []schemas.CustomColumn, report func(Problem)) *Decoder {
	return &Decoder{
		limits: Limits{
			Exporters: cmp.Or(limits.Exporters, DefaultLimits.Exporters),
			Templates: cmp.Or(limits.Templates, DefaultLimits.Templates),
			Options:   cmp.Or(limits.Options, DefaultLimits.Options),
			HeldBytes: cmp.Or(limits.HeldBytes, DefaultLimits.HeldBytes),
			HoldTime:  cmp.Or(limits.HoldTime, DefaultLimits.HoldTime),
		},
		custom: slices.Clone(custom),
		report: report,
		state:  state{exporters: map[exporterKey]*exporter{}},
	}
}

// Sniff tells a datagram's protocol by its version field. It returns 0 if that
// is none of them.
func Sniff(b []byte) schemas.FlowType {
	if len(b) < 4 {
		return 0
	}
	switch be.Uint16(b) {
	case 5:
		return schemas.NetFlow5
	case 9:
		return schemas.NetFlow9
	case 10:
		return schemas.IPFIX
	}
	if be.Uint32(b) == 5 {
		return schemas.SFlow5
	}
	return 0
}

// Decode appends the flows of a datagram, and of held data that it unlocks.
func (d *Decoder) Decode(dst []schemas.Flow, g *schemas.Datagram) []schemas.Flow {
	if len(dst) == 0 {
		d.packets.Labels, d.values = d.packets.Labels[:0], d.values[:0]
	}
	if len(d.held) > 0 && !d.releasing {
		d.expire(g.Time)
	}
	dst = d.decode(dst, g)
	if d.releasing {
		dst = d.release(dst)
	}
	return dst
}

func (d *Decoder) decode(dst []schemas.Flow, g *schemas.Datagram) []schemas.Flow {
	b, addr := g.Payload, g.Source.Addr().Unmap()
	m := message{time: g.Time, shift: g.Shift, stream: stream{kind: Sniff(b), port: g.Source.Port()}}
	if m.kind == 0 {
		// A stray packet must not take up an exporter's place.
		if e := d.exporters[exporterKey{g.Site, addr}]; e != nil {
			e.stats.Malformed++
		}
		d.report(Problem{g.Site, addr, ReasonUnknown,
			fmt.Errorf("%d bytes that start with [% x] are not NetFlow v5 or v9, IPFIX or sFlow v5", len(b), b[:min(len(b), 4)])})
		return dst
	}
	if m.sender = d.exporter(exporterKey{g.Site, addr}, g.Time); m.sender == nil {
		return dst
	}
	m.owner = m.sender
	d.identify(&m, m.sender.options.Identity)

	var err error
	switch m.kind {
	case schemas.NetFlow5:
		dst, err = d.netflow5(dst, &m, b)
	case schemas.NetFlow9:
		dst, err = d.netflow9(dst, &m, b)
	case schemas.IPFIX:
		dst, err = d.ipfix(dst, &m, b)
	case schemas.SFlow5:
		dst, err = d.sflow(dst, &m, b)
	}
	m.owner.count(&m)
	if err != nil {
		d.malformed(&m, err)
	}
	return dst
}

func (d *Decoder) malformed(m *message, err error) {
	m.owner.stats.Malformed++
	d.problem(m.owner, ReasonMalformed, fmt.Errorf("%s: %w", m.kind, err))
}

func (d *Decoder) problem(e *exporter, reason string, err error) {
	d.report(Problem{e.site, e.addr, reason, err})
}

// begin appends a flow that knows only its origin.
func (m *message) begin(dst []schemas.Flow) ([]schemas.Flow, *schemas.Flow) {
	dst = slices.Grow(dst, 1)[:len(dst)+1]
	f := &dst[len(dst)-1]
	*f = schemas.Flow{}
	f.Time, f.Type = m.time, m.kind
	f.Site, f.Sender = m.sender.site, m.sender.addr
	return dst, f
}

// prefix returns the route that an exporter's mask length names. Exporters
// send 0 when they know none.
func prefix(addr netip.Addr, bits uint64) netip.Prefix {
	if bits == 0 || bits > uint64(addr.BitLen()) {
		return netip.Prefix{}
	}
	p, _ := addr.Prefix(int(bits)) // the length is in range
	return p
}

// address reads 4 or 16 bytes. Any other length gives no address.
func address(b []byte) netip.Addr {
	switch len(b) {
	case 4:
		return netip.AddrFrom4([4]byte(b))
	case 16:
		return netip.AddrFrom16([16]byte(b)).Unmap()
	}
	return netip.Addr{}
}

// specified is like address for a field in which zeros mean "none".
func specified(b []byte) netip.Addr {
	if a := address(b); !a.IsUnspecified() {
		return a
	}
	return netip.Addr{}
}

func allZero(b []byte) bool {
	return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 })
}
