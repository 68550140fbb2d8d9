package enrich

import (
	"strings"
	"testing"

	"github.com/weirflow/weir/schemas"
)

func TestClassifiers(t *testing.T) {
	classifier, err := NewClassifier([]ExporterRule{
		{When: "exporter.name matches `^(?P<role>[a-z]+)\\d+\\.(\\w+)`", Role: "$role", Region: "${2|upper}-1"},
		{When: `inSubnet(exporter.address, "192.0.2.0/24") && exporter.site == "ams"`, Group: "core $$", Role: "too late"},
	}, []InterfaceRule{
		{When: "interface.description matches `(?i)^(transit|pni): (\\S+)`", Boundary: "External", Connectivity: "${1|lower}", Provider: "$2"},
		{When: `exporter.role == "edge" && interface.speed >= 1000 && interface.description not matches "^x"`, Connectivity: "fast"},
		{When: `int(interface.name) > 0`, Provider: "never"},
		{Boundary: "internal"},
	})
	if err != nil {
		t.Fatal(err)
	}
	e := enricherOf(&Knowledge{Classifier: classifier, Inventories: inventories(&Inventory{
		Exporter: schemas.ExporterInfo{Name: "edge1.ams.example.net"},
		Interfaces: map[uint32]schemas.Interface{
			1: {Description: "Transit: Cogent [10G]", Speed: 10000},
			2: {Description: "PNI: Netflix", Provider: "static"},
			3: {Description: "backbone", Speed: 1000},
			4: {Description: "x", Speed: 1000},
		},
	})})
	for index, want := range map[uint32]string{1: "external/transit/Cogent", 2: "external/pni/static", 3: "internal/fast/", 4: "internal//"} {
		if i := run(e, schemas.Flow{InIf: index}).InInterface; i.Boundary+"/"+i.Connectivity+"/"+i.Provider != want {
			t.Errorf("interface %d is %+v, want %s", index, i, want)
		}
	}
	want := schemas.ExporterInfo{Name: "edge1.ams.example.net", Group: "core $", Role: "edge", Region: "AMS-1"}
	if got := *run(e, schemas.Flow{}).ExporterInfo; got != want {
		t.Errorf("exporter %+v, want %+v", got, want)
	}
	if err := classifier.Err(); err == nil || !strings.HasPrefix(err.Error(), "interfaces[2] on interface") {
		t.Errorf("the failing rule is reported as %v", err)
	}
}

func TestRuleErrorPointsAtItsMistake(t *testing.T) {
	for want, rule := range map[string]InterfaceRule{
		"interfaces[0].when: interface has no field descr (1:11)\n | interface.descr == \"\"\n | ..........^": {When: `interface.descr == ""`},

		"interface has no field nam":    {When: `interface.nam matches "a"`},
		"mismatched types":              {When: `interface.speed matches "a"`},
		"missing closing ): `(a` (1:":   {When: `interface.name matches "(a"`},
		"between backquotes":            {When: `interface.name matches "\d"`},
		"must be true or false":         {When: `interface.name`},
		"is not an address or a prefix": {When: `inSubnet(exporter.address, "10/8")`},
		"provider: no regular":          {When: `interface.name matches "(a)"`, Provider: "$2"},
		"is not lower or upper":         {When: `interface.name matches "(a)"`, Provider: "${1|big}"},
		"is not external or internal":   {Boundary: "outside"},
	} {
		if _, err := NewClassifier(nil, []InterfaceRule{rule}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := NewClassifier([]ExporterRule{{When: `interface.name == ""`}}, nil); err == nil {
		t.Error("a rule for exporters may use interface")
	}
}
