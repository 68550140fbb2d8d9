package flow_test

import (
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

func TestRecordFields(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		flows := plain(t).send(p.message(0, p.flows(256, record{
			n(1, 8, 1<<40), n(2, 4, 3), addr(8, "198.51.100.77"), addr(12, "203.0.113.9"), n(4, 1, 6), n(7, 2, 443), n(11, 2, 50000),
			n(6, 2, 0x112), n(5, 1, 40), n(52, 1, 61), n(56, 6, 0xa1), n(80, 6, 0xb2), n(58, 2, 100), n(59, 2, 200),
			n(70, 3, 16000<<4), n(71, 3, 24<<4|1), n(72, 3, 99<<4), n(89, 1, 64), n(10, 4, 7), n(14, 4, 8), n(61, 1, 1),
			n(234, 4, 5), n(235, 4, 6), n(9, 1, 22), n(13, 1, 24), n(16, 4, 64500), n(17, 4, 4200000000),
			addr(15, "10.0.0.1"), addr(18, "10.0.0.2"), addr(225, "100.64.0.1"), addr(226, "0.0.0.0"), n(227, 2, 1024), n(228, 2, 80),
		})))
		expect(t, flows, has{
			"Time": noon, "Site": "ams", "Exporter": ip("192.0.2.1"), "Sender": ip("192.0.2.1"), "Type": p, "Bytes": 1 << 40, "Packets": 3,
			"EType": 0x800, "SrcAddr": ip("198.51.100.77"), "DstAddr": ip("203.0.113.9"), "Proto": 6, "SrcPort": 443, "DstPort": 50000,
			"TCPFlags": 0x112, "TOS": 40, "TTL": 61, "SrcMAC": 0xa1, "DstMAC": 0xb2, "SrcVLAN": 100, "DstVLAN": 200,
			"MPLSLabels": []uint32{16000, 24}, "ForwardingStatus": 64, "InIf": 7, "OutIf": 8, "Direction": schemas.Egress,
			"InVRF": 5, "OutVRF": 6, "SrcPrefix": subnet("198.51.100.0/22"), "DstPrefix": subnet("203.0.113.0/24"),
			"SrcAS": 64500, "DstAS": 4200000000, "NextHop": ip("10.0.0.2"), "RouteSource": schemas.RouteFlow,
			"SrcAddrNAT": ip("100.64.0.1"), "DstAddrNAT": nil, "SrcPortNAT": 1024, "DstPortNAT": 80,
		})
	})
}

func TestTemplateForBothFamilies(t *testing.T) {
	flow := func(src4, dst4, src6, dst6 string) record {
		return record{addr(8, src4), addr(12, dst4), addr(27, src6), addr(28, dst6), n(13, 1, 0), n(30, 1, 32)}
	}
	expect(t, plain(t).send(ipfix.message(0, ipfix.flows(256,
		flow("0.0.0.0", "255.255.255.255", "::", "::"), flow("0.0.0.0", "0.0.0.0", "2001:db8::1", "2001:db8::2")))),
		has{"SrcAddr": ip("0.0.0.0"), "EType": 0x800, "DstPrefix": nil, "RouteSource": schemas.RouteNone},
		has{"SrcAddr": ip("2001:db8::1"), "EType": 0x86dd, "DstPrefix": subnet("2001:db8::/32")})
}

func TestICMPTypeAndCode(t *testing.T) {
	icmp := n(4, 1, 1)
	unreachable := has{"ICMPType": 3, "ICMPCode": 4}
	expect(t, plain(t).send(v9.message(0,
		v9.flows(256, record{icmp, n(32, 2, 0x304)}), v9.flows(257, record{icmp, n(176, 1, 3), n(177, 1, 4), n(11, 2, 999)}),
		v9.flows(258, record{icmp, n(11, 2, 0x304)}, record{n(4, 1, 6), n(11, 2, 0x304)}))),
		unreachable, unreachable, unreachable, has{"ICMPType": 0})
}

func TestFirewallEventsCountOnce(t *testing.T) {
	event := func(id, kind, forward, reverse uint64) []byte {
		return v9.message(0, v9.flows(256, record{
			n(148, 4, id), n(233, 1, kind), addr(8, "10.0.0.1"), addr(12, "10.0.0.2"), n(10, 2, 3), n(14, 2, 4),
			n(231, 4, forward), n(232, 4, reverse), n(298, 4, forward/100), n(299, 4, reverse/100),
		}))
	}
	const deleted, denied, updated = 2, 3, 5
	b := plain(t)
	expect(t, b.send(event(1, updated, 100, 900)),
		has{"Bytes": 100, "Packets": 1, "Reverse": false, "SrcAddr": ip("10.0.0.1"), "InIf": 3},
		has{"Bytes": 900, "Packets": 9, "Reverse": true, "SrcAddr": ip("10.0.0.2"), "InIf": 4})
	b = restarted(t, b)
	expect(t, b.send(event(1, deleted, 100, 900)), has{"Bytes": 0, "Packets": 0})

	b.send(event(2, updated, 100, 0))
	b.send(event(2, updated, 200, 0))
	expect(t, b.send(event(2, deleted, 300, 0)), has{"Bytes": 0}) // the connection's total
	b.send(event(3, updated, 100, 0))
	expect(t, b.send(event(3, deleted, 40, 0)), has{"Bytes": 40}) // the rest since the update
	expect(t, b.send(event(4, deleted, 100, 900)), has{"Bytes": 100}, has{"Bytes": 900})
	expect(t, b.send(event(5, denied, 0, 0)), has{"ForwardingStatus": 128})
}

func TestBiflows(t *testing.T) {
	const reverse = 29305
	flow := func(back uint64) record {
		return record{
			addr(8, "10.0.0.1"), addr(12, "10.0.0.2"), n(7, 2, 50000), n(11, 2, 22), n(16, 4, 1), n(17, 4, 2), addr(15, "10.0.0.9"),
			n(1, 8, 10), n(1, 8, back).of(reverse), n(6, 1, 2), n(6, 1, 18).of(reverse),
		}
	}
	forward := has{"Bytes": 10, "DstPort": 22, "TCPFlags": 2, "DstAS": 2, "Reverse": false}
	expect(t, plain(t).send(ipfix.message(0, ipfix.flows(256, flow(70), flow(0)))), forward,
		has{"Bytes": 70, "SrcPort": 22, "DstAddr": ip("10.0.0.1"), "TCPFlags": 18, "DstAS": 1, "NextHop": nil, "Reverse": true}, forward)
}

func TestSampledFramesInIPFIX(t *testing.T) {
	frame := ethernet(0x8100, shorts(30, 0x8847), words(16000<<12|0x100), webIPv4)
	web := has{"SrcAddr": ip("198.51.100.1"), "SrcPort": 443, "Bytes": 1400, "Packets": 1}
	expect(t, plain(t).send(ipfix.message(0,
		ipfix.flows(256, record{n(10, 4, 5), n(312, 2, 1522), varying(315, frame)}), ipfix.flows(257, record{raw(313, webIPv4)}))),
		has{"Bytes": 1522, "Packets": 1, "InIf": 5, "SrcVLAN": 30, "MPLSLabels": []uint32{16000}, "DstAddr": ip("203.0.113.9")}, web)
}

func TestTunnelInnerHeaderFromRepeatedFields(t *testing.T) {
	message := ipfix.message(0, ipfix.flows(256, record{
		addr(27, "fc00::1"), addr(28, "fc00::2"), n(4, 1, 4), n(7, 2, 0), n(11, 2, 0), n(30, 1, 48), n(17, 4, 64500),
		addr(8, "10.0.0.1"), addr(12, "10.0.0.2"), n(4, 1, 17), n(7, 2, 53), n(11, 2, 999),
	}))
	b := plain(t)
	expect(t, b.send(message), has{"SrcAddr": ip("fc00::1"), "Proto": 4, "SrcPort": 0, "DstAS": 64500})
	b.SetExporters([]ingest.ExporterOptions{{SRv6: true}})
	expect(t, b.send(message), has{"SrcAddr": ip("10.0.0.1"), "EType": 0x800, "Proto": 17, "SrcPort": 53, "DstAS": 0, "DstPrefix": nil})
}

func TestIdentityBehindNAT(t *testing.T) {
	nat := ip("192.0.2.1")
	b := newBench(t, ingest.DecoderConfig{Exporters: []ingest.ExporterOptions{
		{Subnet: subnet("192.0.2.0/24"), ReportedIdentity: true},
		{Subnet: subnet("192.0.2.7/32"), Identity: ip("10.7.7.7")},
		{Subnet: subnet("10.0.0.2/32"), SamplingRate: 2},
	}})
	agent := sflow(sample(1, 2, header(webFrame)))
	expect(t, b.send(agent), has{"Exporter": ip("10.9.9.9"), "Sender": nat})
	expect(t, b.from("192.0.2.7:1", agent), has{"Exporter": ip("10.7.7.7"), "Sender": ip("192.0.2.7")})
	expect(t, b.from("198.51.100.1:1", agent), has{"Exporter": ip("198.51.100.1")})

	says := func(self string) []byte {
		return ipfix.message(0, ipfix.options(300, record{ipfix.system(), addr(130, self), n(34, 4, 100)}), ipfix.template(256, asBytes))
	}
	b.from("192.0.2.1:1", says("10.0.0.1"))
	b.from("192.0.2.1:2", says("10.0.0.2"))
	expect(t, b.from("192.0.2.1:1", ipfix.message(0, five)), has{"Exporter": ip("10.0.0.1"), "Sender": nat, "SamplingRate": 100})
	expect(t, b.from("192.0.2.1:2", ipfix.message(0, five)), has{"Exporter": ip("10.0.0.2"), "Sender": nat, "SamplingRate": 2})
	expect(t, b.send(ipfix.message(9, ipfix.flows(256, record{addr(131, "2001:db8::1")}, record{addr(131, "2001:db8::2")}))),
		has{"Exporter": ip("2001:db8::1")}, has{"Exporter": ip("2001:db8::2")})
}

func TestVRFsGetTheirDistinguishers(t *testing.T) {
	const rd = 64500<<32 | 7
	expect(t, plain(t).send(ipfix.message(0,
		ipfix.options(300, record{n(234, 4, 0x60000002), raw(236, []byte("blue")), n(90, 8, rd)}),
		ipfix.flows(256, record{n(234, 4, 0x60000002), n(235, 4, 0x60000000)}, record{n(234, 4, 1), n(235, 4, 0x60000002)}),
		ipfix.flows(257, record{n(90, 8, rd+1)}))),
		has{"InRD": rd, "OutRD": 0}, has{"InRD": 0, "OutRD": rd}, has{"InRD": rd + 1})
}

func TestInterfaceNamesKeepTheirPointers(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := plain(t)
		with := func(description string) schemas.Flow {
			flows := b.send(p.message(0,
				p.options(300, record{p.system(), n(10, 4, 7), raw(82, []byte("et-0/0/1\x00junk")), varying(83, []byte(description))}),
				p.options(301, record{p.system(), varying(300, []byte("edge1"))}),
				p.flows(256, record{n(10, 4, 7), n(14, 4, 8)})))
			expect(t, flows, has{
				"InInterface": &schemas.Interface{Name: "et-0/0/1", Description: description},
				"OutIf":       8, "OutInterface": nil, "ExporterInfo": &schemas.ExporterInfo{Name: "edge1"},
			})
			return flows[0]
		}
		first, same, changed := with(`<b>"x"`), with(`<b>"x"`), with("transit")
		if first.InInterface != same.InInterface || first.ExporterInfo != changed.ExporterInfo || first.InInterface.Description != `<b>"x"` {
			t.Error("a pointer changed with no change of content, or was written through")
		}
	})
}

func TestCustomColumns(t *testing.T) {
	b := newBench(t, ingest.DecoderConfig{Custom: []schemas.CustomColumn{
		{Name: "app", Enterprise: 9, Field: 12, Kind: schemas.CustomText},
		{Name: "hop", Field: 15, Kind: schemas.CustomAddress},
		{Name: "octets", Field: 1, Kind: schemas.CustomNumber},
	}})
	expect(t, b.send(ipfix.message(0,
		ipfix.flows(256, record{varying(12, []byte("dns\x00")).of(9), addr(15, "10.0.0.1"), n(1, 3, 77)}),
		ipfix.flows(257, asBytes), ipfix.flows(258, asPackets))),
		has{"Bytes": 77, "Custom": []schemas.CustomValue{{Bytes: []byte("dns")}, {Bytes: []byte{10, 0, 0, 1}}, {Number: 77}}},
		has{"Custom": []schemas.CustomValue{{}, {}, {Number: 5}}}, has{"Custom": nil})
}

// lasted is a flow's times, in seconds before noon.
func lasted(start, end float64) has {
	return has{"FlowStart": noon - schemas.Timestamp(start*1e9), "FlowEnd": noon - schemas.Timestamp(end*1e9)}
}

func TestUptimesWrapAndAreBounded(t *testing.T) {
	between := func(first, last int64) record { return record{n(22, 4, uint64(first)), n(21, 4, uint64(last))} }
	expect(t, plain(t).send(v9.message(0, v9.flows(256,
		between(uptime-60_000, uptime-1000),
		between(-5000, uptime),            // began before the counter wrapped
		between(uptime, uptime+500),       // ends just after the header was stamped
		between(uptime-1000, uptime-2000), // ends before it starts
		between(uptime-1<<30, uptime),     // lasts 12 days
		between(1<<31, 1<<31+3000)))),     // by another clock than the header's
		lasted(60, 1), lasted(1005, 0), lasted(0, -0.5), lasted(2, 2), lasted(0, 0), lasted(3, 0))
}

func TestTimeEncodingsInAnyOrder(t *testing.T) {
	seconds := uint64(noon / 1e9)
	millis, ntp := seconds*1000, (seconds+2_208_988_800)<<32
	boot := n(160, 8, millis-50*86_400_000) // its uptime has wrapped
	const up = 50 * 86_400_000 % (1 << 32)
	for name, tc := range map[string]struct {
		fields record
		want   has
	}{
		"seconds":          {record{n(151, 4, seconds-2), n(150, 4, seconds-62)}, lasted(62, 2)},
		"milliseconds":     {record{n(152, 8, millis-2500), n(153, 8, millis-500)}, lasted(2.5, 0.5)},
		"microseconds":     {record{n(154, 8, ntp-3<<31), n(155, 8, ntp-1<<31)}, lasted(1.5, 0.5)},
		"nanoseconds":      {record{n(157, 8, ntp-1<<30), n(156, 8, ntp-1<<32)}, lasted(1, 0.25)},
		"deltas":           {record{n(158, 4, 3e6), n(159, 4, 0)}, lasted(3, 0)},
		"boot time last":   {record{n(22, 4, up-9000), n(21, 4, up-4000), boot}, lasted(9, 4)},
		"boot time first":  {record{boot, n(21, 4, up-4000), n(22, 4, up-9000)}, lasted(9, 4)},
		"no boot time":     {record{n(22, 4, 1000), n(21, 4, 6000)}, lasted(5, 0)},
		"start, duration":  {record{n(161, 4, 2000), n(152, 8, millis-5000)}, lasted(5, 3)},
		"end, duration":    {record{n(162, 4, 2e6), n(153, 8, millis-5000)}, lasted(7, 5)},
		"firewall event":   {record{n(323, 8, millis-1000), n(152, 8, millis-8000)}, lasted(8, 1)},
		"the finer of two": {record{n(150, 4, seconds-1), n(151, 4, seconds), n(152, 8, millis-500), n(153, 8, millis)}, lasted(0.5, 0)},
		"out of range":     {record{n(152, 8, 1<<63), n(153, 8, 1<<63)}, lasted(0, 0)},
	} {
		t.Run(name, func(t *testing.T) { expect(t, plain(t).send(ipfix.message(0, ipfix.flows(256, tc.fields))), tc.want) })
	}
	expect(t, plain(t).send(ipfix.message(4,
		ipfix.options(300, record{ipfix.system(), boot}), ipfix.flows(256, record{n(22, 4, up-9000), n(21, 4, up-4000)}))), lasted(9, 4))
}

func TestClockSkewMovesNoTraffic(t *testing.T) {
	b := plain(t)
	b.now = noon.Add(3 * time.Hour)
	b.send(v9.message(0, five))
	b.now = b.now.Add(time.Second)
	expect(t, b.send(v9.message(0, v9.template(256, asBytes))), has{"Time": noon.Add(3 * time.Hour)})
	if got := b.Exporters()[0].ClockSkew; got != -3*time.Hour-time.Second {
		t.Errorf("the skew is %v", got)
	}
}

func TestDurationOfLongFlow(t *testing.T) {
	millis := uint64(noon / 1e6)
	expect(t, plain(t).send(ipfix.message(0, ipfix.flows(256, record{n(152, 8, millis-1_800_000), n(153, 8, millis)}))), lasted(1800, 0))
}

func TestNetFlow5(t *testing.T) {
	expect(t, plain(t).send(cat(shorts(5, 1), words(uptime, uint32(noon/1e9), 0, 0), shorts(0, 0x4000|1000),
		ip("198.51.100.77").AsSlice(), ip("203.0.113.9").AsSlice(), ip("10.0.0.1").AsSlice(), shorts(7, 8),
		words(3, 4500, uptime-9000, uptime-1000), shorts(443, 50000), []byte{0, 0x12, 6, 40}, shorts(64500, 64501), []byte{22, 24, 0, 0})),
		has{
			"SrcPrefix": subnet("198.51.100.0/22"), "DstAddr": ip("203.0.113.9"), "NextHop": ip("10.0.0.1"), "InIf": 7, "OutIf": 8,
			"Packets": 3, "Bytes": 4500, "FlowStart": noon.Add(-9 * time.Second), "FlowEnd": noon.Add(-time.Second), "SrcPort": 443,
			"DstPort": 50000, "TCPFlags": 0x12, "Proto": 6, "TOS": 40, "SrcAS": 64500, "DstAS": 64501, "SamplingRate": 1000,
		})
}

func TestFallbackElementsReplaceZeros(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		fields := func(better uint64) record {
			return record{
				n(56, 6, better), n(80, 6, better), n(58, 2, better), n(59, 2, better), n(225, 4, better),
				n(81, 6, 81), n(57, 6, 57), n(243, 2, 243), n(254, 2, 254), addr(281, "2001:db8::1"),
			}
		}
		expect(t, plain(t).send(p.message(1, p.flows(256, fields(0), fields(1)))),
			has{"SrcMAC": 81, "DstMAC": 57, "SrcVLAN": 243, "DstVLAN": 254, "SrcAddrNAT": ip("2001:db8::1")},
			has{"SrcMAC": 1, "DstMAC": 1, "SrcVLAN": 1, "DstVLAN": 1, "SrcAddrNAT": ip("0.0.0.1")})
	})
}

func TestNextHopInNetworkZeroIsNone(t *testing.T) {
	r := record{addr(18, "0.0.69.94"), addr(63, "2001:db8::53")}
	expect(t, plain(t).send(ipfix.message(1, ipfix.flows(256, r))), has{"NextHop": ip("2001:db8::53")})
}

func TestTruncatedRecordIsReported(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b, whole := plain(t), cat(num(8, 100), num(8, 1))
		b.send(p.message(1, p.template(256, record{n(1, 8, 0), n(2, 8, 0)})))
		for _, padding := range [][]byte{{1, 2, 3}, make([]byte, 12)} {
			expect(t, b.send(p.message(1, set(256, whole, padding))), has{"Bytes": 100})
		}
		b.reported()
		expect(t, b.send(p.message(1, set(256, whole, whole[:12]))), has{"Bytes": 100})
		b.reported("set 256, record 2: it has 12 of 16 bytes")
	})
}

func TestSNAPFrameInLayer2Section(t *testing.T) {
	frame := ethernet(1408, []byte{0xaa, 0xaa, 3, 0, 0, 0, 8, 0}, webIPv4)
	expect(t, plain(t).send(v9.message(1, v9.flows(256, record{raw(104, frame)}))),
		has{"EType": 0x0800, "DstAddr": ip("203.0.113.9"), "SrcPort": 443, "Bytes": 1400})
}
