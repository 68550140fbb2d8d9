package flow

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/ingest/internal/packet"
	"github.com/weirflow/weir/schemas"
)

const (
	// When there is no room for a new exporter, those silent for this long go.
	idleTime      = time.Hour
	sweepInterval = time.Minute
)

type exporterKey struct {
	site string
	addr netip.Addr
}

// exporter is one address, as a sender, as an identity, or usually as both.
type exporter struct {
	exporterKey
	options Options
	tunnels packet.Tunnels
	seen    schemas.Timestamp

	// As a sender.
	templates   map[templateKey]*templateEntry
	definitions uint64 // counts templates received, to order them by age
	heldSets    int
	identities  map[uint32]byPort[netip.Addr] // by domain
	bootTimes   map[uint32]byPort[uint64]     // by domain, in Unix milliseconds

	// As an identity.
	samplers   samplers
	vrfs       map[uint32]schemas.RD
	interfaces map[uint32]*schemas.Interface
	info       *schemas.ExporterInfo
	updates    map[uint32]firewallUpdate

	stats     Stats
	via       *exporter // the latest sender
	sequences sequences
}

func (d *Decoder) newExporter(key exporterKey) *exporter {
	e := &exporter{exporterKey: key}
	e.configure(d.options)
	return e
}

// exporter finds or adds an exporter. It returns nil if there is no room.
func (d *Decoder) exporter(key exporterKey, now schemas.Timestamp) *exporter {
	e := d.last
	if e == nil || e.exporterKey != key {
		e = d.exporters[key]
	}
	if e == nil {
		if len(d.exporters) >= d.limits.Exporters {
			d.sweep(now)
		}
		if len(d.exporters) >= d.limits.Exporters {
			d.report(Problem{key.site, key.addr, ReasonExporterLimit,
				fmt.Errorf("%d exporters are known, which is the limit", len(d.exporters))})
			return nil
		}
		e = d.newExporter(key)
		d.exporters[key] = e
	}
	d.last, e.seen = e, max(e.seen, now)
	return e
}

func (d *Decoder) sweep(now schemas.Timestamp) {
	if now.Sub(d.lastSweep).Abs() < sweepInterval {
		return
	}
	d.lastSweep, d.last = now, nil
	maps.DeleteFunc(d.exporters, func(_ exporterKey, e *exporter) bool {
		return e.heldSets == 0 && now.Sub(e.seen) > idleTime
	})
}

// identify makes addr the message's owner, if it is an address and has room.
func (d *Decoder) identify(m *message, addr netip.Addr) {
	if !addr.IsValid() || addr == m.owner.addr {
		return
	}
	if e := d.exporter(exporterKey{m.sender.site, addr}, m.time); e != nil {
		m.owner = e
	}
}

// reportsIdentity says whether the addresses in a sender's datagrams count.
func (e *exporter) reportsIdentity() bool {
	return e.options.ReportedIdentity && !e.options.Identity.IsValid()
}

// SetOptions replaces the per-exporter options.
func (d *Decoder) SetOptions(options []Options) {
	d.options = slices.Clone(options)
	slices.Reverse(d.options)
	slices.SortStableFunc(d.options, func(a, b Options) int {
		return cmp.Or(a.Subnet.Bits()-b.Subnet.Bits(), len(a.Site)-len(b.Site))
	})
	for _, e := range d.exporters {
		e.configure(d.options)
	}
}

func (e *exporter) configure(options []Options) {
	var sum Options
	var t packet.Tunnels
	for _, o := range options {
		if o.Subnet.IsValid() && !o.Subnet.Contains(e.addr) || o.Site != "" && o.Site != e.site {
			continue
		}
		if o.Identity.IsValid() || o.ReportedIdentity {
			sum.Identity, sum.ReportedIdentity = o.Identity.Unmap(), o.ReportedIdentity
		}
		sum.SamplingRate = cmp.Or(o.SamplingRate, sum.SamplingRate)
		sum.DefaultSamplingRate = cmp.Or(o.DefaultSamplingRate, sum.DefaultSamplingRate)
		t = packet.Tunnels{VXLAN: t.VXLAN || o.VXLAN, GRE: t.GRE || o.GRE, IPInIP: t.IPInIP || o.IPInIP, SRv6: t.SRv6 || o.SRv6}
	}
	e.options, e.tunnels = sum, t
}

// finish adds to a flow what is known of its exporter. The flow has the rate
// that the exporter gave for it, if any.
func (e *exporter) finish(f *schemas.Flow) {
	f.Exporter, f.ExporterInfo = e.addr, e.info
	switch {
	case e.options.SamplingRate != 0:
		f.SamplingRate, f.SamplingSource = e.options.SamplingRate, schemas.SamplingOverride
	case f.SamplingRate != 0:
	case e.options.DefaultSamplingRate != 0:
		f.SamplingRate, f.SamplingSource = e.options.DefaultSamplingRate, schemas.SamplingDefault
	default:
		f.SamplingRate, f.SamplingSource = 1, schemas.SamplingUnknown
	}
	if len(e.interfaces) > 0 {
		f.InInterface, f.OutInterface = e.interfaces[f.InIf], e.interfaces[f.OutIf]
	}
	if f.DstAS != 0 || f.DstPrefix.IsValid() {
		f.RouteSource = schemas.RouteFlow
	}
	e.stats.Flows++
	e.stats.SamplingRate, e.stats.SamplingSource = f.SamplingRate, f.SamplingSource
}

// put sets an entry of a map that may not be made yet.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// byPort holds what each source port of one address said, newest last. Several
// processes may share an address and differ only by port, while other devices
// change port over time. So a port gets its own value, or else the newest.
type byPort[T any] []portValue[T]

type portValue[T any] struct {
	port  uint16
	value T
}

const maxPorts = 32

func (l byPort[T]) get(port uint16) (value T) {
	for i := range l {
		if value = l[i].value; l[i].port == port {
			break
		}
	}
	return value
}

func (l byPort[T]) without(port uint16) byPort[T] {
	return slices.DeleteFunc(l, func(v portValue[T]) bool { return v.port == port })
}

func (l byPort[T]) with(port uint16, value T) byPort[T] {
	if l = l.without(port); len(l) >= maxPorts {
		l = slices.Delete(l, 0, 1)
	}
	return append(l, portValue[T]{port, value})
}
