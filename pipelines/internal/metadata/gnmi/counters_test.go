package gnmi

import (
	"errors"
	"testing"

	pb "github.com/openconfig/gnmi/proto/gnmi"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

func TestCountersReadsLeavesAndContainers(t *testing.T) {
	const port, sub = "interfaces interface,name=et-1", "subinterfaces subinterface,index=5 state "
	router := &gnmiRouter{encoding: pb.Encoding_PROTO, answers: map[string][]*pb.Notification{
		indexPath:      {update(port, "state ifindex", 7), update("interfaces interface,name=bare", "state ifindex", 9)},
		subIndexPath:   {update(port, sub+"ifindex", 8)},
		operStatusPath: {update(port, "state oper-status", "LOWER_LAYER_DOWN")},
		countersPath: {update(port, "state counters", []byte(`{"in-octets": "18446744073709551610", "in-unicast-pkts": "5", "in-multicast-pkts": "2",
			"in-broadcast-pkts": "1", "in-discards": "3", "in-errors": "4", "in-fcs-errors": "99", "out-octets": "20", "out-pkts": "6", "last-clear": "17"}`))},
		subStatusPath:   {update(port, sub+"oper-status", "DOWN")},
		subCountersPath: {update(port, sub+"counters out-octets", 11), update(port, sub+"counters out-unicast-pkts", 1), update(port, sub+"counters out-unicast-pkts", 1)},
	}}
	got, err := Counters(t.Context(), loopback, router.serve(t))
	if err != nil || len(got) != 2 {
		t.Fatalf("got %+v, %v", got, err)
	}
	in, out := schemas.Counts{Octets: 1<<64 - 6, Packets: 8, Discards: 3, Errors: 4}, schemas.Counts{Octets: 20, Packets: 6}
	if r := got[0]; r.Index != 7 || r.Name != "et-1" || r.In != in || r.Out != out || !r.Down || r.Epoch == 0 {
		t.Errorf("the port is %+v", r)
	}
	if r := got[1]; r.Index != 8 || r.Name != "et-1.5" || !r.Down || r.Out != (schemas.Counts{Octets: 11, Packets: 1}) {
		t.Errorf("the subinterface is %+v", r)
	}
}

func TestCountersFailsIfTheRouterGivesNone(t *testing.T) {
	target := nativeRouter(pb.Encoding_PROTO, map[string]any{"interfaces interface,name=et-1 state ifindex": 7}).serve(t)
	if got, err := Counters(t.Context(), loopback, target); !errors.Is(err, errNoCounters) {
		t.Errorf("got %+v, %v", got, err)
	}
	namesOnly := config.GNMIModel{Name: "names", Interfaces: []config.GNMIInterfaces{{Index: openConfig.Interfaces[0].Index}}}
	if got, err := Counters(t.Context(), loopback, target, namesOnly); err != nil || got != nil {
		t.Errorf("with a model that has no path for counters: got %+v, %v", got, err)
	}
}
