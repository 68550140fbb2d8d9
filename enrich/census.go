package enrich

import "github.com/weirflow/weir/schemas"

// Census counts the interfaces that an exporter's flows have passed since its
// metadata or the rules last changed. Rejected ones are left out.
type Census struct {
	Interfaces   int
	Unnamed      int // those with no name
	Unclassified int // those with no boundary

	// The lowest index of each kind, and what is known of the second.
	FirstUnnamed, FirstUnclassified uint32
	Example                         schemas.Interface
}

// Census says how well an exporter's live flows are described.
func (e *Enricher) Census(id schemas.ExporterID) Census {
	x := e.exporters[exporterKey{ExporterID: id}]
	if x == nil || x.rejected {
		return Census{}
	}
	if x.census == nil {
		x.census = new(x.count())
	}
	return *x.census
}

func (x *exporter) count() (c Census) {
	for p, d := range x.interfaces {
		if d.rejected {
			continue
		}
		var in schemas.Interface
		if d.result != nil {
			in = *d.result
		}
		c.Interfaces++
		if in.Name == "" {
			if c.Unnamed++; c.Unnamed == 1 || p.index() < c.FirstUnnamed {
				c.FirstUnnamed = p.index()
			}
		}
		if in.Boundary == "" {
			if c.Unclassified++; c.Unclassified == 1 || p.index() < c.FirstUnclassified {
				c.FirstUnclassified, c.Example = p.index(), in
			}
		}
	}
	return c
}
