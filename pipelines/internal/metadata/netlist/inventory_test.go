package netlist

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestInventoryReadsEveryShape(t *testing.T) {
	edge := netip.MustParsePrefix("192.0.2.1/32")
	exporter, port := InventoryRow{Subnet: edge, Name: "edge1", Role: "edge"}, InventoryRow{Subnet: edge, Index: 1017, IfName: "et-1", Speed: 2500, Boundary: "external"}
	both := port
	both.Name, both.Role = exporter.Name, exporter.Role
	const inner = `"name": "et-1", "speed": "2.5G", "boundary": "external", "address": "198.51.100.1/31", "role": "uplink"`
	for text, want := range map[string][]InventoryRow{
		"exporter,exporter_name,role,if_index,if_name,speed,boundary\n192.0.2.1,edge1,edge,1017,et-1,2500,external\n":               {both},
		"Ports\r\nName;Site;Role;IP Address;ifIndex;Interface;Speed;Boundary\r\nedge1;AMS;edge;192.0.2.1;1.017;et-1;2,5 G;External": {both},
		"address,name,role,index,speed,boundary\n192.0.2.1,edge1,edge\n192.0.2.1,et-1,,1017.0,\"2,500\",external":                   {exporter, port},
		`{"exporters": [{"subnet": "192.0.2.1", "name": "edge1", "role": "edge", "interfaces": [{"index": 1017, ` + inner + `}]}]}`: {exporter, port},
		`{"192.0.2.1": {"name": "edge1", "role": "edge", "interfaces": {"1017": {` + inner + `}}}}`:                                 {exporter, port},
		`{"interfaces": [{"exporter": "192.0.2.1", "ifIndex": 1017, "name": "et-1", "speed": 2500, "boundary": "external"}]}`:       {port},
		`{"results": [{"name": "edge1", "role": {"id": 1, "name": "edge"}, "tenant": null, "site": {"name": "AMS"}, "description": "a router",
			"primary_ip": {"id": 7, "address": "192.0.2.1/24"}}]}`: {exporter},
	} {
		if got, _, err := Inventory("f", []byte(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s\ngives %+v, %v", text, got, err)
		}
	}
}

func TestInventoryNamesLineAndCause(t *testing.T) {
	const header = "exporter,exporter_name,if_index,if_name,speed,boundary\n"
	for text, want := range map[string]string{
		header + "edge1,edge1":                                     `f:2: "edge1" is not an address`,
		header + "192.0.2.1,a,1,et-1\n,,2,et-2":                    "f:3: the exporter is missing",
		header + "192.0.2.1,,,et-1":                                "f:2: it describes an interface, but has no if_index",
		header + "192.0.2.1,,et-1":                                 `f:2: "et-1" is not an ifIndex`,
		header + "192.0.2.1,,1,,fast":                              `f:2: "fast" is not a speed`,
		header + "192.0.2.1,,1,,10.000":                            `f:2: "10.000" may have a decimal point`,
		header + "192.0.2.1,,1,,,outside":                          `f:2: the boundary "outside"`,
		header + "192.0.2.1,a\n192.0.2.1,b":                        `f:3: its exporter_name is "b", and the rows from line 2`,
		header + "192.0.2.1,,1,a\n192.0.2.1,,1,b":                  `f:3: its if_name is "b"`,
		`[{"address": "192.0.2.1", "interfaces": [{"name":"a"}]}]`: "f:1: its interface 1 has no if_index",
	} {
		if _, _, err := Inventory("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzInventory(f *testing.F) {
	f.Add([]byte("exporter,name,index,speed\n192.0.2.1,a,1,10G\n"))
	f.Add([]byte(`[{"address": "192.0.2.1/24", "interfaces": [{"index": 1}]}, {"ip": "::1", "interfaces": {"2": {}}}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		rows, _, _ := Inventory("f", data)
		if slices.ContainsFunc(rows, func(r InventoryRow) bool { return !r.Subnet.IsValid() }) {
			t.Error("a row has no exporter")
		}
	})
}
