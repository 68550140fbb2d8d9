package flow

import (
	"cmp"
	linked "container/list"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/weirflow/weir/ingest/internal/packet"
	"github.com/weirflow/weir/schemas"
)

var be = binary.BigEndian

// Decoder is a state machine from datagrams to flows.
type Decoder struct {
	config  Config
	limits  Limits
	budgets budgets
	options []Options // each overrides those before it

	state

	// Nothing below changes what is decoded.
	last       *exporter // the latest one looked up
	message    message   // the current one, which would otherwise be allocated
	packets    packet.Parser
	values     []schemas.CustomValue
	positions  []field // of the current record's fields
	layout     layout  // of the current record, if its template has variable lengths
	specs      []spec
	attributes attributeCache
	names      map[string]string // of VRFs that records name
	natEvent   schemas.NATEvent
	natEvents  int  // yielded so far
	newRates   bool // the current data set has brought one

	agentUptime uint32 // of the current sFlow datagram
	counters    schemas.CounterReport
	receipt     schemas.Receipt
	current     *exporter // the owner of the current datagram, if it has one
}

// state is all that later flows depend on, and so what a snapshot holds.
type state struct {
	exporters  map[exporterKey]*exporter
	arrivals   uint64 // counts the exporters added, to order them by age
	lastSweep  schemas.Timestamp
	charged    uint64 // at least the size of the exporters' tables
	held       heldData
	awaitsFrom schemas.Timestamp // earlier records wait for no rate
	streams    uint64            // whose sequence numbers are followed
}

func newState() state {
	return state{exporters: map[exporterKey]*exporter{}, held: heldData{sets: linked.New()}}
}

// message is a datagram's origin and header.
type message struct {
	sender   *exporter // the UDP source, which owns the templates
	owner    *exporter // the identity, which owns the options tables and statistics
	time     schemas.Timestamp
	shift    time.Duration // an import's, which time and exported include
	imported bool
	stream
	exported schemas.Timestamp // by the exporter's clock
	uptime   uint32            // milliseconds at that moment; NetFlow only
	progress uint32            // rises until the exporter restarts: the uptime, or IPFIX's sequence number
}

// stream is one exporting process of a sender.
type stream struct {
	kind   schemas.FlowType
	port   uint16
	domain uint32
}

// New returns a Decoder that knows nothing yet.
func New(c Config) *Decoder {
	c.Custom = slices.Clone(c.Custom)
	d := &Decoder{config: c, state: newState()}
	d.SetMemory(c.Limits.Memory)
	return d
}

// SetMemory replaces Limits.Memory.
func (d *Decoder) SetMemory(bytes int) {
	l := d.config.Limits
	d.limits = Limits{
		Exporters: cmp.Or(l.Exporters, DefaultLimits.Exporters),
		Templates: cmp.Or(l.Templates, DefaultLimits.Templates),
		Options:   cmp.Or(l.Options, DefaultLimits.Options),
		HeldBytes: cmp.Or(l.HeldBytes, DefaultLimits.HeldBytes),
		HoldTime:  cmp.Or(l.HoldTime, DefaultLimits.HoldTime),
		Memory:    cmp.Or(bytes, DefaultLimits.Memory),
	}
	d.budgets = d.limits.divide()
	d.attributes.limit = d.budgets.attributes
}

// Decode appends the flows of a datagram, and of held data that it unlocks.
func (d *Decoder) Decode(dst []schemas.Flow, g *schemas.Datagram) []schemas.Flow {
	d.resetScratch(dst)
	if g.IsTick() {
		return d.tick(dst, g.Time)
	}
	if g.IsPoll() {
		d.poll(g)
		return dst
	}
	if d.held.bytes > 0 {
		d.expire(g.Time)
	}
	d.current = nil
	dst = d.decode(dst, g)
	if len(d.held.ready) > 0 {
		dst = d.release(dst, maxReleased)
	}
	if d.held.bytes > d.limits.HeldBytes {
		dst = d.evict(dst)
	}
	if d.current != nil && d.config.OnReceipt != nil {
		d.reportReceipt(d.current, g.Time)
	}
	if d.charged > uint64(d.budgets.tables) {
		d.enforceBudget(g.Time)
	}
	return dst
}

func (d *Decoder) resetScratch(dst []schemas.Flow) {
	if len(dst) == 0 {
		d.packets.Labels, d.values = d.packets.Labels[:0], d.values[:0]
	}
}

// unreadable handles a datagram of no known protocol. A stray packet must not
// take up an exporter's place.
func (d *Decoder) unreadable(key exporterKey, g *schemas.Datagram) {
	e, b := d.exporters[key], g.Payload
	if len(b) == 0 && g.Imported() { // the end of a capture, after which no rate can come
		if e != nil {
			for _, q := range e.rateQueues() {
				d.held.markReady(q)
			}
		}
		return
	}
	if e != nil {
		e.stats.Malformed++
	}
	err := fmt.Errorf("%d bytes that start with [% x] are not NetFlow v5 or v9, IPFIX or sFlow v5", len(b), b[:min(len(b), 4)])
	if protocol := Unsupported(b); protocol != "" {
		err = fmt.Errorf("this is %s; set the exporter to NetFlow v5 or v9, IPFIX or sFlow v5", protocol)
	}
	d.config.OnProblem(Problem{key.site, key.addr, ReasonUnknown, err})
}

func (d *Decoder) decode(dst []schemas.Flow, g *schemas.Datagram) []schemas.Flow {
	b, key := g.Payload, exporterKey{g.Site, g.Source.Addr().Unmap(), g.Stream != 0 && g.Imported()}
	m := &d.message
	*m = message{time: g.Time, shift: g.Shift, imported: g.Imported(), stream: stream{kind: Sniff(b), port: g.Source.Port()}}
	if m.kind == 0 {
		d.unreadable(key, g)
		return dst
	}
	if m.sender = d.exporter(key, g.Time); m.sender == nil {
		return dst
	}
	m.owner = m.sender
	d.identify(m, m.sender.options.Identity)

	var err error
	switch m.kind {
	case schemas.NetFlow5:
		dst, err = d.netflow5(dst, m, b)
	case schemas.NetFlow9:
		dst, err = d.netflow9(dst, m, b)
	case schemas.IPFIX:
		dst, err = d.ipfix(dst, m, b)
	case schemas.SFlow5:
		dst, err = d.sflow(dst, m, b)
	}
	m.owner.count(m)
	d.current = m.owner
	if err != nil {
		d.malformed(m, err)
	}
	return dst
}

func (d *Decoder) malformed(m *message, err error) {
	m.owner.stats.Malformed++
	d.problem(m.owner, ReasonMalformed, fmt.Errorf("%s: %w", m.kind, err))
}

func (d *Decoder) problem(e *exporter, reason string, err error) {
	e.lastReceipt.problems++
	d.config.OnProblem(Problem{e.site, e.addr, reason, err})
}

// begin appends a flow that knows only its origin.
func (m *message) begin(dst []schemas.Flow) ([]schemas.Flow, *schemas.Flow) {
	dst = slices.Grow(dst, 1)[:len(dst)+1]
	f := &dst[len(dst)-1]
	*f = schemas.Flow{}
	f.Time, f.Type, f.Imported = m.time, m.kind, m.imported
	f.Site, f.Sender = m.sender.site, m.sender.addr
	return dst, f
}

func allZero(b []byte) bool {
	return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 })
}
