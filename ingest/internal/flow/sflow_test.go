package flow_test

import (
	"testing"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

func TestSFlowSplitsFormatFromInterface(t *testing.T) {
	expanded := func(outFormat, out uint32) []byte {
		return tagged(3, words(1, 0, 1<<30+5, 512, 0, 0, 0, 1<<30+5, outFormat, out, 1), header(webFrame))
	}
	expect(t, plain(t).send(sflow(
		sample(3, 7, header(webFrame)), sample(7, 1<<30|258, header(webFrame)), sample(7, 2<<30|3, header(webFrame)),
		expanded(0, 9), expanded(1, 258))),
		has{"InIf": 3, "OutIf": 7, "Direction": schemas.Egress, "Bytes": 1500, "Packets": 1, "SamplingRate": 512, "FlowEnd": noon},
		has{"OutIf": 0, "ForwardingStatus": 128}, has{"OutIf": 0, "ForwardingStatus": 0},
		has{"InIf": 1<<30 + 5, "OutIf": 9, "Direction": schemas.Ingress, "SamplingRate": 512, "SrcPort": 443},
		has{"OutIf": 0, "ForwardingStatus": 128})
}

func TestSFlowAdvancesByDeclaredLengths(t *testing.T) {
	padded := tagged(1, words(1, 7, 512, 0, 0, 1, 2, 2), tagged(4413<<12|1, words(9, 9)), header(webFrame[:37]), make([]byte, 12))
	expect(t, plain(t).send(sflow(padded, tagged(4413<<12|1, words(1)), tagged(5, words(1)), sample(5, 6, header(webFrame)))),
		has{"InIf": 1, "DstAddr": ip("203.0.113.9")}, has{"InIf": 5})
}

func TestSFlowLocalInterfaceDropsNoFlow(t *testing.T) {
	expect(t, plain(t).send(sflow(sample(0x3fffffff, 7, header(webFrame)), sample(7, 0x3fffffff, header(webFrame)))),
		has{"InIf": 0, "OutIf": 7}, has{"InIf": 7, "OutIf": 0})
}

func TestSFlowExtendedRecords(t *testing.T) {
	v4 := func(s string) []byte { return cat(words(1), ip(s).AsSlice()) }
	expect(t, plain(t).send(sflow(sample(1, 2,
		tagged(1003, v4("10.0.0.2"), words(64496, 64497, 64498, 2, 2, 2, 64500, 64501, 1, 2, 64502, 64503, 1, 64500<<16|1, 200)),
		tagged(1002, v4("10.0.0.1"), words(22, 24)), tagged(1001, words(100, 0, 200, 0)),
		tagged(1006, words(0, 0, 2, 16000<<12, 24<<12|0x100)),
		tagged(1007, v4("100.64.0.1"), words(0)), tagged(1020, words(1024, 0)), header(webFrame)))),
		has{
			"NextHop": ip("10.0.0.2"), "SrcAS": 64497, "DstAS": 64501, "RouteSource": schemas.RouteFlow,
			"DstAttributes": &schemas.Attributes{
				ASPath: []uint32{64500, 64501, 64502, 64503}, PathLength: 3, Communities: []schemas.Community{64500<<16 | 1}, LocalPref: 200,
				EndsInSet: true, BeforeSet: 64501,
			},
			"SrcPrefix": subnet("198.51.100.0/22"), "DstPrefix": subnet("203.0.113.0/24"), "SrcVLAN": 100, "DstVLAN": 200,
			"MPLSLabels": []uint32{16000, 24}, "SrcAddrNAT": ip("100.64.0.1"), "DstAddrNAT": nil, "SrcPortNAT": 1024,
		})
}

func TestSFlowWithoutRawHeader(t *testing.T) {
	expect(t, plain(t).send(sflow(sample(1, 2,
		tagged(4, words(1280, 17), ip("2001:db8::1").AsSlice(), ip("2001:db8::2").AsSlice(), words(53, 999, 0, 40)),
		tagged(2, words(1298), num(8, 0xa1<<16), num(8, 0xb2<<16), words(0x86dd))))),
		has{"Bytes": 1298, "SrcMAC": 0xa1, "DstMAC": 0xb2, "EType": 0x86dd, "DstAddr": ip("2001:db8::2"), "SrcPort": 53, "TOS": 40})
}

func TestSFlowNamesFromCounterSamples(t *testing.T) {
	expect(t, plain(t).send(sflow(
		tagged(2, words(1, 7, 2), tagged(1, words(7, 6), num(8, 100e9), make([]byte, 72)), tagged(1005, opaque([]byte("swp7")))),
		tagged(2, words(1, 2<<24|1, 1), tagged(2000, opaque([]byte("leaf1")))),
		tagged(2, words(1, 3<<24|1, 1), tagged(2000, opaque([]byte("a-guest")))),
		sample(7, 2, header(webFrame)))),
		has{"InInterface": &schemas.Interface{Name: "swp7", Speed: 100_000}, "ExporterInfo": &schemas.ExporterInfo{Name: "leaf1"}})
}

func TestPacketHeaders(t *testing.T) {
	labels := words(16000<<12, 24<<12|0x100)
	v6 := func(next byte, payload ...[]byte) []byte {
		return ethernet(0x86dd, ipv6(next, "2001:db8::1", "2001:db8::2", payload...))
	}
	laterFragment := cat(webIPv4[:6], shorts(185), webIPv4[8:])
	for name, tc := range map[string]struct {
		frame []byte
		want  has
	}{
		"TCP": {webFrame, has{
			"SrcMAC": 0x020000000001, "DstMAC": 0x020000000002, "EType": 0x800, "TOS": 0x28, "TTL": 61, "Proto": 6,
			"SrcAddr": ip("198.51.100.1"), "SrcPort": 443, "DstPort": 50000, "TCPFlags": 0x12,
		}},
		"QinQ":           {ethernet(0x88a8, shorts(0xe00a, 0x8100, 20, 0x800), webIPv4), has{"SrcVLAN": 10, "SrcPort": 443}},
		"MPLS":           {ethernet(0x8847, labels, webIPv4), has{"MPLSLabels": []uint32{16000, 24}, "EType": 0x800, "SrcPort": 443}},
		"control word":   {ethernet(0x8847, labels, words(0), webFrame), has{"SrcPort": 443}},
		"pseudowire":     {ethernet(0x8847, labels, webFrame), has{"SrcPort": 443}},
		"PPPoE":          {ethernet(0x8864, shorts(0x1100, 1, 1402, 0x21), webIPv4), has{"SrcPort": 443}},
		"IPv4 options":   {ethernet(0x800, []byte{0x46}, webIPv4[1:20], words(0), tcp), has{"SrcPort": 443}},
		"later fragment": {ethernet(0x800, laterFragment), has{"Proto": 6, "SrcPort": 0}},
		"ARP":            {ethernet(0x806, make([]byte, 28)), has{"EType": 0x806, "SrcAddr": nil, "Bytes": 1500}},
		"ICMPv6":         {v6(58, []byte{135, 1}), has{"ICMPType": 135, "ICMPCode": 1, "SrcPort": 0, "TOS": 0x28, "TTL": 61}},
		"extension headers": {
			v6(0, []byte{43, 0, 7: 0}, []byte{44, 1, 15: 0}, []byte{51, 0, 0, 1, 7: 0}, []byte{6, 1, 11: 0}, tcp),
			has{"Proto": 6, "SrcPort": 443},
		},
		"later IPv6 fragment": {v6(44, []byte{17, 0, 5, 0, 7: 0}, tcp), has{"Proto": 17, "SrcPort": 0}},
	} {
		t.Run(name, func(t *testing.T) {
			b := plain(t)
			expect(t, b.send(sflow(sample(1, 2, header(tc.frame)))), tc.want)
			for n := range tc.frame {
				expect(t, b.send(sflow(sample(1, 2, header(tc.frame[:n])))), has{"Bytes": 1500})
			}
		})
	}
}

func TestTunnelsOpenOnlyWhenAsked(t *testing.T) {
	v4 := func(proto byte, payload ...[]byte) []byte {
		return ethernet(0x800, ipv4(proto, "10.0.0.1", "10.0.0.2", payload...))
	}
	v6 := func(next byte, payload ...[]byte) []byte {
		return ethernet(0x86dd, ipv6(next, "fc00::1", "fc00::2", payload...))
	}
	for name, tc := range map[string]struct {
		frame   []byte
		options ingest.ExporterOptions
	}{
		"VXLAN":        {v4(17, shorts(999, 4789, 0, 0), words(8<<24, 100<<8), webFrame), ingest.ExporterOptions{VXLAN: true}},
		"GRE":          {v4(47, shorts(0x3000, 0x800), words(1, 2), webIPv4), ingest.ExporterOptions{GRE: true}},
		"bridged GRE":  {v4(47, shorts(0, 0x6558), webFrame), ingest.ExporterOptions{GRE: true}},
		"IP in IP":     {v4(4, webIPv4), ingest.ExporterOptions{IPInIP: true}},
		"SRv6":         {v6(43, []byte{4, 2, 4, 23: 0}, webIPv4), ingest.ExporterOptions{SRv6: true}},
		"SRv6 layer 2": {v6(143, webFrame), ingest.ExporterOptions{SRv6: true}},
	} {
		t.Run(name, func(t *testing.T) {
			b, o := plain(t), tc.options
			route := tagged(1002, words(0, 24, 24))
			b.SetExporters([]ingest.ExporterOptions{{VXLAN: !o.VXLAN, GRE: !o.GRE}})
			outer := b.send(sflow(sample(1, 2, header(tc.frame), route)))[0]
			if outer.Proto == 6 || !outer.DstPrefix.IsValid() {
				t.Errorf("opened unasked: %+v", outer)
			}
			b.SetExporters([]ingest.ExporterOptions{o})
			expect(t, b.send(sflow(sample(1, 2, header(tc.frame), route), sample(1, 2, header(tc.frame[:len(tc.frame)-25])))),
				has{"SrcAddr": ip("198.51.100.1"), "EType": 0x800, "Proto": 6, "SrcPort": 443, "Bytes": 1500, "DstPrefix": nil},
				has{"SrcAddr": outer.SrcAddr, "Proto": outer.Proto})
		})
	}
}
