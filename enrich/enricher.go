package enrich

import (
	"time"

	"github.com/weirflow/weir/enrich/internal/flat"
	"github.com/weirflow/weir/schemas"
)

// maxRemembered bounds the exporters and interfaces that an Enricher has
// described. Past it, the Enricher starts afresh.
const maxRemembered = 1 << 19

// Enricher applies Knowledge to flows, and allocates only when it meets a new
// exporter or interface. It is for one goroutine. What it puts in a flow never
// changes, and keeps its address for as long as the Knowledge behind it holds;
// only its custom values may last no longer than until the next After.
type Enricher struct {
	source    Source
	knowledge *Knowledge // as of the last Reject or Before
	vlanMask  uint16     // 0 unless some rule tells VLANs apart

	exporters  map[exporterKey]*exporter
	remembered int

	// Each has two slots for a flow: its source, then its destination.
	flowAS                   []uint32
	networks, places, geoASs []uint32
	addresses                flat.Batch

	// The custom addresses and values of the last After.
	truncated []byte
	custom    []schemas.CustomValue
}

// NewEnricher returns an Enricher that follows a source.
func NewEnricher(source Source) *Enricher {
	return &Enricher{source: source, exporters: map[exporterKey]*exporter{}}
}

// Reject takes out the flows whose exporter, or either of whose interfaces, a rule
// rejects, and calls rejected with each. The others keep their order, and are not changed.
func (e *Enricher) Reject(flows []schemas.Flow, rejected func(*schemas.Flow)) []schemas.Flow {
	if e.follow(); e.knowledge.Classifier == nil || !e.knowledge.Classifier.rejects {
		return flows
	}
	var x *exporter
	kept := 0
	for i := range flows {
		f := &flows[i]
		if x == nil || !x.current(f, e.knowledge) {
			x = e.exporter(f)
		}
		if x.rejected || e.lookup(x, f.InIf, f.SrcVLAN, f.InInterface).rejected || e.lookup(x, f.OutIf, f.DstVLAN, f.OutInterface).rejected {
			rejected(f)
			continue
		}
		if kept != i {
			flows[kept] = *f
		}
		kept++
	}
	return flows[:kept]
}

// follow loads the source's current Knowledge.
func (e *Enricher) follow() {
	e.knowledge, e.vlanMask = e.source.Knowledge(), 0
	if c := e.knowledge.Classifier; c != nil && c.usesVLAN {
		e.vlanMask = ^uint16(0)
	}
	if e.remembered > maxRemembered {
		e.exporters, e.remembered = map[exporterKey]*exporter{}, 0
	}
}

// Before describes the flows' exporters and interfaces. It also takes the AS
// numbers out of the flows, so that After can tell them from those that a route
// lookup puts there in between.
func (e *Enricher) Before(flows []schemas.Flow) {
	e.follow()
	e.flowAS = e.flowAS[:0]
	e.addresses.Reset()
	var x *exporter
	for i := range flows {
		f := &flows[i]
		if x == nil || !x.current(f, e.knowledge) {
			x = e.exporter(f)
		}
		f.ExporterInfo = x.info
		f.InInterface = e.lookup(x, f.InIf, f.SrcVLAN, f.InInterface).result
		f.OutInterface = e.lookup(x, f.OutIf, f.DstVLAN, f.OutInterface).result
		e.flowAS = append(e.flowAS, f.SrcAS, f.DstAS)
		f.SrcAS, f.DstAS = 0, 0
		e.queueAddresses(f, i)
	}
}

// exporter returns a flow's exporter, brought up to date.
func (e *Enricher) exporter(f *schemas.Flow) *exporter {
	id := schemas.ExporterID{Site: f.Site, Addr: f.Exporter}
	key := exporterKey{id, f.Imported}
	x, known := e.exporters[key]
	if !known {
		x = &exporter{id: id, imported: f.Imported}
		e.exporters[key] = x
		e.remembered++
	}
	if !known || f.Time.Sub(x.seen).Abs() >= time.Second {
		x.seen = f.Time
		e.source.Seen(id, false)
	}
	if !x.current(f, e.knowledge) {
		x.learn(e.knowledge, f.ExporterInfo)
	}
	return x
}

// unnamed stands for the interface of a flow that has no index.
var unnamed interfaceState

// lookup returns what is known of an interface. The pointer holds until the next call.
func (e *Enricher) lookup(x *exporter, index uint32, vlan uint16, reported *schemas.Interface) *interfaceState {
	if index == 0 {
		return &unnamed
	}
	p := interfaceKey(index) | interfaceKey(vlan&e.vlanMask)<<32
	if d := x.slot(p); d.holds(p, reported) {
		return d
	}
	d, known := x.interfaces[p]
	if !d.holds(p, reported) {
		if !known || d.reported == nil || *reported != *d.reported {
			var listed bool
			if d, listed = x.describe(p, reported); !listed {
				e.source.Seen(x.id, true)
			}
			e.remembered++
			x.census = nil
		}
		d.interfaceKey, d.reported = p, reported
		if x.interfaces[p] = d; len(x.recent) < 2*len(x.interfaces) {
			x.recent = make([]interfaceState, 2*len(x.recent))
		}
	}
	slot := x.slot(p)
	*slot = d
	return slot
}
