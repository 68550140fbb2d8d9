package enrich

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/schemas"
)

func classifying(t *testing.T, exporters []ExporterRule, interfaces ...InterfaceRule) *Enricher {
	t.Helper()
	c, err := NewClassifier(exporters, interfaces)
	if err != nil {
		t.Fatal(err)
	}
	return enricherOf(&Knowledge{Classifier: c, Inventories: inventories(&Inventory{Interfaces: map[uint32]schemas.Interface{
		1: {Name: "GigabitEthernet0/1", Description: "Transit: Acme [C-17]"}, 2: {Name: "ae0"}, 9: {Name: "fxp0"},
	}}, &Inventory{FromFlows: true})})
}

func TestRejectDropsFlowsByExporterInterfaceAndVLAN(t *testing.T) {
	e := classifying(t, []ExporterRule{{When: `exporter.address == "192.0.2.66"`, Group: "lab"}, {When: `exporter.group == "lab"`, Reject: true}},
		InterfaceRule{When: `interface.name == "fxp0"`, Reject: true}, InterfaceRule{When: `interface.index == 2 && interface.vlan == 666`, Reject: true})
	flows := []schemas.Flow{
		{InIf: 1, OutIf: 2, SrcAS: 64500}, {InIf: 9, OutIf: 1}, {InIf: 1, OutIf: 9}, {InIf: 2, SrcVLAN: 666}, {InIf: 2, DstVLAN: 666},
		{OutIf: 2, DstVLAN: 666}, {OutIf: 2, DstVLAN: 667}, {Exporter: addr("192.0.2.66")}, {},
	}
	for i := range flows {
		if flows[i].Site, flows[i].Bytes = router.Site, uint64(i); !flows[i].Exporter.IsValid() {
			flows[i].Exporter = router.Addr
		}
	}
	var kept, rejected []uint64
	for _, f := range e.Reject(flows, func(f *schemas.Flow) { rejected = append(rejected, f.Bytes) }) {
		kept = append(kept, f.Bytes)
	}
	if !slices.Equal(kept, []uint64{0, 4, 6, 8}) || !slices.Equal(rejected, []uint64{1, 2, 3, 5, 7}) || flows[0].SrcAS != 64500 {
		t.Errorf("it kept %v and rejected %v", kept, rejected)
	}
}

func TestClassifierRewritesNamesByVLAN(t *testing.T) {
	e := classifying(t, nil,
		InterfaceRule{When: "interface.name matches `^GigabitEthernet(.*)`", Name: "Gi$1"},
		InterfaceRule{When: "interface.description matches `^Transit: (\\w+)`", Description: "$1 on ${interface.name|lower}", Name: "too late"},
		InterfaceRule{When: `interface.name == "ae0"`, Name: "${interface.name}.${interface.vlan}"},
		InterfaceRule{When: `interface.name == "ae0.100"`, Provider: "Globex"})
	for range 2 { // the second time, from its memory
		f := run(e, schemas.Flow{InIf: 1, OutIf: 2, SrcVLAN: 5, DstVLAN: 100})
		if *f.InInterface != (schemas.Interface{Name: "Gi0/1", Description: "Acme on gi0/1"}) || *f.OutInterface != (schemas.Interface{Name: "ae0.100", Provider: "Globex"}) {
			t.Errorf("got %+v and %+v", f.InInterface, f.OutInterface)
		}
		if f := run(e, schemas.Flow{InIf: 2, SrcVLAN: 200}); *f.InInterface != (schemas.Interface{Name: "ae0.200"}) {
			t.Errorf("got %+v", f.InInterface)
		}
	}
	if _, err := NewClassifier([]ExporterRule{{Role: "${interface.name}"}}, nil); err == nil || !strings.Contains(err.Error(), "exporters[0].role: ${interface.name} is not a field") {
		t.Errorf("got %v", err)
	}
}

func TestImportedNamesDoNotReachLiveFlows(t *testing.T) {
	e := classifying(t, nil)
	run(e, schemas.Flow{Imported: true, InIf: 5, InInterface: &schemas.Interface{Name: "old"}, ExporterInfo: &schemas.ExporterInfo{Name: "old"}})
	if f := run(e, schemas.Flow{InIf: 5}); f.InInterface != nil || f.ExporterInfo.Name != "" {
		t.Errorf("got %+v of %+v", f.InInterface, f.ExporterInfo)
	}
}
