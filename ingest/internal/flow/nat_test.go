package flow_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/schemas"
)

// withNAT returns a decoder, and the events that it has given.
func withNAT(t *testing.T) (*bench, *[]schemas.NATEvent) {
	var events []schemas.NATEvent
	return newBench(t, ingest.DecoderConfig{AwaitRates: true, OnNAT: func(e *schemas.NATEvent) { events = append(events, *e) }}), &events
}

func TestNATEventsOfEveryKindAreNoFlows(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		var sent []schemas.NATEvent
		for _, e := range []schemas.NATEvent{
			{Kind: schemas.NATSession, Proto: 6, InsidePort: 50000, PortStart: 2000, PortEnd: 2000, RemoteAddr: ip("198.51.100.9"), RemotePort: 443},
			{Kind: schemas.NATBinding, Proto: 17, InsidePort: 50000, PortStart: 2001, PortEnd: 2001},
			{Kind: schemas.NATPortBlock, PortStart: 1024, PortEnd: 1535},
			{Kind: schemas.NATAddress, PortEnd: 65535},
		} {
			for _, inside := range []string{"100.64.0.7", "2001:db8::7"} {
				for _, e.Action = range []schemas.NATAction{schemas.NATAllocate, schemas.NATRelease} {
					e.Time, e.EventTime, e.Site, e.Exporter = noon, noon.Add(-time.Second), "ams", ip("192.0.2.1")
					e.InsideAddr, e.OutsideAddr, e.VRF, e.PortStep = ip(inside), ip("203.0.113.1"), 5, 1
					sent = append(sent, e)
				}
			}
		}
		b, got := withNAT(t)
		for _, datagram := range flowgen.NewEncoder(schemas.FlowType(p)).EncodeNAT(noon.Time(), sent) {
			expect(t, b.send(datagram))
		}
		for i := range *got {
			(*got)[i].Code = 0
		}
		if !reflect.DeepEqual(*got, sent) {
			t.Errorf("got  %+v\nwant %+v", *got, sent)
		}
	})
}

func TestNATEventsAsVendorsSendThem(t *testing.T) {
	const inside, outside, remote = "10.0.0.7", "203.0.113.1", "198.51.100.9"
	millis := uint64(noon / 1e6)
	for name, tc := range map[string]struct {
		record record
		want   has // nil for no event
		flows  int
	}{
		"NEL block with a step": {
			record{n(230, 1, 1), addr(8, inside), addr(225, outside), n(4, 1, 6), n(361, 2, 1025), n(363, 2, 4), n(364, 2, 512)},
			has{"Action": schemas.NATAllocate, "Kind": schemas.NATPortBlock, "PortStart": 1025, "PortEnd": 3069, "PortStep": 4, "Proto": 6}, 0,
		},
		"block with no end": {
			record{n(230, 1, 17), addr(8, inside), addr(225, outside), n(361, 2, 1024)},
			has{"Action": schemas.NATRelease, "PortStart": 1024, "PortEnd": 0}, 0,
		},
		"NEL without ports": {
			record{n(230, 1, 2), addr(8, inside), addr(225, outside)}, has{"Action": schemas.NATRelease, "Kind": schemas.NATAddress, "PortEnd": 65535}, 0,
		},
		"IOS XR allocation": {
			record{n(234, 4, 5), n(235, 4, 0), addr(8, inside), addr(225, outside), n(361, 2, 1024), n(362, 2, 2047)},
			has{"Action": schemas.NATAllocate, "Kind": schemas.NATPortBlock, "VRF": 5, "PortEnd": 2047, "EventTime": noon}, 0,
		},
		"IOS XR release of a block": {
			record{n(234, 4, 5), addr(8, inside), n(361, 2, 1024)}, has{"Action": schemas.NATRelease, "PortStart": 1024, "OutsideAddr": nil}, 0,
		},
		"IOS XR release of a port": {
			record{n(234, 4, 5), addr(8, inside), n(7, 2, 999), n(4, 1, 6)}, has{"Action": schemas.NATRelease, "Kind": schemas.NATBinding, "InsidePort": 999}, 0,
		},
		"DS-Lite": {
			record{n(230, 1, 8), addr(8, "192.0.0.2"), addr(27, "2001:db8::7"), addr(225, outside), n(7, 2, 9), n(227, 2, 2000)},
			has{"InsideAddr": ip("2001:db8::7"), "PortStart": 2000}, 0,
		},
		"inbound session": {
			record{n(230, 1, 4), addr(8, remote), addr(225, remote), addr(12, outside), addr(226, inside), n(7, 2, 9), n(227, 2, 9), n(11, 2, 8080), n(228, 2, 80)},
			has{"InsideAddr": ip(inside), "InsidePort": 80, "OutsideAddr": ip(outside), "PortStart": 8080, "RemoteAddr": ip(remote)}, 0,
		},
		"exhausted pool": {record{n(230, 1, 3), n(283, 4, 1)}, has{"Action": schemas.NATNotice, "Code": 3}, 0},
		"event with counters": {
			record{n(230, 1, 5), addr(8, inside), addr(225, outside), n(7, 2, 9), n(227, 2, 2000), n(1, 4, 100)}, has{"IsFlow": true, "PortStart": 2000}, 1,
		},
		"NSEL teardown": {
			record{n(233, 1, 2), addr(8, inside), addr(12, remote), addr(225, outside), n(7, 2, 9), n(227, 2, 2000), n(152, 8, millis-9000), n(323, 8, millis-1000)},
			has{"Action": schemas.NATRelease, "Kind": schemas.NATSession, "IsFlow": true, "Since": noon.Add(-9 * time.Second), "EventTime": noon.Add(-time.Second)}, 1,
		},
		"old NSEL, inbound": {
			record{n(40005, 1, 1), addr(8, remote), addr(40001, remote), addr(12, inside), addr(40002, outside), n(7, 2, 9), n(40003, 2, 9), n(11, 2, 80), n(40004, 2, 8080)},
			has{"Action": schemas.NATAllocate, "InsideAddr": ip(inside), "InsidePort": 80, "OutsideAddr": ip(outside), "PortStart": 8080}, 1,
		},
		"NSEL without translation": {record{n(233, 1, 1), addr(8, inside), addr(225, inside), n(7, 2, 9), n(227, 2, 9)}, nil, 1},
		"NSEL update":              {record{n(233, 1, 5), addr(8, inside), addr(225, outside), n(231, 4, 9)}, nil, 1},
		"translated flow":          {record{n(234, 4, 0), addr(8, inside), addr(225, outside), n(227, 2, 9), n(1, 4, 9)}, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			b, got := withNAT(t)
			if flows := b.send(v9.message(0, v9.flows(256, tc.record))); len(flows) != tc.flows {
				t.Errorf("got %d flows, want %d", len(flows), tc.flows)
			}
			if tc.want == nil {
				expect(t, *got)
			} else {
				expect(t, *got, tc.want)
			}
		})
	}
}

func TestNATEventOfHeldFlowComesOnce(t *testing.T) {
	b, got := withNAT(t)
	r := record{n(230, 1, 5), addr(8, "10.0.0.7"), addr(225, "203.0.113.1"), n(1, 4, 100), n(48, 2, 1)}
	expect(t, b.send(ipfix.message(0, data(256, r))))
	expect(t, b.send(ipfix.message(0, ipfix.template(256, r))))
	expect(t, b.send(ipfix.message(0, ipfix.options(300, ipfix.sampler(1, 10)))), has{"SamplingRate": 10})
	expect(t, *got, has{"Time": noon})
}
