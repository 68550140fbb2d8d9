package flow_test

import (
	"math/bits"
	"testing"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

// cisco makes a field one of Cisco's own.
func (p protocol) cisco(v value) value {
	if p == v9 {
		v.id |= 0x8000
		return v
	}
	return v.of(9)
}

func TestCiscoAVCRunsFromClientToServer(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		ports, counters := record{p.cisco(n(12241, 2, 443)), p.cisco(n(12240, 2, 40000)), n(4, 1, 6)}, record{n(232, 8, 7000), n(231, 8, 900)}
		v4 := record{p.cisco(addr(12237, "10.0.0.2")), p.cisco(addr(12236, "10.0.0.1"))}
		v6 := record{p.cisco(addr(12238, "2001:db8::1")), p.cisco(addr(12239, "2001:db8::2"))}
		noV4 := record{p.cisco(n(12236, 4, 0)), p.cisco(n(12237, 4, 0))}
		fromServer := record{addr(8, "10.0.0.2"), addr(12, "10.0.0.1"), n(7, 2, 443), n(11, 2, 40000)}
		for _, tc := range []struct {
			record record
			client string
		}{
			{join(v4, ports, counters), "10.0.0.1"},
			{join(counters, ports, v6), "2001:db8::1"},
			{join(noV4, v6, ports, counters), "2001:db8::1"},
			{join(fromServer, v4, ports, counters), "10.0.0.1"},
			{join(v4, ports, record{p.cisco(n(8337, 8, 7000)), p.cisco(n(8338, 8, 900))}), "10.0.0.1"},
		} {
			expect(t, plain(t).send(p.message(0, p.flows(256, tc.record))),
				has{"SrcAddr": ip(tc.client), "SrcPort": 40000, "DstPort": 443, "Bytes": 900},
				has{"DstAddr": ip(tc.client), "SrcPort": 443, "Bytes": 7000, "Reverse": true})
		}
		// Plain counters are the source's.
		expect(t, plain(t).send(p.message(0, p.flows(256, join(v4, ports, fromServer, asBytes)))), has{"SrcAddr": ip("10.0.0.2"), "SrcPort": 443})
	})
}

func TestEgressSampleGivesEgressVLAN(t *testing.T) {
	frame := ethernet(0x88a8, shorts(100, 0x8100, 20, 0x800), webIPv4)
	expect(t, plain(t).send(sflow(
		sample(3, 7, header(frame)), sample(7, 3, header(frame)),
		sample(3, 7, header(frame), tagged(1001, words(30, 0, 0, 0))), sample(3, 7, header(frame), tagged(1001, words(30, 0, 40, 0))))),
		has{"SrcVLAN": 0, "DstVLAN": 100}, has{"SrcVLAN": 100, "DstVLAN": 0},
		has{"SrcVLAN": 30, "DstVLAN": 100}, has{"SrcVLAN": 30, "DstVLAN": 40})
	expect(t, plain(t).send(ipfix.message(0, ipfix.flows(256, record{varying(315, frame), n(58, 2, 30), n(61, 1, 1)}))), has{"SrcVLAN": 30, "DstVLAN": 100})
}

func TestProtocolFollowsFromItsElements(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		v4, v6 := addr(8, "10.0.0.1"), addr(27, "2001:db8::1")
		for _, tc := range []struct {
			record record
			want   has
		}{
			{record{v4, n(32, 2, 0x303)}, has{"Proto": 1, "ICMPType": 3, "ICMPCode": 3}},
			{record{n(32, 2, 0), v4}, has{"Proto": 1}},
			{record{v4, n(176, 1, 8), n(177, 1, 0)}, has{"Proto": 1, "ICMPType": 8}},
			{record{v6, n(139, 2, 0x8000)}, has{"Proto": 58, "ICMPType": 128}},
			{record{v6, n(32, 2, 0x8000)}, has{"Proto": 58, "ICMPType": 128}},
			{record{v6, n(176, 1, 0), n(177, 1, 0), n(178, 1, 1), n(179, 1, 4)}, has{"Proto": 58, "ICMPType": 1, "ICMPCode": 4}},
			{record{v4, n(7, 2, 999), n(11, 2, 53), n(32, 2, 0)}, has{"Proto": 0}},
			{record{v4, n(4, 1, 6), n(32, 2, 0x800)}, has{"Proto": 6, "ICMPType": 0}},
			{record{v4, n(180, 2, 999), n(181, 2, 53)}, has{"Proto": 17, "DstPort": 53}},
			{record{v4, n(182, 2, 999), n(183, 2, 80)}, has{"Proto": 6}},
		} {
			expect(t, plain(t).send(p.message(0, p.flows(256, tc.record))), tc.want)
		}
	})
}

func TestJuniperExceptionIsADrop(t *testing.T) {
	with := func(exception uint64) record {
		return record{n(137, 4, 1<<26|5).of(2636), n(137, 4, 3<<26|0x842).of(2636), n(137, 2, 2<<10|exception).of(2636), n(137, 2, 0x842), varying(315, webFrame)}
	}
	expect(t, plain(t).send(ipfix.message(0, ipfix.flows(256, with(66), with(0), with(256)))),
		has{"ForwardingStatus": 128}, has{"ForwardingStatus": 0}, has{"ForwardingStatus": 128})
}

func TestSamplingRateWithReversedBytes(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		for _, rate := range []uint32{1, 100, 1000, 65535, 100_000} {
			field, want := n(34, 4, uint64(bits.ReverseBytes32(rate))), has{"SamplingRate": rate}
			expect(t, plain(t).send(p.message(0, p.flows(256, record{field}))), want)
			expect(t, plain(t).send(p.message(0, p.options(300, record{p.system(), field}), p.flows(256, asBytes))), want)
		}
		expect(t, plain(t).send(p.message(0, p.flows(256, record{n(34, 4, 65536)}, record{n(34, 4, 16_000_000)}))),
			has{"SamplingRate": 65536}, has{"SamplingRate": 16_000_000})
		for _, rate := range []uint32{256, 1000, 1024, 8192} { // in RouterOS's records, which have NAT fields
			want, nat := has{"SamplingRate": rate}, addr(225, "192.0.2.1")
			expect(t, plain(t).send(p.message(0, p.flows(256, record{nat, n(34, 4, uint64(bits.ReverseBytes32(rate)))}, record{nat, n(34, 4, uint64(rate))}))), want, want)
		}
	})
}

func TestMPLSExplicitNullKeepsLabelsBeneath(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		stack := func(a, b, c uint64) record { return record{n(72, 3, c), n(70, 3, a), n(71, 3, b)} }
		expect(t, plain(t).send(p.message(0, p.flows(256,
			stack(0, 24005<<4|1, 0), stack(16<<4, 0, 17<<4|1), stack(1, 0, 0), stack(16<<4, 0, 0), stack(0, 0, 0)))),
			has{"MPLSLabels": []uint32{0, 24005}}, has{"MPLSLabels": []uint32{16, 0, 17}}, has{"MPLSLabels": []uint32{0}},
			has{"MPLSLabels": []uint32{16}}, has{"MPLSLabels": nil})
	})
}

func TestPseudowireWithAnyMAC(t *testing.T) {
	b, labels := plain(t), words(16000<<12, 24<<12|0x100)
	web6 := ipv6(6, "2001:db8::1", "2001:db8::2", tcp)
	for first := range uint64(256) {
		macs := cat(num(6, first<<40|0x005e005303), num(6, 0x00005e005302))
		for _, inner := range [][]byte{cat(shorts(0x800), webIPv4), cat(shorts(0x86dd), web6), cat(shorts(0x88a8, 1, 0x8100, 2, 0x800), webIPv4)} {
			expect(t, b.send(sflow(
				sample(1, 2, header(ethernet(0x8847, labels, macs, inner))), sample(1, 2, header(ethernet(0x8847, labels, words(0), macs, inner))))),
				has{"SrcPort": 443, "DstPort": 50000}, has{"SrcPort": 443, "DstPort": 50000})
		}
	}

	// These addresses stand where a frame has its EtherType and the start of its payload.
	withChecksum := ipv4(6, "8.0.69.1", "203.0.113.9", tcp)
	var sum int
	for i := 0; i < 20; i += 2 {
		sum += int(withChecksum[i])<<8 | int(withChecksum[i+1])
	}
	copy(withChecksum[10:], shorts(0xffff-sum%0xffff))
	expect(t, b.send(sflow(
		sample(1, 2, header(ethernet(0x8847, labels, withChecksum))),
		sample(1, 2, header(ethernet(0x8847, labels, ipv6(6, "2001:db8:800:4500::1", "2001:db8::2", tcp)))))),
		has{"SrcAddr": ip("8.0.69.1")}, has{"SrcAddr": ip("2001:db8:800:4500::1")})
}

func TestReplyCountersGiveReverseRowOnlyWhenSet(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		flow := func(reply uint64) record {
			return record{n(24, 4, reply/1000), n(23, 4, reply), addr(27, "2001:db8::1"), addr(28, "2001:db8::2"), n(1, 4, 900), n(2, 4, 9)}
		}
		b, message := plain(t), p.message(0, p.flows(256, flow(5000), flow(0)), p.flows(257, record{n(23, 4, 7)}))
		expect(t, b.send(message), has{"Bytes": 900}, has{"Bytes": 900}, has{"Bytes": 7})
		b.SetExporters([]ingest.ExporterOptions{{ReplyCounters: true}, {Subnet: subnet("192.0.2.1/32"), GRE: true}})
		expect(t, b.send(message), has{"Bytes": 900}, has{"Bytes": 5000, "Packets": 5, "Reverse": true, "SrcAddr": ip("2001:db8::2")}, has{"Bytes": 900}, has{"Bytes": 7})
	})
}

func TestVRFNamesFromOptionsAndRecords(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := plain(t)
		b.send(p.message(0,
			p.options(300, record{p.system(), n(234, 4, 5), raw(236, []byte("RED\x00\x00"))}), p.options(301, record{p.system(), n(235, 4, 5), n(90, 8, 7)})))
		expect(t, restarted(t, b).send(p.message(0,
			p.flows(256, record{n(234, 4, 5), n(235, 4, 6), n(231, 4, 1), n(232, 4, 1)}), p.flows(257, record{varying(236, []byte("blue"))}))),
			has{"InVRFName": "RED", "InRD": 7, "OutVRFName": ""}, has{"OutVRFName": "RED", "OutRD": 7, "InVRFName": ""}, has{"InVRFName": "blue"})
	})
}

func TestImportLeavesLiveExporterAlone(t *testing.T) {
	b := plain(t)
	send := func(stream uint64, payload []byte) []schemas.Flow {
		d := b.datagram(router, payload)
		d.Stream = stream
		return b.Decode(nil, d)
	}
	const live, imported = 1, 2
	send(live, ipfix.message(0, ipfix.template(256, asBytes)))
	expect(t, send(imported, ipfix.message(0, five)))
	b = restarted(t, b)
	expect(t, send(imported, ipfix.message(0, ipfix.template(256, asPackets))), has{"Packets": 5, "Imported": true})
	expect(t, send(live, ipfix.message(0, five)), has{"Bytes": 5, "Imported": false})
}
