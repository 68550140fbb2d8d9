package gnmi

import (
	"reflect"
	"strings"
	"testing"

	pb "github.com/openconfig/gnmi/proto/gnmi"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
	"github.com/weirflow/weir/schemas"
)

// nativeRouter answers each update to a subscription of its own path. Paths are written as for update.
func nativeRouter(encoding pb.Encoding, values map[string]any) *gnmiRouter {
	r := &gnmiRouter{encoding: encoding, answers: map[string][]*pb.Notification{}}
	for path, value := range values {
		n := update("", path, value)
		var names []string
		for _, elem := range n.GetUpdate()[0].GetPath().GetElem() {
			names = append(names, withoutModule(elem.GetName()))
		}
		r.answers[strings.Join(names, "/")] = append(r.answers[strings.Join(names, "/")], n)
	}
	return r
}

func TestPollFindsSRLinux(t *testing.T) {
	const port, sub = "srl_nokia-interfaces:interface,name=ethernet-1/1 ", "srl_nokia-interfaces:interface,name=ethernet-1/1 subinterface,index=10 "
	target := nativeRouter(pb.Encoding_JSON_IETF, map[string]any{
		"srl_nokia-system:system srl_nokia-system-name:name host-name": []byte(`"leaf1"`),

		port + "ifindex": []byte("16382"), port + "description": []byte(`"IX: AMS"`), port + "ethernet port-speed": []byte(`"100G"`), port + "oper-state": []byte(`"up"`),
		sub + "ifindex": []byte("11"), sub + "description": []byte(`"peers"`),
		"interface,name=lag1 ifindex": 9, "interface,name=lag1 srl_nokia-interfaces-lag:lag lag-speed": 200_000,
		port + "statistics": []byte(`{"in-octets": "90", "in-unicast-packets": "5", "in-multicast-packets": "2", "in-discarded-packets": "3",
			"in-error-packets": "4", "in-fcs-error-packets": "99", "out-octets": "20", "out-packets": "6", "out-mirror-octets": "7"}`),
	}).serve(t)
	want := &device.Device{Name: "leaf1", Interfaces: map[uint32]device.Interface{
		16382: {Name: "ethernet-1/1", Description: "IX: AMS", Speed: 100_000}, 11: {Name: "ethernet-1/1.10", Description: "peers", Speed: 100_000},
		9: {Name: "lag1", Speed: 200_000},
	}}
	if got, err := Poll(t.Context(), loopback, target); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err := Counters(t.Context(), loopback, target)
	if err != nil || len(got) != 1 || got[0].Down || got[0].Speed != 100_000 ||
		got[0].In != (schemas.Counts{Octets: 90, Packets: 7, Discards: 3, Errors: 4}) || got[0].Out != (schemas.Counts{Octets: 20, Packets: 6}) {
		t.Errorf("got %+v, %v", got, err)
	}
	target.Model = "sros"
	if _, err := Poll(t.Context(), loopback, target); err == nil || err.Error() != "as sros, reading /state/port[port-id]/if-index: unknown path" {
		t.Errorf("with the wrong model: %v", err)
	}
}

func TestPollReadsSROSByEitherIndex(t *testing.T) {
	const (
		port, lag = " port,port-id=1/1/c1/1 ", " lag,lag-name=lag-1 "
		base      = " router,router-name=Base interface,interface-name=transit "
		other     = " router,router-name=management interface,interface-name=management "
		ies       = " service ies,service-name=internet interface,interface-name=acme "
		vprn      = " service vprn,service-name=blue interface,interface-name=office "
	)
	target := nativeRouter(pb.Encoding_PROTO, map[string]any{
		"state system oper-name": "pe1",

		"state" + port + "if-index": 1610899521, "state" + port + "ethernet oper-speed": 400_000, "configure" + port + "description": "fibre",
		"state" + lag + "if-index": 1342177281, "configure" + lag + "description": "bundle",
		"state" + base + "if-index": 2, "state" + base + "system-if-index": 257, "configure" + base + "description": "Transit: A", "configure" + base + "port": "1/1/c1/1:10",
		"state" + other + "if-index": 3, "state" + other + "system-if-index": 32768,
		"state" + ies + "if-index": 3, "state" + ies + "system-if-index": 258, "configure" + ies + "description": "Customer: B",
		"state" + vprn + "if-index": 2, "state" + vprn + "system-if-index": 259,
	}).serve(t)
	fibre, bundle := device.Interface{Name: "1/1/c1/1", Description: "fibre", Speed: 400_000}, device.Interface{Name: "lag-1", Description: "bundle"}
	transit, acme := device.Interface{Name: "transit", Description: "Transit: A", Speed: 400_000}, device.Interface{Name: "acme", Description: "Customer: B"}
	for model, want := range map[string]map[uint32]device.Interface{
		"":            {1610899521: fibre, 1342177281: bundle, 2: transit, 3: acme},
		"sros-global": {1610899521: fibre, 1342177281: bundle, 257: transit, 258: acme, 259: {Name: "office"}, 32768: {Name: "management"}},
	} {
		target.Model = model
		if got, err := Poll(t.Context(), loopback, target); err != nil || got.Name != "pe1" || !reflect.DeepEqual(got.Interfaces, want) {
			t.Errorf("as %q: got %+v, %v", model, got, err)
		}
	}
}

func TestPollFollowsCustomPaths(t *testing.T) {
	router := nativeRouter(pb.Encoding_JSON, map[string]any{"box label": "odd1", "links link,id=a/1 alias": "uplink", "links link,id=a/1 rate": 10_000_000_000})
	router.answers["links/link/snmp"] = []*pb.Notification{update("", "links", []byte(`{"link": [{"id": "a/1", "snmp": 4, "name": "no key"}, {"id": "b", "snmp": 5}]}`))}
	model := config.GNMIModel{Name: "odd", Hostname: "box/label", Interfaces: []config.GNMIInterfaces{{
		Index: "/links/link[id=*]/snmp", Description: "/links/link/alias", Speed: paths{"/links/link[id]/rate"}, SpeedUnit: "bps",
	}}}
	want := &device.Device{Name: "odd1", Interfaces: map[uint32]device.Interface{4: {Name: "a/1", Description: "uplink", Speed: 10_000}, 5: {Name: "b"}}}
	if got, err := Poll(t.Context(), loopback, router.serve(t), model); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBuiltInModelsAreThoseOfTheConfig(t *testing.T) {
	for _, name := range config.BuiltInGNMIModels {
		if found := modelsFor(config.GNMITarget{Model: name}, nil); len(found) != 1 {
			t.Errorf("%d are called %s", len(found), name)
		}
	}
}
