package enrich

import (
	"cmp"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// exporterKey keeps what an imported file reports of an exporter from its live flows.
type exporterKey struct {
	schemas.ExporterID
	imported bool
}

// exporter is what an Enricher has cached of one exporter.
type exporter struct {
	id       schemas.ExporterID
	imported bool
	seen     schemas.Timestamp // when the Source was last told

	// What the results were made from.
	knowledge   *Knowledge
	inventories []*Inventory
	reported    *schemas.ExporterInfo

	info       *schemas.ExporterInfo
	rejected   bool
	interfaces map[interfaceKey]interfaceState

	// recent repeats some of interfaces, by the index's low bits. It is several
	// times as fast as the map.
	recent []interfaceState

	census *Census // of interfaces; nil after they have changed
}

// interfaceKey is an interface's index, and above it a VLAN if some rule tells VLANs apart.
type interfaceKey uint64

func (p interfaceKey) index() uint32 { return uint32(p) }
func (p interfaceKey) vlan() uint16  { return uint16(p >> 32) }

type interfaceState struct {
	interfaceKey     interfaceKey
	reported, result *schemas.Interface
	rejected         bool
}

// holds reports whether d serves a flow. One that reports nothing leaves what earlier ones reported.
func (d *interfaceState) holds(p interfaceKey, reported *schemas.Interface) bool {
	return d.interfaceKey == p && (reported == d.reported || reported == nil)
}

func (x *exporter) slot(p interfaceKey) *interfaceState {
	return &x.recent[(p+p>>32*31)&interfaceKey(len(x.recent)-1)]
}

// current reports whether x is a flow's exporter, and has nothing to learn from it or from k.
func (x *exporter) current(f *schemas.Flow, k *Knowledge) bool {
	return f.Exporter == x.id.Addr && f.Site == x.id.Site && f.Imported == x.imported &&
		x.knowledge == k && (f.ExporterInfo == nil || f.ExporterInfo == x.reported)
}

// learn brings x up to date, and forgets its interfaces if they may have changed.
// A flow that reports nothing leaves what earlier ones reported.
func (x *exporter) learn(k *Knowledge, reported *schemas.ExporterInfo) {
	var inventories []*Inventory
	if k.Inventories != nil {
		inventories = k.Inventories(x.id)
	}
	reported = cmp.Or(reported, x.reported, &schemas.ExporterInfo{})
	same := x.info != nil && k.Classifier == x.knowledge.Classifier &&
		slices.Equal(inventories, x.inventories) && *reported == *x.reported
	x.knowledge, x.inventories, x.reported = k, inventories, reported
	if same {
		return
	}
	info := &schemas.ExporterInfo{}
	for _, inventory := range inventories {
		from := &inventory.Exporter
		if inventory.FromFlows {
			from = reported
		}
		*info = schemas.ExporterInfo{
			Name:   cmp.Or(info.Name, from.Name),
			Group:  cmp.Or(info.Group, from.Group),
			Role:   cmp.Or(info.Role, from.Role),
			Region: cmp.Or(info.Region, from.Region),
			Tenant: cmp.Or(info.Tenant, from.Tenant),
		}
	}
	x.rejected = k.Classifier.classifyExporter(x.id, info)
	x.info, x.interfaces, x.recent, x.census = info, map[interfaceKey]interfaceState{}, make([]interfaceState, 8), nil
}

// describe merges and classifies what is known of an interface. The result is nil
// if that is nothing.
func (x *exporter) describe(p interfaceKey, reported *schemas.Interface) (d interfaceState, listed bool) {
	var in schemas.Interface
	for _, inventory := range x.inventories {
		from, found := inventory.Interfaces[p.index()]
		if inventory.FromFlows && reported != nil {
			from, found = *reported, true
		}
		listed = listed || found
		in = schemas.Interface{
			Name:         cmp.Or(in.Name, from.Name),
			Description:  cmp.Or(in.Description, from.Description),
			Speed:        cmp.Or(in.Speed, from.Speed),
			Boundary:     cmp.Or(in.Boundary, from.Boundary),
			Connectivity: cmp.Or(in.Connectivity, from.Connectivity),
			Provider:     cmp.Or(in.Provider, from.Provider),
		}
	}
	if d.rejected = x.knowledge.Classifier.classifyInterface(x.id, x.info, p, &in); in != (schemas.Interface{}) {
		d.result = new(in)
	}
	return d, listed
}
