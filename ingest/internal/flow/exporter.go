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
	idleTime             = time.Hour
	unproductiveIdleTime = 5 * time.Minute // for one that has never given a flow
	sweepInterval        = time.Minute
)

type exporterKey struct {
	site     string
	addr     netip.Addr
	imported bool // a capture of a live router must not replace that router's templates
}

// exporter is one address, as a sender, as an identity, or usually as both.
type exporter struct {
	exporterKey
	options    Options
	tunnels    packet.Tunnels
	seen       schemas.Timestamp
	firstSeen  schemas.Timestamp
	serial     uint64 // in the order of arrival
	productive bool   // it has given a flow or an event

	// As a sender.
	templates    map[templateKey]*templateEntry
	definitions  uint64 // counts templates received, to order them by age
	queues       map[queueKey]*heldQueue
	peakQueues   int // since that map was made
	heldBytes    int
	announcement announcement
	abandoned    map[samplerKey]bool           // rates that were waited for in vain
	identities   map[uint32]byPort[netip.Addr] // by domain
	bootTimes    map[uint32]byPort[uint64]     // by domain, in Unix milliseconds

	// As an identity.
	samplers   samplers
	vrfs       map[uint32]vrf
	interfaces map[uint32]*schemas.Interface
	info       *schemas.ExporterInfo
	updates    map[uint32]firewallUpdate
	totals     runningTotals
	pools      map[poolKey]*samplePool

	busyUntil schemas.Timestamp // see addVolume

	stats       Stats
	via         *exporter // the latest sender
	sequences   sequences
	lastReceipt lastReceipt
}

type vrf struct {
	rd   schemas.RD
	name string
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
			d.config.OnProblem(Problem{key.site, key.addr, ReasonExporterLimit,
				fmt.Errorf("%d exporters are known, which is the limit", len(d.exporters))})
			return nil
		}
		e = d.newExporter(key)
		d.arrivals++
		d.exporters[key], e.firstSeen, e.serial = e, now, d.arrivals
		d.charge(exporterBytes)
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
		idle := now.Sub(e.seen)
		gone := len(e.queues) == 0 && (idle > idleTime || !e.productive && idle > unproductiveIdleTime)
		if gone {
			*e = exporter{exporterKey: e.exporterKey} // an identity may still point to it
		}
		return gone
	})
}

// identify makes addr the message's owner, if it is an address and has room.
func (d *Decoder) identify(m *message, addr netip.Addr) {
	if !addr.IsValid() || addr == m.owner.addr {
		return
	}
	if e := d.exporter(exporterKey{m.sender.site, addr, m.sender.imported}, m.time); e != nil {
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
		sum.ReplyCounters = sum.ReplyCounters || o.ReplyCounters
		sum.SamplingRate = cmp.Or(o.SamplingRate, sum.SamplingRate)
		sum.DefaultSamplingRate = cmp.Or(o.DefaultSamplingRate, sum.DefaultSamplingRate)
		t = packet.Tunnels{VXLAN: t.VXLAN || o.VXLAN, GRE: t.GRE || o.GRE, IPInIP: t.IPInIP || o.IPInIP, SRv6: t.SRv6 || o.SRv6}
	}
	e.options, e.tunnels = sum, t
}

// describe adds to a flow what is known of its exporter. The flow has the rate
// that the exporter gave for it, if any.
func (e *exporter) describe(f *schemas.Flow) {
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
}

// put sets an entry of a map that may not be made yet.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func (e *exporter) id() schemas.ExporterID { return schemas.ExporterID{Site: e.site, Addr: e.addr} }
