package enrich

import (
	"cmp"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// exporter is an Enricher's memory of one exporter.
type exporter struct {
	id   schemas.ExporterID
	seen schemas.Timestamp // when the Source was last told

	// What the results were made from.
	metadata    *Knowledge
	inventories []*Inventory
	reported    *schemas.ExporterInfo

	info       *schemas.ExporterInfo
	interfaces map[uint32]described

	// recent repeats some of interfaces, by the index's low bits. It is several
	// times as fast as the map.
	recent []described
}

type described struct {
	index            uint32
	reported, result *schemas.Interface
}

// holds reports whether d serves a flow. One that reports nothing leaves what earlier ones reported.
func (d *described) holds(index uint32, reported *schemas.Interface) bool {
	return d.index == index && (reported == d.reported || reported == nil)
}

func (x *exporter) slot(index uint32) *described { return &x.recent[index&uint32(len(x.recent)-1)] }

// learn brings x up to date, and forgets its interfaces if they may have changed.
// A flow that reports nothing leaves what earlier ones reported.
func (x *exporter) learn(k *Knowledge, reported *schemas.ExporterInfo) {
	var inventories []*Inventory
	if k.Inventories != nil {
		inventories = k.Inventories(x.id)
	}
	reported = cmp.Or(reported, x.reported, &schemas.ExporterInfo{})
	same := x.info != nil && k.Classifier == x.metadata.Classifier &&
		slices.Equal(inventories, x.inventories) && *reported == *x.reported
	x.metadata, x.inventories, x.reported = k, inventories, reported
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
	k.Classifier.classifyExporter(x.id, info)
	x.info, x.interfaces, x.recent = info, map[uint32]described{}, make([]described, 8)
}

// describe merges and classifies what is known of an interface. It returns nil
// if that is nothing.
func (x *exporter) describe(index uint32, reported *schemas.Interface) (_ *schemas.Interface, listed bool) {
	var in schemas.Interface
	for _, inventory := range x.inventories {
		from, found := inventory.Interfaces[index]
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
	x.metadata.Classifier.classifyInterface(x.id, x.info, index, &in)
	if in == (schemas.Interface{}) {
		return nil, listed
	}
	return new(in), listed
}
