package enrich

import (
	"net/netip"
	"testing"

	"github.com/weirflow/weir/schemas"
)

func TestCensusFollowsFlowsAndMetadata(t *testing.T) {
	id, source := schemas.ExporterID{Addr: netip.MustParseAddr("192.0.2.1")}, &fixedSource{}
	know := func(interfaces map[uint32]schemas.Interface) {
		all := []*Inventory{{Interfaces: interfaces}}
		source.knowledge = &Knowledge{Inventories: func(schemas.ExporterID) []*Inventory { return all }}
	}
	e := NewEnricher(source)
	expect := func(f schemas.Flow, want Census) {
		t.Helper()
		f.Exporter = id.Addr
		if e.Before([]schemas.Flow{f}); e.Census(id) != want {
			t.Errorf("got %+v, want %+v", e.Census(id), want)
		}
	}
	edge, spare := schemas.Interface{Name: "et-1", Boundary: "external"}, schemas.Interface{Name: "et-2", Description: "spare"}
	know(map[uint32]schemas.Interface{1: edge, 2: spare})
	expect(schemas.Flow{InIf: 1}, Census{Interfaces: 1})
	expect(schemas.Flow{InIf: 9, Imported: true}, Census{Interfaces: 1})
	expect(schemas.Flow{InIf: 3, OutIf: 2}, Census{Interfaces: 3, Unnamed: 1, Unclassified: 2, FirstUnnamed: 3, FirstUnclassified: 2, Example: spare})
	know(map[uint32]schemas.Interface{2: edge, 3: edge})
	expect(schemas.Flow{InIf: 3, OutIf: 2}, Census{Interfaces: 2})
}
