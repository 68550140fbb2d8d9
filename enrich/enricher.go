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
// only a truncated custom address lasts no longer than until the next After.
type Enricher struct {
	source   Source
	metadata *Knowledge // as of the last Before

	exporters  map[schemas.ExporterID]*exporter
	remembered int

	// Each has two slots for a flow: its source, then its destination.
	flowAS                   []uint32
	networks, places, geoASs []uint32
	addresses                flat.Batch

	truncated []byte // the custom addresses of the last After
}

// NewEnricher returns an Enricher that follows a source.
func NewEnricher(source Source) *Enricher {
	return &Enricher{source: source, exporters: map[schemas.ExporterID]*exporter{}}
}

// Before describes the flows' exporters and interfaces. It also takes the AS
// numbers out of the flows, so that After can tell them from those that a route
// lookup puts there in between.
func (e *Enricher) Before(flows []schemas.Flow) {
	e.metadata = e.source.Knowledge()
	if e.remembered > maxRemembered {
		e.exporters, e.remembered = map[schemas.ExporterID]*exporter{}, 0
	}
	e.flowAS = e.flowAS[:0]
	e.addresses.Reset()
	var x *exporter
	for i := range flows {
		f := &flows[i]
		if x == nil || f.Exporter != x.id.Addr || f.Site != x.id.Site {
			x = e.exporter(f)
		}
		if x.metadata != e.metadata || (f.ExporterInfo != nil && f.ExporterInfo != x.reported) {
			x.learn(e.metadata, f.ExporterInfo)
		}
		f.ExporterInfo = x.info
		f.InInterface = e.lookup(x, f.InIf, f.InInterface)
		f.OutInterface = e.lookup(x, f.OutIf, f.OutInterface)
		e.flowAS = append(e.flowAS, f.SrcAS, f.DstAS)
		f.SrcAS, f.DstAS = 0, 0
		e.ask(f, i)
	}
}

func (e *Enricher) exporter(f *schemas.Flow) *exporter {
	id := schemas.ExporterID{Site: f.Site, Addr: f.Exporter}
	x, known := e.exporters[id]
	if !known {
		x = &exporter{id: id}
		e.exporters[id] = x
		e.remembered++
	}
	if !known || f.Time.Sub(x.seen).Abs() >= time.Second {
		x.seen = f.Time
		e.source.Seen(id, false)
	}
	return x
}

func (e *Enricher) lookup(x *exporter, index uint32, reported *schemas.Interface) *schemas.Interface {
	if index == 0 {
		return nil
	}
	if d := x.slot(index); d.holds(index, reported) {
		return d.result
	}
	d, known := x.interfaces[index]
	if !d.holds(index, reported) {
		if !known || d.reported == nil || *reported != *d.reported {
			var listed bool
			if d.result, listed = x.describe(index, reported); !listed {
				e.source.Seen(x.id, true)
			}
			e.remembered++
		}
		d.index, d.reported = index, reported
		if x.interfaces[index] = d; len(x.recent) < 2*len(x.interfaces) {
			x.recent = make([]described, 2*len(x.recent))
		}
	}
	*x.slot(index) = d
	return d.result
}
